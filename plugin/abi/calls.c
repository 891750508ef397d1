/* SPDX-License-Identifier: Apache-2.0 */
/* Turns NCCL's conventions into the engine's. Every output is written on every path. */
#include "plugin/abi/calls.h"

#include <limits.h>

#include "plugin/abi/process.h"
#include "plugin/abi/tracers.h"
#include "plugin/base/text.h"

_Static_assert((int)IR_HANDLE_BYTES == NCCL_HANDLE_BYTES, "the handle fills NCCL's");
_Static_assert((int)IR_MAX_RECVS == NCCL_MAX_REQUESTS, "NCCL's documented capacity");
_Static_assert((int)IR_NO_ID == NCCL_UNSET, "rail and plane ids are passed on as they are");

static IR_RARE nccl_result report_failure(const char *call, ir_status status,
                                          const struct ir_cause *why)
{
    static const nccl_result results[] = {
        [IR_INVALID] = NCCL_INVALID_ARGUMENT, [IR_MISUSE] = NCCL_INVALID_USAGE,
        [IR_EXHAUSTED] = NCCL_SYSTEM_ERROR,   [IR_FABRIC] = NCCL_SYSTEM_ERROR,
        [IR_REMOTE] = NCCL_REMOTE_ERROR,
    };

    ir_warn(&ir_host_process()->log, "%s failed: %s", call, why->text);
    return results[status];
}

/* To NCCL, "not yet" is a success with nothing in the output. */
static nccl_result report(const char *call, ir_status status, const struct ir_cause *why)
{
    return status <= IR_AGAIN ? NCCL_SUCCESS : report_failure(call, status, why);
}

nccl_result ir_nccl_init(int version, void **context, nccl_logger logger, nccl_profiler profiler)
{
    struct ir_context *made = NULL;
    struct ir_cause why;

    IR_TRACE(ir_tracers_init(profiler));
    ir_status status =
        ir_process_init(ir_host_process(), version, logger, context ? &made : NULL, &why);
    if (context)
        *context = made;
    if (status)
        ir_append(why.text, sizeof(why.text),
                  ". NCCL may now fall back to a slower network; NCCL_NET=ironrail forbids that");
    return report("init", status, &why);
}

/* Some releases of NCCL call this with NULL after a failed init. */
nccl_result ir_nccl_finalize(void *context)
{
    ir_process_finalize(ir_host_process(), context);
    return NCCL_SUCCESS;
}

/* The attributes are hints for sizing queues, and ours grow on demand. */
nccl_result ir_nccl_set_attr(void *context, struct nccl_attr *attr)
{
    (void)context, (void)attr;
    return NCCL_SUCCESS;
}

nccl_result ir_nccl_devices(int *count)
{
    struct ir_process *process = ir_host_process();

    pthread_mutex_lock(&process->lock);
    *count = process->plan.count;
    pthread_mutex_unlock(&process->lock);
    return NCCL_SUCCESS;
}

static struct nccl_properties_v12 describe(struct ir_process *process, int number)
{
    struct ir_planned_device *device = &process->plan.devices[number];
    struct nccl_properties_v12 properties = {
        .name = device->name,
        .pci_path = *device->pci_path ? device->pci_path : NULL,
        .guid = device->guid,
        .ptr_support = process->pointer_kinds,
        .speed = (int)ir_min(device->mbps, INT_MAX),
        .latency = process->latency_us,
        .max_comms = IR_MAX_COMMS,
        .max_recvs = IR_MAX_GROUP,
        .device_type = NCCL_DEVICE_HOST,
        .members.count = (int)device->member_count,
        .max_p2p_bytes = process->max_message,
        .max_coll_bytes = process->max_message,
        .max_multi_request = 1,
        .rail_id = (int16_t)device->rail_id,
        .plane_id = (int16_t)device->plane_id,
    };

    memcpy(properties.members.devices, device->members, sizeof(device->members));
    return properties;
}

nccl_result ir_nccl_properties(int device, struct nccl_properties_v12 *properties)
{
    struct ir_process *process = ir_host_process();
    struct ir_cause why;

    pthread_mutex_lock(&process->lock);
    ir_status status = ir_process_check_device(process, device, &why);
    *properties = status ? (struct nccl_properties_v12){0} : describe(process, device);
    pthread_mutex_unlock(&process->lock);
    return report("getProperties", status, &why);
}

