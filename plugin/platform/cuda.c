/* SPDX-License-Identifier: Apache-2.0 */
/*
 * CUDA's driver API. Each call borrows a context on the GPU in question and gives it back, so the
 * thread's own selection is kept, and no context outlives the memory that it was needed for.
 */
#include "plugin/platform/cuda.h"

#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/base/containers.h"

#define SONAME "libcuda.so.1"

/* The header turns some of these names into those of later versions, here as everywhere. */
#define REQUIRED_CALLS(X)                                                                          \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDevicePrimaryCtxGetState)                                                                  \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuGetErrorName)                                                                              \
    X(cuInit)                                                                                      \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemGetAddressRange)                                                                        \
    X(cuMemcpy)                                                                                    \
    X(cuPointerGetAttributes)                                                                      \
    X(cuStreamSynchronize)                                                                         \
    X(cuThreadExchangeStreamCaptureMode)
#define OPTIONAL_CALLS(X)                                                                          \
    X(cuFlushGPUDirectRDMAWrites)    /* 11.3 */                                                    \
    X(cuMemGetHandleForAddressRange) /* 11.7 */

#define TEXT(name) #name
#define MEMBER(call) __typeof__(call) *(call);
#define REQUIRED(call) {TEXT(call), offsetof(struct cuda, call), true},
#define OPTIONAL(call) {TEXT(call), offsetof(struct cuda, call), false},

struct cuda {
    struct ir_gpus base;
    REQUIRED_CALLS(MEMBER)
    OPTIONAL_CALLS(MEMBER)
};

static const struct {
    const char *name;
    size_t place;
    bool required;
} symbols[] = {REQUIRED_CALLS(REQUIRED) OPTIONAL_CALLS(OPTIONAL)};

static const struct cuda *cuda_of(struct ir_gpus *gpus)
{
    return IR_CONTAINER(gpus, struct cuda, base);
}

static ir_status check(const struct cuda *cuda, const char *call, CUresult result,
                       struct ir_cause *why)
{
    const char *name = NULL;

    if (result == CUDA_SUCCESS)
        return IR_OK;
    cuda->cuGetErrorName(result, &name);
    return ir_fail(why, result == CUDA_ERROR_OUT_OF_MEMORY ? IR_EXHAUSTED : IR_FABRIC,
                   "%s failed with %s (%d)", call, name ? name : "an unknown error", (int)result);
}

#define CALL(cuda, why, call, ...) check(cuda, #call, (cuda)->call(__VA_ARGS__), why)

/* A stay in a context of one GPU. */
struct visit {
    CUdevice device;
    bool pushed;
    CUstreamCaptureMode capture_mode;
};

static ir_status push_primary(const struct cuda *cuda, CUdevice device, struct ir_cause *why)
{
    CUcontext context;
    ir_status status = CALL(cuda, why, cuDevicePrimaryCtxRetain, &context, device);

    if (status)
        return status;
    status = CALL(cuda, why, cuCtxPushCurrent, context);
    if (status)
        cuda->cuDevicePrimaryCtxRelease(device);
    return status;
}

enum context_choice {
    ANY_CONTEXT, /* the thread's own will do, if it is on that GPU */
    PRIMARY_CONTEXT,
};

static ir_status enter(const struct cuda *cuda, int gpu, enum context_choice choice,
                       struct visit *visit, struct ir_cause *why)
{
    CUdevice current;
    ir_status status = CALL(cuda, why, cuDeviceGet, &visit->device, gpu);

    if (status)
        return status;
    visit->pushed = choice == PRIMARY_CONTEXT || cuda->cuCtxGetDevice(&current) != CUDA_SUCCESS ||
                    current != visit->device;
    status = visit->pushed ? push_primary(cuda, visit->device, why) : IR_OK;
    if (status)
        return status;
    /* Or allocating would fail, and spoil a graph that some other thread is capturing. */
    visit->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuda->cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
    return IR_OK;
}

static void leave(const struct cuda *cuda, struct visit *visit)
{
    CUcontext context;

    cuda->cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
    if (!visit->pushed)
        return;
    cuda->cuCtxPopCurrent(&context);
    cuda->cuDevicePrimaryCtxRelease(visit->device);
}

static ir_status find_gpu(const struct cuda *cuda, const void *address, int *gpu,
                          struct ir_cause *why)
{
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0, managed = 0;
    void *values[] = {&type, &managed, gpu};
    ir_status status =
        CALL(cuda, why, cuPointerGetAttributes, IR_COUNT(names), names, values, (uintptr_t)address);

