/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/nccl/proxy.h"

#include <string.h>

#define DIRTY_INT ((int)(NET_DIRT * 0x01010101U))

/* Stands for the request of eight steps ago, which NCCL leaves in the slot. */
static char stale_request;

static void enter(struct proxy *proxy, const char *call)
{
    atomic_store_explicit(&proxy->calling, call, memory_order_relaxed);
    atomic_fetch_add_explicit(&proxy->calls, call != NULL, memory_order_relaxed);
}

static nccl_result leave(struct proxy *proxy, const char *call, nccl_result result)
{
    enter(proxy, NULL);
    if (result == NCCL_IN_PROGRESS)
        proxy->breach(call, "returned 7 (in progress), which NCCL takes for success");
    return result;
}

#define CALL(proxy, name, function, ...)                                                           \
    (enter(proxy, name), leave(proxy, name, function(&(proxy)->net, __VA_ARGS__)))

nccl_result proxy_init(struct proxy *proxy, uint64_t comm_id, nccl_logger logger)
{
    return CALL(proxy, "init", net_init, comm_id, logger, &proxy->context);
}

nccl_result proxy_finalize(struct proxy *proxy, void *context)
{
    return CALL(proxy, "finalize", net_finalize, context);
}

nccl_result proxy_devices(struct proxy *proxy, int *count)
{
    *count = DIRTY_INT;
    nccl_result result = CALL(proxy, "devices", net_devices, count);
    if (result == NCCL_SUCCESS && *count == DIRTY_INT)
        proxy->breach("devices", "left the count unwritten");
    return result;
}

nccl_result proxy_properties(struct proxy *proxy, int device, struct nccl_properties_v12 *out)
{
    return CALL(proxy, "getProperties", net_properties, device, out);
}

nccl_result proxy_fuse(struct proxy *proxy, const int *members, int count, int *device)
{
    *device = DIRTY_INT;
    return CALL(proxy, "makeVDevice", net_fuse, members, count, device);
}

nccl_result proxy_listen(struct proxy *proxy, void *handle, void **listener)
{
    _Alignas(max_align_t) uint8_t padded[2 * NCCL_HANDLE_BYTES];

    memset(padded, NET_DIRT, sizeof(padded));
    *listener = NULL;
    nccl_result result =
        CALL(proxy, "listen", net_listen, proxy->context, proxy->device, padded, listener);
    for (size_t i = NCCL_HANDLE_BYTES; i < sizeof(padded); i++)
        if (padded[i] != NET_DIRT)
            proxy->breach("listen", "wrote beyond the handle's 128 bytes");
    if (result == NCCL_SUCCESS && !*listener)
        proxy->breach("listen", "succeeded without a listen comm");
    memcpy(handle, padded, NCCL_HANDLE_BYTES);
    return result;
}

/* NCCL gives its hints before each attempt to connect or accept, and ignores the result. */
static void give_hints(struct proxy *proxy)
{
    const struct nccl_comm_attr one_peer = {1, 1, 1, 1};
    struct nccl_attr attr = {one_peer, one_peer, UINT32_MAX, UINT32_MAX, UINT32_MAX};

    CALL(proxy, "setNetAttr", net_set_attr, proxy->context, &attr);
}

nccl_result proxy_connect(struct proxy *proxy, void *handle, void **comm)
{
    void *device_comm = NULL;

    give_hints(proxy);
    *comm = NULL;
    nccl_result result = CALL(proxy, "connect", net_connect, proxy->context, proxy->device, handle,
                              comm, proxy->probing ? NULL : &device_comm);
    if (result != NCCL_SUCCESS && *comm)
        proxy->breach("connect", "failed yet gave a comm, which NCCL would close twice");
    return result;
}

nccl_result proxy_accept(struct proxy *proxy, void **listener, void **comm)
{
    void *device_comm = NULL;

    give_hints(proxy);
    *comm = NULL;
    nccl_result result =
        CALL(proxy, "accept", net_accept, *listener, comm, proxy->probing ? NULL : &device_comm);
    if (result == NCCL_SUCCESS && *comm) {
        proxy_close_listen(proxy, *listener);
        *listener = NULL;
    }
    return result;
}

nccl_result proxy_register(struct proxy *proxy, void *comm, void *data, size_t size, int kind,
                           void **memory)
{
    *memory = NULL;
    return CALL(proxy, "regMr", net_register, comm, data, size, kind, memory);
}

nccl_result proxy_register_dmabuf(struct proxy *proxy, void *comm, const struct ir_extent *extent,
                                  void **memory)
{
    *memory = NULL;
    return CALL(proxy, "regMrDmaBuf", net_register_dmabuf, comm, extent->base, extent->length,
                extent->offset, extent->dmabuf, memory);
}

