/* SPDX-License-Identifier: Apache-2.0 */
/*
 * NCCL's network plugin interface, versions 6 to 12. NCCL installs no header for it, so these are
 * our own declarations of the same binary layouts; layout.c pins every offset.
 */
#ifndef IR_ABI_NCCL_NET_H
#define IR_ABI_NCCL_NET_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    NCCL_SUCCESS = 0,
    NCCL_SYSTEM_ERROR = 2,
    NCCL_INTERNAL_ERROR = 3,
    NCCL_INVALID_ARGUMENT = 4,
    NCCL_INVALID_USAGE = 5,
    NCCL_REMOTE_ERROR = 6,
    NCCL_IN_PROGRESS = 7, /* never to be returned: NCCL takes it for success */
} nccl_result;

enum {
    NCCL_HANDLE_BYTES = 128,
    NCCL_MAX_REQUESTS = 32, /* for each comm; times max_recvs on a send comm */
    NCCL_PTR_HOST = 1,
    NCCL_PTR_CUDA = 2,
    NCCL_PTR_DMABUF = 4,
    NCCL_DEVICE_HOST = 0,         /* device_type: the CPU drives the NIC */
    NCCL_OPTIONAL_COMPLETION = 1, /* what *request holds on entry to an LL or LL128 irecv */
    NCCL_UNSET = -1,              /* traffic class, rail and plane ids, attributes */
    NCCL_LOG_WARN = 2,
    NCCL_LOG_INFO = 3,
    NCCL_SUBSYSTEM_INIT = 0x01,
    NCCL_SUBSYSTEM_NET = 0x10,
};

typedef void (*nccl_logger)(int level, unsigned long subsystems, const char *file, int line,
                            const char *format, ...);
typedef nccl_result (*nccl_profiler)(void **event, int action, void *phandle, int64_t plugin_id,
                                     void *data);

struct nccl_config {
    int traffic_class;
};

struct nccl_comm_attr {
    int32_t max_peers, min_peers, max_flows_per_peer, min_flows_per_peer;
};

struct nccl_attr {
    struct nccl_comm_attr send, recv;
    uint32_t operations, algorithms, protocols;
};

/* The members of a fused device. */
struct nccl_members_v9 {
    int count;
    int devices[4];
};

struct nccl_members_v12 {
    int count;
    int devices[8];
};

/* Properties. Versions insert fields as well as append them, so each is made of these runs. */
#define NCCL_PROPERTIES_IDENTITY                                                                   \
    char *name;                                                                                    \
    char *pci_path;                                                                                \
    uint64_t guid;                                                                                 \
    int ptr_support

#define NCCL_PROPERTIES_CAPACITY                                                                   \
    int speed;                                                                                     \
    int port;                                                                                      \
    float latency;                                                                                 \
    int max_comms;                                                                                 \
    int max_recvs

#define NCCL_PROPERTIES_SINCE_V9(members_type)                                                     \
    NCCL_PROPERTIES_IDENTITY;                                                                      \
    int reg_is_global;                                                                             \
    int force_flush;                                                                               \
    NCCL_PROPERTIES_CAPACITY;                                                                      \
    int device_type;                                                                               \
    int device_version;                                                                            \
    struct members_type members;                                                                   \
    size_t max_p2p_bytes;                                                                          \
    size_t max_coll_bytes

struct nccl_properties_v6 {
    NCCL_PROPERTIES_IDENTITY;
    NCCL_PROPERTIES_CAPACITY;
};

struct nccl_properties_v7 {
    NCCL_PROPERTIES_IDENTITY;
    NCCL_PROPERTIES_CAPACITY;
    int device_type;
    int device_version;
};

struct nccl_properties_v8 {
    NCCL_PROPERTIES_IDENTITY;
    int reg_is_global;
    NCCL_PROPERTIES_CAPACITY;
    int device_type;
    int device_version;
};

struct nccl_properties_v9 { /* and v10 */
    NCCL_PROPERTIES_SINCE_V9(nccl_members_v9);
};

struct nccl_properties_v11 {
    NCCL_PROPERTIES_SINCE_V9(nccl_members_v9);
    int max_multi_request;
};

struct nccl_properties_v12 {
    NCCL_PROPERTIES_SINCE_V9(nccl_members_v12);
    int max_multi_request;
    int16_t rail_id;
    int16_t plane_id;
};

/* The calls, each named for the version that gave it this form. */
typedef nccl_result nccl_init_v6(nccl_logger logger);
typedef nccl_result nccl_init_v10(nccl_logger logger, nccl_profiler profiler);
typedef nccl_result nccl_init_v11(void **context, uint64_t comm_id, struct nccl_config *config,
                                  nccl_logger logger, nccl_profiler profiler);
typedef nccl_result nccl_devices_v6(int *count);
typedef nccl_result nccl_listen_v6(int device, void *handle, void **listener);
typedef nccl_result nccl_listen_v11(void *context, int device, void *handle, void **listener);
typedef nccl_result nccl_connect_v6(int device, void *handle, void **comm);
typedef nccl_result nccl_connect_v7(int device, void *handle, void **comm, void **device_comm);
typedef nccl_result nccl_connect_v10(int device, struct nccl_config *config, void *handle,
                                     void **comm, void **device_comm);
typedef nccl_result nccl_connect_v11(void *context, int device, void *handle, void **comm,
                                     void **device_comm);
