/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/nccl/net.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Entries whose place and form never changed are called through the v6 view of any table. */

static void *open_library(const char *name, struct ir_cause *why)
{
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (library)
        return library;
    ir_cause_set(why, "cannot load the plugin: %s", dlerror());
    if (strchr(name, '/'))
        return NULL;

    char long_name[PATH_MAX];
    snprintf(long_name, sizeof(long_name), "libnccl-net-%s.so", name);
    return dlopen(long_name, RTLD_NOW | RTLD_LOCAL);
}

ir_status net_load(const char *library, int version, struct net *net, struct ir_cause *why)
{
    void *loaded = open_library(library, why);
    if (!loaded)
        return IR_INVALID;

    for (int v = NET_NEWEST; v >= NET_OLDEST; v--) {
        char symbol[32];
        snprintf(symbol, sizeof(symbol), "ncclNetPlugin_v%d", v);
        const void *table = dlsym(loaded, symbol);
        if (table && (version == NET_ANY_VERSION || version == v)) {
            *net = (struct net){.library = loaded, .version = v, .table = table};
            return IR_OK;
        }
    }
    dlclose(loaded);
    if (version == NET_ANY_VERSION)
        return ir_fail(why, IR_MISUSE, "%s exports none of ncclNetPlugin_v%d to _v%d", library,
                       NET_OLDEST, NET_NEWEST);
    return ir_fail(why, IR_MISUSE, "%s does not export ncclNetPlugin_v%d", library, version);
}

void net_unload(struct net *net)
{
    if (net->library)
        dlclose(net->library);
    *net = (struct net){0};
}

const char *net_name(const struct net *net)
{
    return net->v6->name;
}

bool net_can_fuse(const struct net *net)
{
    return net->version >= 9 && net->v9->make_vdevice;
}

nccl_result net_init(const struct net *net, uint64_t comm_id, nccl_logger logger, void **context)
{
    struct nccl_config config = {.traffic_class = NCCL_UNSET};

    *context = NULL;
    if (net->version >= 11)
        return net->v11->init(context, comm_id, &config, logger, NULL);
    return net->version == 10 ? net->v10->init(logger, NULL) : net->v6->init(logger);
}

nccl_result net_finalize(const struct net *net, void *context)
{
    return net->version >= 11 ? net->v11->finalize(context) : NCCL_SUCCESS;
}

nccl_result net_set_attr(const struct net *net, void *context, struct nccl_attr *attr)
{
    if (net->version < 11 || !net->v11->set_attr)
        return NCCL_SUCCESS;
    return net->v11->set_attr(context, attr);
}

nccl_result net_devices(const struct net *net, int *count)
{
    return net->v6->devices(count);
}

union properties {
    struct nccl_properties_v6 v6;
    struct nccl_properties_v7 v7;
    struct nccl_properties_v8 v8;
    struct nccl_properties_v9 v9;
    struct nccl_properties_v11 v11;
    struct nccl_properties_v12 v12;
};

#define TAKE_SINCE_V6(out, in)                                                                     \
    ((out)->name = (in).name, (out)->pci_path = (in).pci_path, (out)->guid = (in).guid,            \
     (out)->ptr_support = (in).ptr_support, (out)->speed = (in).speed, (out)->port = (in).port,    \
     (out)->latency = (in).latency, (out)->max_comms = (in).max_comms,                             \
     (out)->max_recvs = (in).max_recvs)
#define TAKE_SINCE_V7(out, in)                                                                     \
    (TAKE_SINCE_V6(out, in), (out)->device_type = (in).device_type,                                \
     (out)->device_version = (in).device_version)

static void widen_properties(int version, const union properties *in,
                             struct nccl_properties_v12 *out)
{
    if (version == 6) {
        TAKE_SINCE_V6(out, in->v6);
    } else if (version == 7) {
        TAKE_SINCE_V7(out, in->v7);
    } else if (version == 8) {
        TAKE_SINCE_V7(out, in->v8);
        out->reg_is_global = in->v8.reg_is_global;
    } else if (version <= 11) {
        TAKE_SINCE_V7(out, in->v9);
        out->reg_is_global = in->v9.reg_is_global;
        out->force_flush = in->v9.force_flush;
        memcpy(&out->members, &in->v9.members, sizeof(in->v9.members));
        out->max_p2p_bytes = in->v9.max_p2p_bytes;
        out->max_coll_bytes = in->v9.max_coll_bytes;
        if (version == 11)
            out->max_multi_request = in->v11.max_multi_request;
    } else {
        *out = in->v12;
    }
}