nccl_result proxy_register_gpu(struct proxy *proxy, struct ir_gpus *gpus, void *comm, void *data,
                               size_t size, void **memory)
{
    struct ir_extent extent = {.base = data, .length = size};
    struct nccl_properties_v12 properties;
    struct ir_cause ignored;
    nccl_result result = proxy_properties(proxy, proxy->device, &properties);

    if (result != NCCL_SUCCESS)
        return result;
    if (!(properties.ptr_support & NCCL_PTR_DMABUF) || gpus->ops->adopt(gpus, &extent, &ignored) ||
        !extent.has_dmabuf)
        return proxy_register(proxy, comm, data, size, NCCL_PTR_CUDA, memory);
    result = proxy_register_dmabuf(proxy, comm, &extent, memory);
    gpus->ops->disown(gpus, &extent);
    return result;
}

static nccl_result vet_request(struct proxy *proxy, const char *call, nccl_result result,
                               const void *request)
{
    bool dirty = request == &stale_request || (uintptr_t)request == NCCL_OPTIONAL_COMPLETION;

    if (result == NCCL_SUCCESS && dirty)
        proxy->breach(call, "left *request unwritten, which NCCL takes for a posted request");
    return result;
}

nccl_result proxy_isend(struct proxy *proxy, void *comm, void *data, size_t size, int tag,
                        void *memory, void **request)
{
    *request = &stale_request;
    nccl_result result = CALL(proxy, "isend", net_isend, comm, data, size, tag, memory, request);
    return vet_request(proxy, "isend", result, *request);
}

nccl_result proxy_irecv(struct proxy *proxy, void *comm, const struct proxy_group *group,
                        void **request)
{
    struct proxy_group lent = *group;

    *request = &stale_request;
    if (group->optional && proxy->net.version >= 9)
        *request = (void *)NCCL_OPTIONAL_COMPLETION; /* NOLINT(performance-no-int-to-ptr) */
    nccl_result result = CALL(proxy, "irecv", net_irecv, comm, lent.count, lent.data, lent.rooms,
                              lent.tags, lent.memories, request);
    /* NCCL's arrays are on its stack, so a plugin that did not copy them must go wrong. */
    explicit_bzero(&lent, sizeof(lent));
    return vet_request(proxy, "irecv", result, *request);
}

nccl_result proxy_iflush(struct proxy *proxy, void *comm, const struct proxy_group *group,
                         void **request)
{
    struct proxy_group lent = *group;
    int sizes[2 * NET_MAX_GROUP] = {0};

    for (int i = 0; i < group->count; i++)
        sizes[i] = (int)group->rooms[i];
    *request = &stale_request;
    nccl_result result = CALL(proxy, "iflush", net_iflush, comm, lent.count, lent.data, sizes,
                              lent.memories, request);
    return vet_request(proxy, "iflush", result, *request);
}

nccl_result proxy_test(struct proxy *proxy, void *request, int count, bool *done, int *sizes)
{
    int answer = DIRTY_INT, reported[2 * NET_MAX_GROUP];

    memset(reported, NET_DIRT, sizeof(reported));
    *done = false;
    nccl_result result = CALL(proxy, "test", net_test, request, &answer, count ? reported : NULL);
    if (result != NCCL_SUCCESS)
        return result;
    if (answer == DIRTY_INT)
        proxy->breach("test", "left *done unwritten");
    for (int i = count; i < 2 * NET_MAX_GROUP; i++)
        if (reported[i] != DIRTY_INT)
            proxy->breach("test", "wrote more sizes than the request has buffers");
    *done = answer != 0;
    for (int i = 0; *done && i < count; i++) {
        if (reported[i] == DIRTY_INT)
            proxy->breach("test", "said done and left a size unwritten");
        sizes[i] = reported[i];
    }
    return NCCL_SUCCESS;
}

void proxy_enqueue(struct proxy_queue *queue, void *request)
{
    queue->requests[queue->posted++ % PROXY_QUEUE_MAX] = request;
}

nccl_result proxy_test_oldest(struct proxy *proxy, struct proxy_queue *queue, int count, bool *done,
                              int *sizes)
{
    void *oldest = queue->requests[queue->finished % PROXY_QUEUE_MAX];
    nccl_result result = proxy_test(proxy, oldest, count, done, sizes);

    queue->finished += *done;
    return result;
}

#define TEAR_DOWN(proxy, name, ...)                                                                \
    do {                                                                                           \
        if (CALL(proxy, name, __VA_ARGS__) != NCCL_SUCCESS)                                        \
            (proxy)->breach(name, "failed, which makes NCCL abandon its other connections");       \
    } while (0)

void proxy_deregister(struct proxy *proxy, void *comm, void *memory)
{
    TEAR_DOWN(proxy, "deregMr", net_deregister, comm, memory);
}

void proxy_close_send(struct proxy *proxy, void *comm)
{
    TEAR_DOWN(proxy, "closeSend", net_close_send, comm);
}

void proxy_close_recv(struct proxy *proxy, void *comm)
{
    TEAR_DOWN(proxy, "closeRecv", net_close_recv, comm);
}

void proxy_close_listen(struct proxy *proxy, void *listener)
{
    TEAR_DOWN(proxy, "closeListen", net_close_listen, listener);
}
