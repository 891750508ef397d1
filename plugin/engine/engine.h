/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The engine, as the NCCL adapters see it. It has no globals, and reaches time, randomness and
 * threads only through the seam. Any thread may make any call, and none waits for a peer.
 */
#ifndef IR_ENGINE_ENGINE_H
#define IR_ENGINE_ENGINE_H

#include "plugin/base/log.h"
#include "plugin/engine/policy.h"
#include "plugin/fabric/fabric.h"

enum {
    IR_HANDLE_BYTES = 128
};

struct ir_engine;
struct ir_device;
struct ir_listener;
struct ir_comm;
struct ir_memory;
struct ir_request;

/* Who this process is, in its peers' messages. */
struct ir_identity {
    char host[44];
    uint32_t pid;
};

/* One buffer of a send or a receive. `memory` may be anything if the size is 0. */
struct ir_span {
    void *data;
    size_t size;
    struct ir_memory *memory;
    uint32_t tag;
    bool polled; /* of a receive: the GPU reads each line as it lands, as LL and LL128 do */
};

/* The NICs of a device. */
struct ir_rails {
    const size_t *nics; /* in the fabric's list */
    unsigned count;
    unsigned standbys; /* a set of those that carry data only when the others cannot */
};

/* The fabric, the GPUs' runtime, which may be NULL, and the log must outlive the engine. */
ir_status ir_engine_open(struct ir_fabric *fabric, struct ir_gpus *gpus,
                         const struct ir_policy *policy, const struct ir_identity *identity,
                         const struct ir_log *log, struct ir_engine **engine, struct ir_cause *why);
/* Stops the keeper, then waits a short time for peers to confirm what was reported as done. */
void ir_engine_quiesce(struct ir_engine *engine);
/* Closes all that is open, quiesces, and frees the engine with its devices. */
void ir_engine_close(struct ir_engine *engine);
/* Closes every listener and comm that `owner` made. */
void ir_engine_reclaim(struct ir_engine *engine, const void *owner);
size_t ir_engine_max_message(const struct ir_engine *engine);

/* Calls of this one must not overlap. */
ir_status ir_device_open(struct ir_engine *engine, int number, struct ir_rails rails,
                         struct ir_device **device, struct ir_cause *why);

ir_status ir_listen(struct ir_device *device, const void *owner, void *handle,
                    struct ir_listener **listener, struct ir_cause *why);
/* Both give IR_AGAIN until the comm is ready. A failed connect leaves nothing behind. */
ir_status ir_connect(struct ir_device *device, const void *owner, void *handle,
                     struct ir_comm **comm, struct ir_cause *why);
ir_status ir_accept(struct ir_listener *listener, struct ir_comm **comm, struct ir_cause *why);
void ir_close_listener(struct ir_listener *listener);
/* Also ends its requests and deregisters its memory. */
void ir_close_comm(struct ir_comm *comm);

/* The caller keeps the extent's dmabuf, and may close it at once. */
ir_status ir_register(struct ir_comm *comm, const struct ir_extent *extent,
                      struct ir_memory **memory, struct ir_cause *why);
/* If a request still needs the memory, this aborts the comm. */
void ir_deregister(struct ir_memory *memory);

/* Both give IR_AGAIN when the comm has its limit of open requests. */
ir_status ir_send(struct ir_comm *comm, const struct ir_span *span, struct ir_request **request,
                  struct ir_cause *why);
ir_status ir_receive(struct ir_comm *comm, const struct ir_span *spans, unsigned count,
                     struct ir_request **request, struct ir_cause *why);
/* Makes finished receives visible to their GPU. It gives no request if they are already. */
ir_status ir_flush_receives(struct ir_comm *comm, const struct ir_span *spans, unsigned count,
                            struct ir_request **request, struct ir_cause *why);
/* IR_AGAIN until done. Then it stores each buffer's size, if asked to, and frees the request. */
ir_status ir_test(struct ir_request *request, int *sizes, struct ir_cause *why);

#endif
