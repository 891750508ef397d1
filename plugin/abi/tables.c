/* SPDX-License-Identifier: Apache-2.0 */
/* The exported tables, and the adapters from each older form of a call to the newest. */
#include <string.h>
#include <strings.h>

#include "plugin/abi/calls.h"
#include "plugin/base/containers.h"
#include "plugin/base/limits.h"

char ir_nccl_name[sizeof("AWS Libfabric")] = "ironrail";

void ir_nccl_answer_to(const char *wanted)
{
    static const char names[][sizeof(ir_nccl_name)] = {"Libfabric", "AWS Libfabric", "OFI"};

    for (size_t i = 0; wanted && i < IR_COUNT(names); i++)
        if (!strcasecmp(wanted, names[i]))
            memcpy(ir_nccl_name, names[i], sizeof(ir_nccl_name));
}

static nccl_result init_v6(nccl_logger logger)
{
    return ir_nccl_init(6, NULL, logger, NULL);
}

static nccl_result init_v9(nccl_logger logger)
{
    return ir_nccl_init(9, NULL, logger, NULL);
}

static nccl_result init_v10(nccl_logger logger, nccl_profiler profiler)
{
    return ir_nccl_init(10, NULL, logger, profiler);
}

static nccl_result init_v11(void **context, uint64_t comm_id, struct nccl_config *config,
                            nccl_logger logger, nccl_profiler profiler)
{
    (void)comm_id, (void)config;
    return ir_nccl_init(11, context, logger, profiler);
}

#define FIELDS_SINCE_V6(p)                                                                         \
    .name = (p).name, .pci_path = (p).pci_path, .guid = (p).guid, .ptr_support = (p).ptr_support,  \
    .speed = (p).speed, .port = (p).port, .latency = (p).latency, .max_comms = (p).max_comms,      \
    .max_recvs = (p).max_recvs
#define FIELDS_SINCE_V7(p)                                                                         \
    FIELDS_SINCE_V6(p), .device_type = (p).device_type, .device_version = (p).device_version
#define FIELDS_SINCE_V8(p) FIELDS_SINCE_V7(p), .reg_is_global = (p).reg_is_global
#define FIELDS_SINCE_V9(p)                                                                         \
    FIELDS_SINCE_V8(p), .force_flush = (p).force_flush, .members = members_v9(&(p).members),       \
                        .max_p2p_bytes = (p).max_p2p_bytes, .max_coll_bytes = (p).max_coll_bytes
#define FIELDS_SINCE_V11(p) FIELDS_SINCE_V9(p), .max_multi_request = (p).max_multi_request

static struct nccl_members_v9 members_v9(const struct nccl_members_v12 *members)
{
    struct nccl_members_v9 narrow;

    narrow.count = (int)ir_min((uint64_t)members->count, IR_COUNT(narrow.devices));
    memcpy(narrow.devices, members->devices, sizeof(narrow.devices));
    return narrow;
}

