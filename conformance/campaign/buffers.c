/* SPDX-License-Identifier: Apache-2.0 */
/*
 * User memory, and the oracles of promises 1 and 2. A buffer holds poison whenever it is not
 * posted, and no message has a poison byte, so a late read shows as surely as a late write.
 */
#include <stdlib.h>

#include "conformance/campaign/job.h"
#include "conformance/suite/harness/dice.h"

enum {
    POISON = 0xee,
    GUARD_BYTES = 24,
    PATTERNS = 1 << 16,
};

static struct {
    uint8_t *bytes;
    struct buffer *buffers;
    size_t count, stride;
} arena;

/* Every message is a stretch of this noise. It is kept from run to run. */
static struct {
    uint8_t *bytes;
    size_t length;
} noise;

static void make_noise(size_t length)
{
    struct dice dice = {0};

    if (length <= noise.length)
        return;
    free(noise.bytes);
    noise.length = 2 * length;
    noise.bytes = campaign_alloc(noise.length, 1);
    dice_fill(&dice, noise.bytes, noise.length);
    for (size_t i = 0; i < noise.length; i++)
        noise.bytes[i] &= 0x7f;
}

const uint8_t *message_bytes(uint64_t name)
{
    return noise.bytes + name % PATTERNS;
}

static void claim_room(struct end *end)
{
    const struct stream_plan *plan = end->stream->plan;

    end->pool = plan->shared ? &end->rank->shared_pools[end->side] : &end->own_pool;
    end->pool->count += plan->depth * plan->group;
    arena.count += plan->depth * plan->group;
    arena.stride = ir_max(arena.stride, plan->most + GUARD_BYTES);
}

static void stock(struct pool *pool, size_t *next)
{
    if (pool->spare)
        return;
    pool->first = *next;
    for (; *next < pool->first + pool->count; ++*next) {
        arena.buffers[*next] =
            (struct buffer){.bytes = arena.bytes + *next * arena.stride, .next = pool->spare};
        pool->spare = &arena.buffers[*next];
    }
}

void buffers_open(void)
{
    size_t ends = SIDES * job.scenario->stream_count, next = 0;

    arena.count = arena.stride = 0;
    for (size_t i = 0; i < ends; i++)
        claim_room(&job.streams[i / SIDES].ends[i % SIDES]);
    arena.buffers = campaign_alloc(arena.count, sizeof(*arena.buffers));
    arena.bytes = campaign_alloc(arena.count * arena.stride, 1);
    memset(arena.bytes, POISON, arena.count * arena.stride);
    for (size_t i = 0; i < ends; i++)
        stock(job.streams[i / SIDES].ends[i % SIDES].pool, &next);
    make_noise(PATTERNS + arena.stride);
}

void buffers_close(void)
{
    free(arena.buffers);
    free(arena.bytes);
}

nccl_result buffers_register(struct end *end)
{
    return proxy_register(&end->rank->proxy, end->comm, arena.buffers[end->pool->first].bytes,
                          end->pool->count * arena.stride, NCCL_PTR_HOST, &end->memory);
}

static bool is_poison(const uint8_t *bytes, size_t length)
{
    return bytes[0] == POISON && !memcmp(bytes, bytes + 1, length - 1);
}

static void expect_untouched(const struct buffer *buffer)
{
    if (!is_poison(buffer->bytes, arena.stride))
        job_fail(ORACLE_HANDS_OFF, "buffer %td was written while it was not posted",
                 buffer - arena.buffers);
}

struct buffer *buffer_take(const struct end *end)
{
    struct buffer *buffer = end->pool->spare;

    expect_untouched(buffer);
    end->pool->spare = buffer->next;
    buffer->posted_by = end;
    return buffer;
}

void buffer_give_back(const struct end *end, struct buffer *buffer)
{
    memset(buffer->bytes, POISON, arena.stride);
    buffer->posted_by = NULL;
    buffer->next = end->pool->spare;
    end->pool->spare = buffer;
}

void buffer_expect_message(const struct buffer *buffer, const uint8_t *message, size_t size)
{
    size_t at = 0;

    if (!is_poison(buffer->bytes + size, arena.stride - size))
        job_fail(ORACLE_INTACT, "%s has bytes beyond its message of %zu",
                 end_name(buffer->posted_by).text, size);
    if (!memcmp(buffer->bytes, message, size))
        return;
    while (buffer->bytes[at] == message[at])
        at++;
    job_fail(ORACLE_INTACT, "%s has %s at byte %zu of a message of %zu that is done",
             end_name(buffer->posted_by).text,
             buffer->bytes[at] == POISON ? "poison" : "a wrong value", at, size);
}

const struct end *buffers_expect_posted(const struct sim_event *placed)
{
    uintptr_t offset = (uintptr_t)placed->memory - (uintptr_t)arena.bytes;

    if (offset >= arena.count * arena.stride)
        return NULL;

    const struct end *end = arena.buffers[offset / arena.stride].posted_by;
    if (!end || other_end(end)->rank->number != placed->there.rank)
        job_fail(ORACLE_HANDS_OFF,
                 "a write from rank %u rail %u landed through rank %u rail %u in a buffer that %s",
                 placed->there.rank, placed->there.nic, placed->here.rank, placed->here.nic,
                 end ? "is posted for another peer" : "is not posted");
    return end;
}

void buffers_expect_untouched(void)
{
    for (size_t i = 0; i < arena.count; i++)
        if (!arena.buffers[i].posted_by)
            expect_untouched(&arena.buffers[i]);
}