nccl_result ir_nccl_fuse(int *device, const int *members, int count, int most)
{
    struct ir_process *process = ir_host_process();
    struct ir_cause why;

    if (count < 1 || count > most)
        return report("makeVDevice",
                      ir_fail(&why, IR_INVALID, "a group has 1 to %d devices, not %d", most, count),
                      &why);
    pthread_mutex_lock(&process->lock);
    ir_status status = ir_plan_fuse(&process->plan, members, count, device, &why);
    pthread_mutex_unlock(&process->lock);
    return report("makeVDevice", status, &why);
}

static const void *owner_of(const void *context)
{
    return context ? context : ir_host_process()->implicit;
}

nccl_result ir_nccl_listen(void *context, int number, void *handle, void **listener)
{
    struct ir_listener *made = NULL;
    struct ir_device *device = NULL;
    struct ir_cause why;

    ir_status status = handle ? ir_process_device(ir_host_process(), number, &device, &why)
                              : ir_fail(&why, IR_INVALID, "the handle is NULL");
    if (!status)
        status = ir_listen(device, owner_of(context), handle, &made, &why);
    *listener = made;
    return report("listen", status, &why);
}

/* `device_comm` is for plugins that offload to the GPU. NCCL's own leave it alone too. */
nccl_result ir_nccl_connect(void *context, int number, void *handle, void **comm,
                            void **device_comm)
{
    struct ir_comm *made = NULL;
    struct ir_device *device = NULL;
    struct ir_cause why;

    (void)device_comm;
    ir_status status = handle ? ir_process_device(ir_host_process(), number, &device, &why)
                              : ir_fail(&why, IR_INVALID, "the handle is NULL");
    if (!status)
        status = ir_connect(device, owner_of(context), handle, &made, &why);
    *comm = made;
    return report("connect", status, &why);
}

nccl_result ir_nccl_accept(void *listener, void **comm, void **device_comm)
{
    struct ir_comm *made = NULL;
    struct ir_cause why;

    (void)device_comm;
    ir_status status = listener ? ir_accept(listener, &made, &why)
                                : ir_fail(&why, IR_INVALID, "the listener is NULL");
    *comm = made;
    return report("accept", status, &why);
}

/* Teardown always succeeds, even on NULL: after an error NCCL would abandon all its other comms. */
nccl_result ir_nccl_close_comm(void *comm)
{
    if (comm)
        ir_close_comm(comm);
    return NCCL_SUCCESS;
}

nccl_result ir_nccl_close_listen(void *listener)
{
    if (listener)
        ir_close_listener(listener);
    return NCCL_SUCCESS;
}

nccl_result ir_nccl_deregister(void *comm, void *memory)
{
    if (comm && memory)
        ir_deregister(memory);
    return NCCL_SUCCESS;
}

static ir_status check_kind(int kind, struct ir_cause *why)
{
    const struct ir_process *process = ir_host_process();

    if (kind != NCCL_PTR_HOST && kind != NCCL_PTR_CUDA)
        return ir_fail(why, IR_INVALID, "%d is no kind of memory: 1 is the host's and 2 a GPU's",
                       kind);
    if (!(process->pointer_kinds & kind))
        return ir_fail(why, IR_INVALID,
                       "GPUDirect is off, so only host memory can be registered: %s",
                       process->no_gpu_direct.text);
    return IR_OK;
}

static nccl_result register_extent(const char *call, void *comm, struct ir_extent extent, int kind,
                                   void **memory)
{
    struct ir_memory *made = NULL;
    struct ir_cause why;
    ir_status status =
        comm ? check_kind(kind, &why) : ir_fail(&why, IR_INVALID, "the comm is NULL");

    extent.on_gpu = kind == NCCL_PTR_CUDA;
    if (!status)
        status = ir_register(comm, &extent, &made, &why);
    *memory = made;
    return report(call, status, &why);
}

nccl_result ir_nccl_register(void *comm, void *data, size_t size, int kind, void **memory)
{
    return register_extent("regMr", comm, (struct ir_extent){.base = data, .length = size}, kind,
                           memory);
}

