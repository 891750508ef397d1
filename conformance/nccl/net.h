/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Calls a plugin's table of any version through one set of functions, as NCCL's own adapters do.
 * Outputs are passed on untouched, so that callers decide how dirty they are.
 */
#ifndef CONFORMANCE_NCCL_NET_H
#define CONFORMANCE_NCCL_NET_H

#include <stdbool.h>

#include "plugin/abi/nccl_net.h"
#include "plugin/base/status.h"

enum {
    NET_OLDEST = 6,
    NET_NEWEST = 12,
    NET_ANY_VERSION = 0, /* the newest that the library has, as NCCL picks */
    NET_MAX_GROUP = 8,   /* NCCL never groups more receives */
};

struct net {
    void *library; /* NULL for a table that is linked in */
    int version;
    union {
        const void *table;
        const struct nccl_net_v6 *v6;
        const struct nccl_net_v7 *v7;
        const struct nccl_net_v8 *v8;
        const struct nccl_net_v9 *v9;
        const struct nccl_net_v10 *v10;
        const struct nccl_net_v11 *v11;
        const struct nccl_net_v12 *v12;
    };
};

/*
 * Opens a library as NCCL does: as given, then a bare word x as libnccl-net-x.so. IR_INVALID if it
 * will not load, IR_MISUSE if it lacks the version.
 */
ir_status net_load(const char *library, int version, struct net *net, struct ir_cause *why);
void net_unload(struct net *net);

const char *net_name(const struct net *net);
bool net_can_fuse(const struct net *net);

/* Before v11 there is no context: init leaves it NULL, and finalize and set_attr do nothing. */
nccl_result net_init(const struct net *net, uint64_t comm_id, nccl_logger logger, void **context);
nccl_result net_finalize(const struct net *net, void *context);
nccl_result net_set_attr(const struct net *net, void *context, struct nccl_attr *attr);

nccl_result net_devices(const struct net *net, int *count);
/*
 * The plugin sees its own version's struct with every byte set to NET_DIRT, and what it leaves
 * there comes through. Fields that the version lacks get NCCL's defaults.
 */
#define NET_DIRT 0xa5
nccl_result net_properties(const struct net *net, int device, struct nccl_properties_v12 *out);
nccl_result net_fuse(const struct net *net, const int *members, int count, int *device);

nccl_result net_listen(const struct net *net, void *context, int device, void *handle,
                       void **listener);
/* `device_comm` may be NULL, as in NCCL's own probes. */
nccl_result net_connect(const struct net *net, void *context, int device, void *handle, void **comm,
                        void **device_comm);
nccl_result net_accept(const struct net *net, void *listener, void **comm, void **device_comm);

nccl_result net_register(const struct net *net, void *comm, void *data, size_t size, int kind,
                         void **memory);
/* The entry is optional, but a plugin that offers dmabufs must have it. */
nccl_result net_register_dmabuf(const struct net *net, void *comm, void *data, size_t size,
                                uint64_t offset, int dmabuf, void **memory);
nccl_result net_deregister(const struct net *net, void *comm, void *memory);

nccl_result net_isend(const struct net *net, void *comm, void *data, size_t size, int tag,
                      void *memory, void **request);
nccl_result net_irecv(const struct net *net, void *comm, int count, void **data, size_t *sizes,
                      int *tags, void **memories, void **request);
nccl_result net_iflush(const struct net *net, void *comm, int count, void **data, int *sizes,
                       void **memories, void **request);
nccl_result net_test(const struct net *net, void *request, int *done, int *sizes);

nccl_result net_close_send(const struct net *net, void *comm);
nccl_result net_close_recv(const struct net *net, void *comm);
nccl_result net_close_listen(const struct net *net, void *listener);

#endif
