/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A ring of slots in each direction, as between an NCCL kernel and its proxy thread. The caller
 * plays the kernel. Whenever it has to wait, the channel plays the proxy: in each pass it posts at
 * most one request each way and tests only the oldest, and receives are posted as whole slots.
 */
#ifndef CONFORMANCE_BENCH_CHANNEL_H
#define CONFORMANCE_BENCH_CHANNEL_H

#include <stdint.h>

#include "conformance/bench/path.h"
#include "conformance/bench/watch.h"

/* Counts of messages: done <= posted <= wanted. */
struct flow {
    uint64_t wanted, posted, done;
    void *requests[IN_FLIGHT];
    size_t sizes[IN_FLIGHT];
};

struct channel {
    struct path *path;
    const struct buffers *buffers;
    struct watch watch;
    size_t slot_bytes;
    unsigned depth; /* a power of two: IN_FLIGHT, unless that many slots do not fit */
    struct flow flows[DIRECTIONS];
    uint64_t released; /* received messages whose slots are free again */
};

/* Enough for channels whose messages are at most this large. */
ir_status buffers_map(struct buffers *buffers, size_t largest, struct ir_cause *why);
void buffers_unmap(struct buffers *buffers);

/* Cuts the buffers into slots for messages of this size. Nothing may be in flight. */
void channel_shape(struct channel *channel, size_t size);

/* Waits for a free slot, which channel_send then sends. */
ir_status channel_claim(struct channel *channel, void **slot, struct ir_cause *why);
ir_status channel_send(struct channel *channel, size_t size, struct ir_cause *why);
/* Waits until every send is done. */
ir_status channel_drain(struct channel *channel, struct ir_cause *why);

/* Lets this many more receives be posted. */
void channel_expect(struct channel *channel, uint64_t messages);
/* Waits for the next message, which must have this size. It stays until channel_release. */
ir_status channel_receive(struct channel *channel, size_t size, void **slot, struct ir_cause *why);
void channel_release(struct channel *channel);

#endif
