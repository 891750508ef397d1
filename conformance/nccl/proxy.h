/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A stand-in for NCCL's proxy. It makes each call as NCCL would, with outputs as dirty as NCCL
 * leaves them, and reports a breach whenever the plugin returns something that NCCL would misread.
 * An ordinary error is no breach: it is passed on.
 */
#ifndef CONFORMANCE_NCCL_PROXY_H
#define CONFORMANCE_NCCL_PROXY_H

#include <stdatomic.h>

#include "conformance/nccl/net.h"
#include "plugin/base/gpu.h"

enum {
    PROXY_STEPS = 8, /* requests that NCCL keeps in flight on a connection */
    PROXY_QUEUE_MAX = NCCL_MAX_REQUESTS * NET_MAX_GROUP,
};

struct proxy {
    struct net net;
    void *context;
    int device;
    bool probing; /* passes no device handle to connect and accept, as NCCL's own probes do */
    void (*breach)(const char *call, const char *what); /* does not return */
    _Atomic(const char *) calling; /* names the culprit after a crash or a hang; or NULL */
    atomic_uint calls;             /* tells one long call from many short ones */
};

/* A receive's buffers. */
struct proxy_group {
    int count;
    bool optional; /* carries the mark of an LL or LL128 receive */
    void *data[2 * NET_MAX_GROUP];
    size_t rooms[2 * NET_MAX_GROUP];
    int tags[2 * NET_MAX_GROUP];
    void *memories[2 * NET_MAX_GROUP];
};

/* A connection's open requests. NCCL only ever tests the oldest. */
struct proxy_queue {
    void *requests[PROXY_QUEUE_MAX];
    uint64_t posted, finished;
};

/* Makes a new context the current one. */
nccl_result proxy_init(struct proxy *proxy, uint64_t comm_id, nccl_logger logger);
nccl_result proxy_finalize(struct proxy *proxy, void *context);
nccl_result proxy_devices(struct proxy *proxy, int *count);
nccl_result proxy_properties(struct proxy *proxy, int device, struct nccl_properties_v12 *out);
nccl_result proxy_fuse(struct proxy *proxy, const int *members, int count, int *device);

nccl_result proxy_listen(struct proxy *proxy, void *handle, void **listener);
nccl_result proxy_connect(struct proxy *proxy, void *handle, void **comm);
/* As soon as it has a comm, closes the listener and clears it. */
nccl_result proxy_accept(struct proxy *proxy, void **listener, void **comm);

nccl_result proxy_register(struct proxy *proxy, void *comm, void *data, size_t size, int kind,
                           void **memory);
nccl_result proxy_register_dmabuf(struct proxy *proxy, void *comm, const struct ir_extent *extent,
                                  void **memory);
/* With a dmabuf, which it closes at once, if both the plugin and the GPU offer that. */
nccl_result proxy_register_gpu(struct proxy *proxy, struct ir_gpus *gpus, void *comm, void *data,
                               size_t size, void **memory);

/* A NULL request means "try later". */
nccl_result proxy_isend(struct proxy *proxy, void *comm, void *data, size_t size, int tag,
                        void *memory, void **request);
nccl_result proxy_irecv(struct proxy *proxy, void *comm, const struct proxy_group *group,
                        void **request);
/* A NULL request means "already flushed". */
nccl_result proxy_iflush(struct proxy *proxy, void *comm, const struct proxy_group *group,
                         void **request);
/* Once done, stores `count` sizes. With a count of 0 the plugin is given no place for any. */
nccl_result proxy_test(struct proxy *proxy, void *request, int count, bool *done, int *sizes);

void proxy_enqueue(struct proxy_queue *queue, void *request);
nccl_result proxy_test_oldest(struct proxy *proxy, struct proxy_queue *queue, int count, bool *done,
                              int *sizes);

/* An error from one of these makes NCCL abandon all its other connections, so it is a breach. */
void proxy_deregister(struct proxy *proxy, void *comm, void *memory);
void proxy_close_send(struct proxy *proxy, void *comm);
void proxy_close_recv(struct proxy *proxy, void *comm);
void proxy_close_listen(struct proxy *proxy, void *listener);

#endif