    if (status)
        return status;
    if (managed)
        return ir_fail(why, IR_INVALID, "the buffer is managed memory, which no NIC can reach");
    if (type != CU_MEMORYTYPE_DEVICE)
        return ir_fail(why, IR_INVALID, "the buffer is not in a GPU's memory");
    return IR_OK;
}

static ir_status export_pages(const struct cuda *cuda, CUdeviceptr base, size_t length, int *dmabuf,
                              struct ir_cause *why)
{
    const CUmemRangeHandleType type = CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD;

#if CUDA_VERSION >= 12080
    /* Where a GPU can also be reached through the CPU, this picks the way over PCIe. */
    if (cuda->cuMemGetHandleForAddressRange(dmabuf, base, length, type,
                                            CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE) ==
        CUDA_SUCCESS)
        return IR_OK;
#endif
    return CALL(cuda, why, cuMemGetHandleForAddressRange, dmabuf, base, length, type, 0);
}

static bool exports_dmabufs(const struct cuda *cuda, CUdevice device)
{
    int supported = 0;

    cuda->cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, device);
    return supported && cuda->cuMemGetHandleForAddressRange;
}

static ir_status export(const struct cuda *cuda, struct ir_extent *extent, struct ir_cause *why)
{
    size_t page = (size_t)getpagesize(), offset = (uintptr_t)extent->base % page;
    struct visit visit;
    ir_status status = enter(cuda, extent->gpu, ANY_CONTEXT, &visit, why);

    if (status)
        return status;
    if (exports_dmabufs(cuda, visit.device))
        status = export_pages(cuda, (uintptr_t)extent->base - offset,
                              ir_round_up(offset + extent->length, page), &extent->dmabuf, why);
    else
        status = ir_fail(why, IR_FABRIC,
                         "GPU %d exports no dmabuf: that takes a driver for CUDA 11.7 or later, "
                         "with NVIDIA's open kernel modules",
                         extent->gpu);
    leave(cuda, &visit);
    extent->offset = offset;
    return status;
}

static ir_status keep_dmabuf(struct ir_extent *extent, struct ir_cause *why)
{
    int duplicate = fcntl(extent->dmabuf, F_DUPFD_CLOEXEC, 0);

    if (duplicate < 0)
        return ir_fail(why, errno == EBADF ? IR_INVALID : IR_EXHAUSTED,
                       "cannot keep the dmabuf's descriptor %d: %m", extent->dmabuf);
    extent->dmabuf = duplicate;
    return IR_OK;
}

static ir_status adopt(struct ir_gpus *gpus, struct ir_extent *extent, struct ir_cause *why)
{
    ir_status status = find_gpu(cuda_of(gpus), extent->base, &extent->gpu, why);

    if (status)
        return status;
    extent->on_gpu = true;
    if (extent->has_dmabuf)
        return keep_dmabuf(extent, why);
    extent->has_dmabuf = export(cuda_of(gpus), extent, why) == IR_OK;
    return IR_OK;
}

static void disown(struct ir_gpus *gpus, struct ir_extent *extent)
{
    (void)gpus;
    if (extent->has_dmabuf)
        close(extent->dmabuf);
    extent->has_dmabuf = false;
}

/* The thread's GPU; or else the first that the process uses; or else the first. */
static int default_gpu(const struct cuda *cuda)
{
    CUdevice current, device;
    bool has_context = cuda->cuCtxGetDevice(&current) == CUDA_SUCCESS;
    int count = 0;

    cuda->cuDeviceGetCount(&count);
    for (int gpu = 0; gpu < count && cuda->cuDeviceGet(&device, gpu) == CUDA_SUCCESS; gpu++) {
        unsigned flags;
        int active = 0;
        cuda->cuDevicePrimaryCtxGetState(device, &flags, &active);
        if (has_context ? device == current : active)
            return gpu;
    }
    return 0;
}

/* A dmabuf is of whole pages, and a small allocation need not start at one. */
static ir_status allocate_pages(const struct cuda *cuda, CUdevice device, size_t length,
                                void **base, struct ir_cause *why)
{
    size_t page = (size_t)getpagesize();
    CUdeviceptr address;
    CUcontext kept; /* memory goes with its context */
    ir_status status = CALL(cuda, why, cuDevicePrimaryCtxRetain, &kept, device);

    if (status)
        return status;
    status = CALL(cuda, why, cuMemAlloc, &address, ir_round_up(length, page) + page);
    if (status)
        cuda->cuDevicePrimaryCtxRelease(device);
    else
        *base = (void *)ir_round_up(address, page); /* NOLINT(performance-no-int-to-ptr) */
    return status;
}