typedef nccl_result nccl_accept_v6(void *listener, void **comm);
typedef nccl_result nccl_accept_v7(void *listener, void **comm, void **device_comm);
typedef nccl_result nccl_reg_mr_v6(void *comm, void *data, int size, int kind, void **memory);
typedef nccl_result nccl_reg_mr_v8(void *comm, void *data, size_t size, int kind, void **memory);
typedef nccl_result nccl_reg_dmabuf_v6(void *comm, void *data, size_t size, int kind,
                                       uint64_t offset, int fd, void **memory);
typedef nccl_result nccl_dereg_mr_v6(void *comm, void *memory);
typedef nccl_result nccl_isend_v6(void *comm, void *data, int size, int tag, void *memory,
                                  void **request);
typedef nccl_result nccl_isend_v9(void *comm, void *data, size_t size, int tag, void *memory,
                                  void **request);
typedef nccl_result nccl_isend_v10(void *comm, void *data, size_t size, int tag, void *memory,
                                   void *phandle, void **request);
typedef nccl_result nccl_irecv_v6(void *comm, int count, void **data, int *sizes, int *tags,
                                  void **memories, void **request);
typedef nccl_result nccl_irecv_v9(void *comm, int count, void **data, size_t *sizes, int *tags,
                                  void **memories, void **request);
typedef nccl_result nccl_irecv_v10(void *comm, int count, void **data, size_t *sizes, int *tags,
                                   void **memories, void **phandles, void **request);
typedef nccl_result nccl_iflush_v6(void *comm, int count, void **data, int *sizes, void **memories,
                                   void **request);
typedef nccl_result nccl_test_v6(void *request, int *done, int *sizes);
typedef nccl_result nccl_close_v6(void *object);
typedef nccl_result nccl_get_device_mr_v7(void *comm, void *memory, void **device_memory);
typedef nccl_result nccl_irecv_consumed_v7(void *comm, int count, void *request);
typedef nccl_result nccl_set_attr_v11(void *context, struct nccl_attr *attr);

/* Every table starts with these 17 entries. The arguments pick the form of those that vary. */
#define NCCL_NET_ENTRIES(init_v, properties_v, listen_v, connect_v, accept_v, reg_v, transfer_v)   \
    const char *name;                                                                              \
    nccl_init_##init_v *init;                                                                      \
    nccl_devices_v6 *devices;                                                                      \
    nccl_result (*get_properties)(int device, struct nccl_properties_##properties_v *properties);  \
    nccl_listen_##listen_v *listen;                                                                \
    nccl_connect_##connect_v *connect;                                                             \
    nccl_accept_##accept_v *accept;                                                                \
    nccl_reg_mr_##reg_v *reg_mr;                                                                   \
    nccl_reg_dmabuf_v6 *reg_dmabuf;                                                                \
    nccl_dereg_mr_v6 *dereg_mr;                                                                    \
    nccl_isend_##transfer_v *isend;                                                                \
    nccl_irecv_##transfer_v *irecv;                                                                \
    nccl_iflush_v6 *iflush;                                                                        \
    nccl_test_v6 *test;                                                                            \
    nccl_close_v6 *close_send;                                                                     \
    nccl_close_v6 *close_recv;                                                                     \
    nccl_close_v6 *close_listen

#define NCCL_NET_SINCE_V7                                                                          \
    nccl_get_device_mr_v7 *get_device_mr;                                                          \
    nccl_irecv_consumed_v7 *irecv_consumed

#define NCCL_NET_SINCE_V9(members_type)                                                            \
    NCCL_NET_SINCE_V7;                                                                             \
    nccl_result (*make_vdevice)(int *device, struct members_type *members)

#define NCCL_NET_SINCE_V11(members_type)                                                           \
    NCCL_NET_SINCE_V9(members_type);                                                               \
    nccl_close_v6 *finalize;                                                                       \
    nccl_set_attr_v11 *set_attr

struct nccl_net_v6 {
    NCCL_NET_ENTRIES(v6, v6, v6, v6, v6, v6, v6);
};

struct nccl_net_v7 {
    NCCL_NET_ENTRIES(v6, v7, v6, v7, v7, v6, v6);
    NCCL_NET_SINCE_V7;
};

struct nccl_net_v8 {
    NCCL_NET_ENTRIES(v6, v8, v6, v7, v7, v8, v6);
    NCCL_NET_SINCE_V7;
};

struct nccl_net_v9 {
    NCCL_NET_ENTRIES(v6, v9, v6, v7, v7, v8, v9);
    NCCL_NET_SINCE_V9(nccl_members_v9);
};

struct nccl_net_v10 {
    NCCL_NET_ENTRIES(v10, v9, v6, v10, v7, v8, v10);
    NCCL_NET_SINCE_V9(nccl_members_v9);
};

struct nccl_net_v11 {
    NCCL_NET_ENTRIES(v11, v11, v11, v11, v7, v8, v10);
    NCCL_NET_SINCE_V11(nccl_members_v9);
};

struct nccl_net_v12 {
    NCCL_NET_ENTRIES(v11, v12, v11, v11, v7, v8, v10);
    NCCL_NET_SINCE_V11(nccl_members_v12);
};

/* The symbols that NCCL looks up. */
#pragma GCC visibility push(default)
extern const struct nccl_net_v6 ncclNetPlugin_v6;
extern const struct nccl_net_v7 ncclNetPlugin_v7;
extern const struct nccl_net_v8 ncclNetPlugin_v8;
extern const struct nccl_net_v9 ncclNetPlugin_v9;
extern const struct nccl_net_v10 ncclNetPlugin_v10;
extern const struct nccl_net_v11 ncclNetPlugin_v11;
extern const struct nccl_net_v12 ncclNetPlugin_v12;
#pragma GCC visibility pop

#endif