#define DEFINE_PROPERTIES(version, FIELDS)                                                         \
    static nccl_result properties_##version(int device, struct nccl_properties_##version *out)     \
    {                                                                                              \
        struct nccl_properties_v12 newest;                                                         \
        nccl_result result = ir_nccl_properties(device, &newest);                                  \
        *out = (struct nccl_properties_##version){FIELDS(newest)};                                 \
        return result;                                                                             \
    }

DEFINE_PROPERTIES(v6, FIELDS_SINCE_V6)
DEFINE_PROPERTIES(v7, FIELDS_SINCE_V7)
DEFINE_PROPERTIES(v8, FIELDS_SINCE_V8)
DEFINE_PROPERTIES(v9, FIELDS_SINCE_V9)
DEFINE_PROPERTIES(v11, FIELDS_SINCE_V11)

static nccl_result fuse_v9(int *device, struct nccl_members_v9 *members)
{
    return ir_nccl_fuse(device, members->devices, members->count, IR_COUNT(members->devices));
}

static nccl_result fuse_v12(int *device, struct nccl_members_v12 *members)
{
    return ir_nccl_fuse(device, members->devices, members->count, IR_COUNT(members->devices));
}

static nccl_result listen_v6(int device, void *handle, void **listener)
{
    return ir_nccl_listen(NULL, device, handle, listener);
}

static nccl_result connect_v6(int device, void *handle, void **comm)
{
    return ir_nccl_connect(NULL, device, handle, comm, NULL);
}

static nccl_result connect_v7(int device, void *handle, void **comm, void **device_comm)
{
    return ir_nccl_connect(NULL, device, handle, comm, device_comm);
}

static nccl_result connect_v10(int device, struct nccl_config *config, void *handle, void **comm,
                               void **device_comm)
{
    (void)config;
    return ir_nccl_connect(NULL, device, handle, comm, device_comm);
}

static nccl_result accept_v6(void *listener, void **comm)
{
    return ir_nccl_accept(listener, comm, NULL);
}

/* A negative size becomes one that no range holds, and is refused as such. */
static nccl_result register_v6(void *comm, void *data, int size, int kind, void **memory)
{
    return ir_nccl_register(comm, data, (size_t)size, kind, memory);
}

static nccl_result isend_v6(void *comm, void *data, int size, int tag, void *memory, void **request)
{
    return ir_nccl_isend(comm, data, (size_t)size, tag, memory, NULL, request);
}

static nccl_result isend_v9(void *comm, void *data, size_t size, int tag, void *memory,
                            void **request)
{
    return ir_nccl_isend(comm, data, size, tag, memory, NULL, request);
}

static nccl_result irecv_v6(void *comm, int count, void **data, int *sizes, int *tags,
                            void **memories, void **request)
{
    size_t wide[IR_MAX_GROUP];

    for (int i = 0; i < count && count <= IR_MAX_GROUP; i++)
        wide[i] = (size_t)sizes[i];
    *request = NULL; /* these versions leave no mark in it */
    return ir_nccl_irecv(comm, count, data, wide, tags, memories, NULL, request);
}

static nccl_result irecv_v9(void *comm, int count, void **data, size_t *sizes, int *tags,
                            void **memories, void **request)
{
    return ir_nccl_irecv(comm, count, data, sizes, tags, memories, NULL, request);
}

/* The entries left NULL are optional, and serve GPU offload. */
#define SAME_IN_ALL                                                                                \
    .name = ir_nccl_name, .devices = ir_nccl_devices, .dereg_mr = ir_nccl_deregister,              \
    .reg_dmabuf = ir_nccl_register_dmabuf, .iflush = ir_nccl_iflush, .test = ir_nccl_test,         \
    .close_send = ir_nccl_close_comm, .close_recv = ir_nccl_close_comm,                            \
    .close_listen = ir_nccl_close_listen

#define SAME_SINCE_V11                                                                             \
    SAME_IN_ALL, .init = init_v11, .listen = ir_nccl_listen, .connect = ir_nccl_connect,           \
                 .accept = ir_nccl_accept, .reg_mr = ir_nccl_register, .isend = ir_nccl_isend,     \
                 .irecv = ir_nccl_irecv, .finalize = ir_nccl_finalize,                             \
                 .set_attr = ir_nccl_set_attr

const struct nccl_net_v6 ncclNetPlugin_v6 = {
    SAME_IN_ALL,           .init = init_v6,       .get_properties = properties_v6,
    .listen = listen_v6,   .connect = connect_v6, .accept = accept_v6,
    .reg_mr = register_v6, .isend = isend_v6,     .irecv = irecv_v6,
};

const struct nccl_net_v7 ncclNetPlugin_v7 = {
    SAME_IN_ALL,           .init = init_v6,       .get_properties = properties_v7,
    .listen = listen_v6,   .connect = connect_v7, .accept = ir_nccl_accept,
    .reg_mr = register_v6, .isend = isend_v6,     .irecv = irecv_v6,
};

const struct nccl_net_v8 ncclNetPlugin_v8 = {
    SAME_IN_ALL,
    .init = init_v6,
    .get_properties = properties_v8,
    .listen = listen_v6,
    .connect = connect_v7,
    .accept = ir_nccl_accept,
    .reg_mr = ir_nccl_register,
    .isend = isend_v6,
    .irecv = irecv_v6,
};

const struct nccl_net_v9 ncclNetPlugin_v9 = {
    SAME_IN_ALL,
    .init = init_v9,
    .get_properties = properties_v9,
    .listen = listen_v6,
    .connect = connect_v7,
    .accept = ir_nccl_accept,
    .reg_mr = ir_nccl_register,
    .isend = isend_v9,
    .irecv = irecv_v9,
    .make_vdevice = fuse_v9,
};

const struct nccl_net_v10 ncclNetPlugin_v10 = {
    SAME_IN_ALL,
    .init = init_v10,
    .get_properties = properties_v9,
    .listen = listen_v6,
    .connect = connect_v10,
    .accept = ir_nccl_accept,
    .reg_mr = ir_nccl_register,
    .isend = ir_nccl_isend,
    .irecv = ir_nccl_irecv,
    .make_vdevice = fuse_v9,
};

const struct nccl_net_v11 ncclNetPlugin_v11 = {
    SAME_SINCE_V11,
    .get_properties = properties_v11,
    .make_vdevice = fuse_v9,
};

const struct nccl_net_v12 ncclNetPlugin_v12 = {
    SAME_SINCE_V11,
    .get_properties = ir_nccl_properties,
    .make_vdevice = fuse_v12,
};
