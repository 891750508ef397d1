/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/fifo.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "conformance/bench/common.h"

/* Past this, fewer than IN_FLIGHT messages share a buffer. */
#define ROOMY_BUFFER_BYTES ((size_t)512 << 20)

static size_t slot_bytes_for(size_t size)
{
    return MAX(size, (size_t)SLOT_BYTES);
}

static ir_status map(struct buffers *buffers, size_t bytes, int flags, struct ir_cause *why)
{
    char *base = mmap(NULL, DIRECTIONS * bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    if (base == MAP_FAILED)
        return ir_fail(why, IR_EXHAUSTED, "cannot map two buffers of %zu bytes: %m", bytes);
    *buffers = (struct buffers){.base = {base, base + bytes}, .bytes = bytes};
    return IR_OK;
}

ir_status buffers_map(struct buffers *buffers, size_t largest, struct ir_cause *why)
{
    size_t slot = slot_bytes_for(largest);
    size_t bytes = roundup(MAX(slot, MIN(slot * IN_FLIGHT, ROOMY_BUFFER_BYTES)), SLOT_BYTES);

    return map(buffers, bytes, 0, why);
}

ir_status buffers_map_resident(struct buffers *buffers, size_t bytes, struct ir_cause *why)
{
    return map(buffers, bytes, MAP_POPULATE, why);
}

void buffers_unmap(struct buffers *buffers)
{
    munmap(buffers->base[0], DIRECTIONS * buffers->bytes);
}

void fifo_shape(struct fifo *fifo, size_t size)
{
    fifo->slot_bytes = slot_bytes_for(size);
    fifo->depth = IN_FLIGHT;
    while (fifo->depth * fifo->slot_bytes > fifo->buffers->bytes)
        fifo->depth /= 2;
}

static unsigned place_of(const struct fifo *fifo, uint64_t message)
{
    return message & (fifo->depth - 1);
}

static void *slot_of(const struct fifo *fifo, enum direction direction, uint64_t message)
{
    return fifo->buffers->base[direction] + place_of(fifo, message) * fifo->slot_bytes;
}

static bool may_post(const struct fifo *fifo, enum direction direction)
{
    const struct queue *queue = &fifo->queues[direction];

    return queue->posted < queue->wanted &&
           (direction == SENDING || queue->posted - fifo->released < fifo->depth);
}

static ir_status post_next(struct fifo *fifo, enum direction direction, struct ir_cause *why)
{
    struct queue *queue = &fifo->queues[direction];
    unsigned place = place_of(fifo, queue->posted);
    size_t size = direction == SENDING ? queue->sizes[place] : fifo->slot_bytes;

    queue->requests[place] = NULL;
    TRY(fifo->path->post(fifo->path, direction, slot_of(fifo, direction, queue->posted), size,
                         &queue->requests[place], why));
    queue->posted += queue->requests[place] != NULL;
    return IR_OK;
}

static ir_status test_oldest(struct fifo *fifo, struct queue *queue, struct ir_cause *why)
{
    unsigned place = place_of(fifo, queue->done);
    bool done;

    TRY(fifo->path->test(fifo->path, queue->requests[place], &done, &queue->sizes[place], why));
    if (done) {
        queue->done++;
        watch_reset(&fifo->watch);
    }
    return IR_OK;
}

static ir_status advance(struct fifo *fifo, enum direction direction, struct ir_cause *why)
{
    struct queue *queue = &fifo->queues[direction];

    if (may_post(fifo, direction))
        TRY(post_next(fifo, direction, why));
    return queue->done < queue->posted ? test_oldest(fifo, queue, why) : IR_OK;
}

static ir_status await_done(struct fifo *fifo, enum direction direction, uint64_t messages,
                            struct ir_cause *why)
{
    const struct queue *queue = &fifo->queues[direction];

    while (queue->done < messages) {
        uint64_t before = queue->done;

        TRY(advance(fifo, SENDING, why));
        TRY(advance(fifo, RECEIVING, why));
        if (queue->done == before)
            TRY(watch_idle(&fifo->watch, why));
    }
    return IR_OK;
}

ir_status fifo_claim(struct fifo *fifo, void **slot, struct ir_cause *why)
{
    uint64_t next = fifo->queues[SENDING].wanted;

    *slot = slot_of(fifo, SENDING, next);
    if (next < fifo->depth)
        return IR_OK;
    return await_done(fifo, SENDING, next - fifo->depth + 1, why);
}

ir_status fifo_send(struct fifo *fifo, size_t size, struct ir_cause *why)
{
    struct queue *queue = &fifo->queues[SENDING];

    queue->sizes[place_of(fifo, queue->wanted++)] = size;
    return advance(fifo, SENDING, why);
}

ir_status fifo_drain(struct fifo *fifo, struct ir_cause *why)
{
    return await_done(fifo, SENDING, fifo->queues[SENDING].wanted, why);
}

void fifo_expect(struct fifo *fifo, uint64_t messages)
{
    fifo->queues[RECEIVING].wanted += messages;
}

ir_status fifo_receive(struct fifo *fifo, size_t size, void **slot, struct ir_cause *why)
{
    TRY(await_done(fifo, RECEIVING, fifo->released + 1, why));

    size_t reported = fifo->queues[RECEIVING].sizes[place_of(fifo, fifo->released)];
    if (reported != size)
        return ir_fail(why, IR_FABRIC, "a message of %zu bytes was reported as %zd", size,
                       (ssize_t)reported);
    *slot = slot_of(fifo, RECEIVING, fifo->released);
    return IR_OK;
}

void fifo_release(struct fifo *fifo)
{
    fifo->released++;
}