static ir_status allocate(struct ir_gpus *gpus, int gpu, size_t length, struct ir_extent *extent,
                          struct ir_cause *why)
{
    const struct cuda *cuda = cuda_of(gpus);
    struct ir_extent made = {
        .length = length, .on_gpu = true, .gpu = gpu == -1 ? default_gpu(cuda) : gpu};
    struct visit visit;
    ir_status status = enter(cuda, made.gpu, PRIMARY_CONTEXT, &visit, why);

    if (!status) {
        status = allocate_pages(cuda, visit.device, length, &made.base, why);
        leave(cuda, &visit);
    }
    if (status)
        ir_cause_prefix(why, "cannot allocate on GPU %d", made.gpu);
    else
        *extent = made;
    return status;
}

static void free_memory(struct ir_gpus *gpus, const struct ir_extent *extent)
{
    const struct cuda *cuda = cuda_of(gpus);
    struct ir_cause ignored;
    struct visit visit;
    CUdeviceptr address;

    if (enter(cuda, extent->gpu, PRIMARY_CONTEXT, &visit, &ignored))
        return;
    if (cuda->cuMemGetAddressRange(&address, NULL, (uintptr_t)extent->base) == CUDA_SUCCESS)
        cuda->cuMemFree(address);
    cuda->cuDevicePrimaryCtxRelease(visit.device);
    leave(cuda, &visit);
}

static ir_status copy(struct ir_gpus *gpus, int gpu, void *to, const void *from, size_t length,
                      struct ir_cause *why)
{
    const struct cuda *cuda = cuda_of(gpus);
    struct visit visit;
    ir_status status = enter(cuda, gpu, ANY_CONTEXT, &visit, why);

    if (status)
        return status;
    status = CALL(cuda, why, cuMemcpy, (uintptr_t)to, (uintptr_t)from, length);
    /* A copy from pageable memory returns once it is staged, which may be before it has arrived. */
    if (!status)
        status = CALL(cuda, why, cuStreamSynchronize, NULL);
    leave(cuda, &visit);
    return status;
}

static ir_status flush(struct ir_gpus *gpus, int gpu, struct ir_cause *why)
{
    const struct cuda *cuda = cuda_of(gpus);
    struct visit visit;

    if (!cuda->cuFlushGPUDirectRDMAWrites)
        return ir_fail(why, IR_FABRIC, "a flush by the driver takes CUDA 11.3 or later");
    ir_status status = enter(cuda, gpu, ANY_CONTEXT, &visit, why);
    if (status)
        return status;
    status = CALL(cuda, why, cuFlushGPUDirectRDMAWrites,
                  CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                  CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER);
    leave(cuda, &visit);
    return status;
}

static void close_cuda(struct ir_gpus *gpus)
{
    free(IR_CONTAINER(gpus, struct cuda, base));
}

/* The driver then stays loaded for the life of the process, since it runs threads of its own. */
static ir_status load(struct cuda *cuda, struct ir_cause *why)
{
    void *library = dlopen(SONAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    ir_status status = IR_OK;

    if (!library)
        return ir_fail(why, IR_FABRIC, "cannot load NVIDIA's driver: %s", dlerror());
    for (size_t i = 0; i < IR_COUNT(symbols) && !status; i++) {
        void *symbol = dlsym(library, symbols[i].name);
        memcpy((char *)cuda + symbols[i].place, &symbol, sizeof(symbol));
        if (!symbol && symbols[i].required)
            status = ir_fail(why, IR_FABRIC, SONAME " is too old: it lacks %s", symbols[i].name);
    }
    dlclose(library);
    return status;
}

ir_status ir_cuda_open(struct ir_gpus **gpus, struct ir_cause *why)
{
    static const struct ir_gpu_ops ops = {
        .adopt = adopt,
        .disown = disown,
        .allocate = allocate,
        .free = free_memory,
        .copy = copy,
        .flush = flush,
        .close = close_cuda,
    };
    struct cuda *cuda = calloc(1, sizeof(*cuda));
    ir_status status = cuda ? load(cuda, why) : ir_no_memory(why);

    if (!status)
        status = CALL(cuda, why, cuInit, 0);
    if (status) {
        free(cuda);
        return status;
    }
    cuda->base.ops = &ops;
    *gpus = &cuda->base;
    return IR_OK;
}
