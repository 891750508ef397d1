/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/channel.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "conformance/bench/common.h"

/* Past this, fewer than IN_FLIGHT messages share a buffer. */
#define ROOMY_BUFFER_BYTES ((size_t)512 << 20)

static size_t slot_bytes_for(size_t size)
{
    return MAX(size, (size_t)SLOT_BYTES);
}

ir_status buffers_map(struct buffers *buffers, size_t largest, struct ir_cause *why)
{
    size_t slot = slot_bytes_for(largest);
    size_t bytes = roundup(MAX(slot, MIN(slot * IN_FLIGHT, ROOMY_BUFFER_BYTES)), SLOT_BYTES);

    char *base =
        mmap(NULL, DIRECTIONS * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return ir_fail(why, IR_EXHAUSTED, "cannot map two buffers of %zu bytes: %m", bytes);
    *buffers = (struct buffers){.base = {base, base + bytes}, .bytes = bytes};
    return IR_OK;
}

void buffers_unmap(struct buffers *buffers)
{
    munmap(buffers->base[0], DIRECTIONS * buffers->bytes);
}

void channel_shape(struct channel *channel, size_t size)
{
    channel->slot_bytes = slot_bytes_for(size);
    channel->depth = IN_FLIGHT;
    while (channel->depth * channel->slot_bytes > channel->buffers->bytes)
        channel->depth /= 2;
}

static unsigned place_of(const struct channel *channel, uint64_t message)
{
    return message & (channel->depth - 1);
}

static void *slot_of(const struct channel *channel, enum direction direction, uint64_t message)
{
    return channel->buffers->base[direction] + place_of(channel, message) * channel->slot_bytes;
}

static bool may_post(const struct channel *channel, enum direction direction)
{
    const struct flow *flow = &channel->flows[direction];

    return flow->posted < flow->wanted &&
           (direction == SENDING || flow->posted - channel->released < channel->depth);
}

static ir_status post_next(struct channel *channel, enum direction direction, struct ir_cause *why)
{
    struct flow *flow = &channel->flows[direction];
    unsigned place = place_of(channel, flow->posted);
    size_t size = direction == SENDING ? flow->sizes[place] : channel->slot_bytes;

    flow->requests[place] = NULL;
    TRY(channel->path->post(channel->path, direction, slot_of(channel, direction, flow->posted),
                            size, &flow->requests[place], why));
    flow->posted += flow->requests[place] != NULL;
    return IR_OK;
}

static ir_status test_oldest(struct channel *channel, struct flow *flow, struct ir_cause *why)
{
    unsigned place = place_of(channel, flow->done);
    bool done;

    TRY(channel->path->test(channel->path, flow->requests[place], &done, &flow->sizes[place], why));
    if (done) {
        flow->done++;
        watch_reset(&channel->watch);
    }
    return IR_OK;
}

static ir_status advance(struct channel *channel, enum direction direction, struct ir_cause *why)
{
    struct flow *flow = &channel->flows[direction];

    if (may_post(channel, direction))
        TRY(post_next(channel, direction, why));
    return flow->done < flow->posted ? test_oldest(channel, flow, why) : IR_OK;
}

static ir_status await_done(struct channel *channel, enum direction direction, uint64_t messages,
                            struct ir_cause *why)
{
    const struct flow *flow = &channel->flows[direction];

    while (flow->done < messages) {
        uint64_t before = flow->done;

        TRY(advance(channel, SENDING, why));
        TRY(advance(channel, RECEIVING, why));
        if (flow->done == before)
            TRY(watch_idle(&channel->watch, why));
    }
    return IR_OK;
}

ir_status channel_claim(struct channel *channel, void **slot, struct ir_cause *why)
{
    uint64_t next = channel->flows[SENDING].wanted;

    *slot = slot_of(channel, SENDING, next);
    if (next < channel->depth)
        return IR_OK;
    return await_done(channel, SENDING, next - channel->depth + 1, why);
}

ir_status channel_send(struct channel *channel, size_t size, struct ir_cause *why)
{
    struct flow *flow = &channel->flows[SENDING];

    flow->sizes[place_of(channel, flow->wanted++)] = size;
    return advance(channel, SENDING, why);
}

ir_status channel_drain(struct channel *channel, struct ir_cause *why)
{
    return await_done(channel, SENDING, channel->flows[SENDING].wanted, why);
}

void channel_expect(struct channel *channel, uint64_t messages)
{
    channel->flows[RECEIVING].wanted += messages;
}

ir_status channel_receive(struct channel *channel, size_t size, void **slot, struct ir_cause *why)
{
    TRY(await_done(channel, RECEIVING, channel->released + 1, why));

    size_t reported = channel->flows[RECEIVING].sizes[place_of(channel, channel->released)];
    if (reported != size)
        return ir_fail(why, IR_FABRIC, "a message of %zu bytes was reported as %zd", size,
                       (ssize_t)reported);
    *slot = slot_of(channel, RECEIVING, channel->released);
    return IR_OK;
}

void channel_release(struct channel *channel)
{
    channel->released++;
}