/* Host memory needs no dmabuf, and NCCL's own transports take -1 for none. */
nccl_result ir_nccl_register_dmabuf(void *comm, void *data, size_t size, int kind, uint64_t offset,
                                    int fd, void **memory)
{
    struct ir_extent extent = {.base = data,
                               .length = size,
                               .has_dmabuf = kind == NCCL_PTR_CUDA && fd != -1,
                               .dmabuf = fd,
                               .offset = offset};

    return register_extent("regMrDmaBuf", comm, extent, kind, memory);
}

IR_STRETCH nccl_result ir_nccl_isend(void *comm, void *data, size_t size, int tag, void *memory,
                                     void *phandle, void **request)
{
    struct ir_span span = {.data = data, .size = size, .tag = (uint32_t)tag, .memory = memory};
    struct ir_request *made = NULL;
    struct ir_cause why;

    ir_status status =
        comm ? ir_send(comm, &span, &made, &why) : ir_fail(&why, IR_INVALID, "the comm is NULL");
    *request = made;
    IR_TRACE(ir_tracers_profile(made, &phandle, 1));
    return report("isend", status, &why);
}

static ir_status check_group(const void *comm, int count, struct ir_cause *why)
{
    if (!comm)
        return ir_fail(why, IR_INVALID, "the comm is NULL");
    if (count < 1 || count > IR_MAX_GROUP)
        return ir_fail(why, IR_INVALID, "a receive has 1 to %d buffers, not %d", IR_MAX_GROUP,
                       count);
    return IR_OK;
}

static IR_STRETCH nccl_result receive_group(void *comm, int count, void **data, const size_t *sizes,
                                            const int *tags, void **memories, void **phandles,
                                            void **request)
{
    struct ir_span spans[IR_MAX_GROUP];
    struct ir_request *made = NULL;
    struct ir_cause why;
    ir_status status = check_group(comm, count, &why);

    for (int i = 0; !status && i < count; i++)
        spans[i] = (struct ir_span){data[i], sizes[i], memories[i], (uint32_t)tags[i], false};
    if (!status)
        status = ir_receive(comm, spans, (unsigned)count, &made, &why);
    *request = made;
    IR_TRACE(ir_tracers_profile(made, phandles, count));
    return report("irecv", status, &why);
}

/* Nearly every receive has one buffer, and only such a one can carry the mark of LL or LL128. */
IR_STRETCH nccl_result ir_nccl_irecv(void *comm, int count, void **data, size_t *sizes, int *tags,
                                     void **memories, void **phandles, void **request)
{
    if (count != 1 || !comm)
        return receive_group(comm, count, data, sizes, tags, memories, phandles, request);

    bool polled = (uintptr_t)*request == NCCL_OPTIONAL_COMPLETION;
    struct ir_span span = {*data, *sizes, *memories, (uint32_t)*tags, polled};
    struct ir_request *made = NULL;
    struct ir_cause why;

    if (polled)
        ir_process_miss_tuner(ir_host_process());
    ir_status status = ir_receive(comm, &span, 1, &made, &why);
    *request = made;
    IR_TRACE(ir_tracers_profile(made, phandles, 1));
    return report("irecv", status, &why);
}

/* Here no request means "already flushed", as host memory always is. */
nccl_result ir_nccl_iflush(void *comm, int count, void **data, int *sizes, void **memories,
                           void **request)
{
    struct ir_span spans[IR_MAX_GROUP];
    struct ir_request *made = NULL;
    struct ir_cause why;
    ir_status status = check_group(comm, count, &why);

    for (int i = 0; !status && i < count; i++)
        spans[i] =
            (struct ir_span){.data = data[i], .size = (size_t)sizes[i], .memory = memories[i]};
    if (!status)
        status = ir_flush_receives(comm, spans, (unsigned)count, &made, &why);
    *request = made;
    return report("iflush", status, &why);
}

IR_STRETCH nccl_result ir_nccl_test(void *request, int *done, int *sizes)
{
    struct ir_cause why;
    ir_status status =
        request ? ir_test(request, sizes, &why) : ir_fail(&why, IR_INVALID, "the request is NULL");

    *done = status == IR_OK;
    return report("test", status, &why);
}
