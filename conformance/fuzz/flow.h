/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A connection of the pair, with both its ends. It carries small, striped, grouped and LL messages.
 * Each buffer is registered by itself, between guard bytes, and is freed once it is deregistered.
 */
#ifndef CONFORMANCE_FUZZ_FLOW_H
#define CONFORMANCE_FUZZ_FLOW_H

#include "conformance/fuzz/pair.h"

enum {
    FLOW_BUFFERS = 8
};

struct flow_end {
    unsigned rank;
    bool sending;
    bool on_gpu; /* of a receiver */
    bool closed, failed;
    void *comm;
    struct flow_buffer {
        uint8_t *bytes;
        void *memory, *request;
    } buffers[FLOW_BUFFERS];
    unsigned posted, finished; /* messages */
};

struct flow {
    unsigned messages;
    uint8_t handle[NCCL_HANDLE_BYTES];
    void *listener;
    struct flow_end sender, receiver;
};

/* Listens. The handle and `on_gpu` may be changed until the first flow_advance. */
void flow_open(struct flow *flow, unsigned from, unsigned to, unsigned messages);
/* Makes the calls that are due, and closes an end that is done or fails. False if nothing came. */
bool flow_advance(struct flow *flow);
/* With requests open, these are NCCL's abort. */
void flow_close_end(struct flow_end *end);
void flow_close(struct flow *flow);

static inline bool flow_is_over(const struct flow *flow)
{
    return flow->sender.closed && (flow->receiver.closed || !flow->receiver.comm);
}

#endif
