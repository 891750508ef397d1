/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A ring of slots in each direction, as between an NCCL kernel and its proxy thread. The caller
 * plays the kernel. Whenever it has to wait, the FIFO plays the proxy: in each pass it posts at
 * most one request each way and tests only the oldest, and receives are posted as whole slots.
 */
#ifndef CONFORMANCE_BENCH_FIFO_H
#define CONFORMANCE_BENCH_FIFO_H

#include <stdint.h>

#include "conformance/bench/path.h"
#include "conformance/bench/watch.h"

/* Counts of messages: done <= posted <= wanted. */
struct queue {
    uint64_t wanted, posted, done;
    void *requests[IN_FLIGHT];
    size_t sizes[IN_FLIGHT];
};

struct fifo {
    struct path *path;
    const struct buffers *buffers;
    struct watch watch;
    size_t slot_bytes;
    unsigned depth; /* a power of two: IN_FLIGHT, unless that many slots do not fit */
    struct queue queues[DIRECTIONS];
    uint64_t released; /* received messages whose slots are free again */
};

/* Enough for FIFOs whose messages are at most this large. */
ir_status buffers_map(struct buffers *buffers, size_t largest, struct ir_cause *why);
/* Of just this size each, and already resident. */
ir_status buffers_map_resident(struct buffers *buffers, size_t bytes, struct ir_cause *why);
void buffers_unmap(struct buffers *buffers);

/* Cuts the buffers into slots for messages of this size. Nothing may be in flight. */
void fifo_shape(struct fifo *fifo, size_t size);

/* Waits for a free slot, which fifo_send then sends. */
ir_status fifo_claim(struct fifo *fifo, void **slot, struct ir_cause *why);
ir_status fifo_send(struct fifo *fifo, size_t size, struct ir_cause *why);
/* Waits until every send is done. */
ir_status fifo_drain(struct fifo *fifo, struct ir_cause *why);

/* Lets this many more receives be posted. */
void fifo_expect(struct fifo *fifo, uint64_t messages);
/* Waits for the next message, which must have this size. It stays until fifo_release. */
ir_status fifo_receive(struct fifo *fifo, size_t size, void **slot, struct ir_cause *why);
void fifo_release(struct fifo *fifo);

#endif
