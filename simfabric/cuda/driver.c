/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The rules are those of CUDA's Driver API reference, and the setting is the worst that it allows:
 * no thread has selected a GPU, another thread is always capturing a graph, handles are not
 * ordinals, and no allocation starts at a page.
 */
#include "simfabric/cuda/driver.h"

#include "simfabric/efa/efa.h"

enum {
    FIRST_HANDLE = 100,
    MISALIGNMENT = 512,
    MOST_PUSHED = 4,
};

struct CUctx_st {
    int gpu;
};

static struct CUctx_st contexts[SIM_GPUS];
static bool started;

static _Thread_local struct {
    CUcontext pushed[MOST_PUSHED];
    unsigned depth;
    CUstreamCaptureMode capture_mode;
} thread;

#define REQUIRE(condition, error)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return CUDA_ERROR_##error;                                                             \
    } while (0)

#define DRIVER_CALL                                                                                \
    REQUIRE(started, NOT_INITIALIZED);                                                             \
    EFA_CALL
#define CALL_IN_CONTEXT                                                                            \
    DRIVER_CALL;                                                                                   \
    REQUIRE(thread.depth, INVALID_CONTEXT)

static int current_gpu(void)
{
    return thread.pushed[thread.depth - 1]->gpu;
}

static bool is_device(CUdevice device)
{
    return device >= FIRST_HANDLE && device < FIRST_HANDLE + SIM_GPUS;
}

static void *pointer(CUdeviceptr address)
{
    return (void *)address; // NOLINT(performance-no-int-to-ptr): as CUDA has it
}

static CUresult start(unsigned flags)
{
    efa_need_world();
    EFA_CALL;

    REQUIRE(!flags, INVALID_VALUE);
    REQUIRE(sim_gpu_has(SIM_GPU_DRIVER), NO_DEVICE);
    started = true;
    return CUDA_SUCCESS;
}