nccl_result net_properties(const struct net *net, int device, struct nccl_properties_v12 *out)
{
    union properties own;

    memset(&own, NET_DIRT, sizeof(own));
    nccl_result result = net->v12->get_properties(device, &own.v12);
    *out = (struct nccl_properties_v12){
        .members = {.count = 1, .devices = {device}},
        .max_p2p_bytes = 1 << 30,
        .max_coll_bytes = 1 << 29,
        .max_multi_request = 1,
        .rail_id = NCCL_UNSET,
        .plane_id = NCCL_UNSET,
    };
    widen_properties(net->version, &own, out);
    return result;
}

nccl_result net_fuse(const struct net *net, const int *members, int count, int *device)
{
    /* The older struct is a prefix of this one. */
    struct nccl_members_v12 group = {.count = count};

    for (int i = 0; i < count && i < 8; i++)
        group.devices[i] = members[i];
    return net->v12->make_vdevice(device, &group);
}

nccl_result net_listen(const struct net *net, void *context, int device, void *handle,
                       void **listener)
{
    if (net->version >= 11)
        return net->v11->listen(context, device, handle, listener);
    return net->v6->listen(device, handle, listener);
}

nccl_result net_connect(const struct net *net, void *context, int device, void *handle, void **comm,
                        void **device_comm)
{
    struct nccl_config config = {.traffic_class = NCCL_UNSET};

    if (net->version >= 11)
        return net->v11->connect(context, device, handle, comm, device_comm);
    if (net->version == 10)
        return net->v10->connect(device, &config, handle, comm, device_comm);
    if (net->version >= 7)
        return net->v7->connect(device, handle, comm, device_comm);
    return net->v6->connect(device, handle, comm);
}

nccl_result net_accept(const struct net *net, void *listener, void **comm, void **device_comm)
{
    if (net->version >= 7)
        return net->v7->accept(listener, comm, device_comm);
    return net->v6->accept(listener, comm);
}

nccl_result net_register(const struct net *net, void *comm, void *data, size_t size, int kind,
                         void **memory)
{
    if (net->version >= 8)
        return net->v8->reg_mr(comm, data, size, kind, memory);
    if (size > INT_MAX)
        return NCCL_INTERNAL_ERROR;
    return net->v6->reg_mr(comm, data, (int)size, kind, memory);
}

nccl_result net_register_dmabuf(const struct net *net, void *comm, void *data, size_t size,
                                uint64_t offset, int dmabuf, void **memory)
{
    if (!net->v6->reg_dmabuf)
        return NCCL_INTERNAL_ERROR;
    return net->v6->reg_dmabuf(comm, data, size, NCCL_PTR_CUDA, offset, dmabuf, memory);
}

nccl_result net_deregister(const struct net *net, void *comm, void *memory)
{
    return net->v6->dereg_mr(comm, memory);
}

nccl_result net_isend(const struct net *net, void *comm, void *data, size_t size, int tag,
                      void *memory, void **request)
{
    if (net->version >= 10)
        return net->v10->isend(comm, data, size, tag, memory, NULL, request);
    if (net->version == 9)
        return net->v9->isend(comm, data, size, tag, memory, request);
    if (size > INT_MAX)
        return NCCL_INTERNAL_ERROR;
    return net->v6->isend(comm, data, (int)size, tag, memory, request);
}

nccl_result net_irecv(const struct net *net, void *comm, int count, void **data, size_t *sizes,
                      int *tags, void **memories, void **request)
{
    /* Twice the room, so that tests can offer a plugin more than it takes. */
    void *phandles[2 * NET_MAX_GROUP] = {0};
    int narrow[2 * NET_MAX_GROUP];

    if (count > 2 * NET_MAX_GROUP)
        return NCCL_INTERNAL_ERROR;
    if (net->version >= 10)
        return net->v10->irecv(comm, count, data, sizes, tags, memories, phandles, request);
    if (net->version == 9)
        return net->v9->irecv(comm, count, data, sizes, tags, memories, request);
    for (int i = 0; i < count; i++) {
        if (sizes[i] > INT_MAX)
            return NCCL_INTERNAL_ERROR;
        narrow[i] = (int)sizes[i];
    }
    return net->v6->irecv(comm, count, data, narrow, tags, memories, request);
}

nccl_result net_iflush(const struct net *net, void *comm, int count, void **data, int *sizes,
                       void **memories, void **request)
{
    return net->v6->iflush(comm, count, data, sizes, memories, request);
}

nccl_result net_test(const struct net *net, void *request, int *done, int *sizes)
{
    return net->v6->test(request, done, sizes);
}

nccl_result net_close_send(const struct net *net, void *comm)
{
    return net->v6->close_send(comm);
}

nccl_result net_close_recv(const struct net *net, void *comm)
{
    return net->v6->close_recv(comm);
}

nccl_result net_close_listen(const struct net *net, void *listener)
{
    return net->v6->close_listen(listener);
}