static CUresult name_error(CUresult error, const char **name)
{
#define NAMED(code)                                                                                \
    {                                                                                              \
        code, #code                                                                                \
    }
    static const struct {
        CUresult code;
        const char *name;
    } names[] = {
        NAMED(CUDA_ERROR_INVALID_CONTEXT), NAMED(CUDA_ERROR_INVALID_DEVICE),
        NAMED(CUDA_ERROR_INVALID_VALUE),   NAMED(CUDA_ERROR_NO_DEVICE),
        NAMED(CUDA_ERROR_NOT_SUPPORTED),   NAMED(CUDA_ERROR_OUT_OF_MEMORY),
    };

    *name = NULL;
    for (size_t i = 0; i < IR_COUNT(names); i++)
        if (names[i].code == error)
            *name = names[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult count_devices(int *count)
{
    DRIVER_CALL;
    *count = SIM_GPUS;
    return CUDA_SUCCESS;
}

static CUresult find_device(CUdevice *device, int gpu)
{
    DRIVER_CALL;
    REQUIRE(is_device(FIRST_HANDLE + gpu), INVALID_DEVICE);
    *device = FIRST_HANDLE + gpu;
    return CUDA_SUCCESS;
}

static CUresult describe_device(int *value, CUdevice_attribute attribute, CUdevice device)
{
    DRIVER_CALL;
    REQUIRE(is_device(device), INVALID_DEVICE);
    REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, INVALID_VALUE);
    *value = sim_gpu_has(SIM_GPU_EXPORT);
    return CUDA_SUCCESS;
}

static CUresult describe_context(CUdevice device, unsigned *flags, int *active)
{
    DRIVER_CALL;
    REQUIRE(is_device(device), INVALID_DEVICE);
    *flags = 0;
    *active = sim.entered->cuda[device - FIRST_HANDLE].retained > 0;
    return CUDA_SUCCESS;
}

static CUresult retain_context(CUcontext *context, CUdevice device)
{
    DRIVER_CALL;
    REQUIRE(is_device(device), INVALID_DEVICE);
    int gpu = device - FIRST_HANDLE;

    contexts[gpu].gpu = gpu;
    *context = &contexts[gpu];
    sim.entered->cuda[gpu].retained++;
    return CUDA_SUCCESS;
}

/* The last release resets the context, and its memory goes with it. */
static CUresult release_context(CUdevice device)
{
    DRIVER_CALL;
    REQUIRE(is_device(device), INVALID_DEVICE);
    struct sim_cuda_context *context = &sim.entered->cuda[device - FIRST_HANDLE];

    if (!context->retained || (!--context->retained && context->allocations))
        efa_violate("released a CUDA context that it did not hold, or still has memory in");
    return CUDA_SUCCESS;
}

static CUresult push_context(CUcontext context)
{
    DRIVER_CALL;
    REQUIRE(context && sim.entered->cuda[context->gpu].retained, INVALID_CONTEXT);
    if (thread.depth == MOST_PUSHED)
        efa_violate("pushes CUDA contexts and does not pop them");
    else
        thread.pushed[thread.depth++] = context;
    return CUDA_SUCCESS;
}

static CUresult pop_context(CUcontext *context)
{
    CALL_IN_CONTEXT;
    *context = thread.pushed[--thread.depth];
    return CUDA_SUCCESS;
}

static CUresult get_device(CUdevice *device)
{
    CALL_IN_CONTEXT;
    *device = FIRST_HANDLE + current_gpu();
    return CUDA_SUCCESS;
}

static CUresult exchange_capture_mode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode before = thread.capture_mode;

    thread.capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

static void spare_captures(void)
{
    if (thread.capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        efa_violate("made a CUDA call that spoils another thread's capture of a graph");
}

static CUresult allocate(CUdeviceptr *address, size_t length)
{
    CALL_IN_CONTEXT;
    struct ir_cause ignored;

    REQUIRE(length, INVALID_VALUE);
    REQUIRE(!sim_call_status(sim.entered, SIM_GPU_ALLOCATE, &ignored), OUT_OF_MEMORY);
    spare_captures();
    *address = (uintptr_t)sim_gpu_allocate(current_gpu(), MISALIGNMENT + length) + MISALIGNMENT;
    sim.entered->cuda[current_gpu()].allocations++;
    return CUDA_SUCCESS;
}

static CUresult find_allocation(CUdeviceptr *base, size_t *length, CUdeviceptr address)
{
    CALL_IN_CONTEXT;
    struct ir_extent found;

    REQUIRE(sim_gpu_find(pointer(address), &found), NOT_FOUND);
    if (base)
        *base = (uintptr_t)found.base + MISALIGNMENT;
    if (length)
        *length = found.length - MISALIGNMENT;
    return CUDA_SUCCESS;
}

static CUresult free_memory(CUdeviceptr address)
{
    CALL_IN_CONTEXT;
    spare_captures();
    sim_gpu_free(pointer(address - MISALIGNMENT));
    sim.entered->cuda[current_gpu()].allocations--;
    return CUDA_SUCCESS;
}

/* An address that CUDA does not know is no error here, and gets default values. */
static CUresult describe_pointer(unsigned count, CUpointer_attribute *names, void **values,
                                 CUdeviceptr address)
{
    DRIVER_CALL;
    struct ir_extent found;
    bool known = sim_gpu_find(pointer(address), &found);

    for (unsigned i = 0; i < count; i++) {
        if (names[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)values[i] = known ? CU_MEMORYTYPE_DEVICE : 0;
        else if (names[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            *(int *)values[i] = known ? found.gpu : CU_DEVICE_INVALID;
        else if (names[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
            *(bool *)values[i] = false;
        else
            return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

/* These GPUs hang on PCIe alone, so there is no mapping to choose with a flag. */
static CUresult export_dmabuf(void *handle, CUdeviceptr base, size_t length,
                              CUmemRangeHandleType type, unsigned long long flags)
{
    CALL_IN_CONTEXT;
    struct ir_extent found;

    REQUIRE(sim_gpu_has(SIM_GPU_EXPORT) && !flags, NOT_SUPPORTED);
    REQUIRE(type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, INVALID_VALUE);
    REQUIRE(sim_gpu_find(pointer(base), &found) && found.gpu == current_gpu(), INVALID_VALUE);
    int dmabuf = sim_gpu_export(pointer(base), length);
    REQUIRE(dmabuf >= 0, INVALID_VALUE);
    *(int *)handle = dmabuf;
    return CUDA_SUCCESS;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t length)
{
    CALL_IN_CONTEXT;
    spare_captures();
    sim_gpu_copy(pointer(to), pointer(from), length);
    return CUDA_SUCCESS;
}

static CUresult synchronize(CUstream stream)
{
    CALL_IN_CONTEXT;
    REQUIRE(!stream, INVALID_HANDLE);
    return CUDA_SUCCESS;
}

static CUresult flush(CUflushGPUDirectRDMAWritesTarget target,
                      CUflushGPUDirectRDMAWritesScope scope)
{
    CALL_IN_CONTEXT;
    REQUIRE(target == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX &&
                scope >= CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER,
            INVALID_VALUE);
    REQUIRE(sim_gpu_has(SIM_GPU_FLUSH), NOT_SUPPORTED);
    sim_gpu_flush(current_gpu());
    return CUDA_SUCCESS;
}

const struct sim_cuda *sim_cuda_driver(void)
{
#define PROVIDE(call, entry) entry,
    static const struct sim_cuda driver = {SIM_CUDA_CALLS(PROVIDE)};

    return &driver;
}
