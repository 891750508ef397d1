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
    uint8_t *bytes; /* a GPU's buffers leave their places here unused */
    struct buffer *buffers;
    size_t count, stride;
    uint8_t *poison, *scratch; /* of one stride each */
    struct ir_gpus *gpus;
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
    bool on_gpu = plan->on_gpu & IR_BIT(end->side);

    end->pool = plan->shared ? &end->rank->shared_pools[end->side][on_gpu] : &end->own_pool;
    end->pool->on_gpu = on_gpu;
    end->pool->count += plan->depth * plan->group;
    arena.count += plan->depth * plan->group;
    arena.stride = ir_max(arena.stride, plan->most + GUARD_BYTES);
}

/* A rank's pools are on two GPUs, which share its NICs. */
static void stock(const struct end *end, size_t *next)
{
    struct pool *pool = end->pool;
    uint8_t *bytes = arena.bytes + *next * arena.stride;

    if (pool->spare)
        return;
    if (pool->on_gpu) {
        sim_enter(end->rank->number);
        bytes = sim_gpu_allocate((int)(end->stream->plan->salt % 2), pool->count * arena.stride);
    }
    for (pool->first = *next; *next < pool->first + pool->count; ++*next, bytes += arena.stride) {
        arena.buffers[*next] = (struct buffer){.bytes = bytes, .next = pool->spare};
        pool->spare = &arena.buffers[*next];
        buffer_write(pool->spare, arena.poison, arena.stride);
    }
}

static uint8_t *pool_bytes(const struct pool *pool)
{
    return arena.buffers[pool->first].bytes;
}

void buffers_open(void)
{
    size_t ends = SIDES * job.scenario->stream_count, next = 0;

    arena.count = arena.stride = 0;
    for (size_t i = 0; i < ends; i++)
        claim_room(&job.streams[i / SIDES].ends[i % SIDES]);
    arena.buffers = campaign_alloc(arena.count, sizeof(*arena.buffers));
    arena.bytes = campaign_alloc(arena.count * arena.stride, 1);
    arena.poison = memset(campaign_alloc(arena.stride, 1), POISON, arena.stride);
    arena.scratch = campaign_alloc(arena.stride, 1);
    sim_open_gpus(&arena.gpus, &(struct ir_cause){""});
    for (size_t i = 0; i < ends; i++)
        stock(&job.streams[i / SIDES].ends[i % SIDES], &next);
    make_noise(PATTERNS + arena.stride);
}

void buffers_close(void)
{
    for (size_t i = 0; i < SIDES * job.scenario->stream_count; i++) {
        struct pool *pool = job.streams[i / SIDES].ends[i % SIDES].pool;
        if (pool->on_gpu)
            sim_gpu_free(pool_bytes(pool));
        pool->on_gpu = false;
    }
    arena.gpus->ops->close(arena.gpus);
    free(arena.poison);
    free(arena.scratch);
    free(arena.buffers);
    free(arena.bytes);
}

nccl_result buffers_register(struct end *end)
{
    struct proxy *proxy = &end->rank->proxy;
    uint8_t *bytes = pool_bytes(end->pool);
    size_t length = end->pool->count * arena.stride;

    if (end->pool->on_gpu)
        return proxy_register_gpu(proxy, arena.gpus, end->comm, bytes, length, &end->memory);
    return proxy_register(proxy, end->comm, bytes, length, NCCL_PTR_HOST, &end->memory);
}

void buffer_write(struct buffer *buffer, const uint8_t *message, size_t size)
{
    sim_gpu_copy(buffer->bytes, message, size);
}

static bool is_poison(const uint8_t *bytes, size_t length)
{
    return bytes[0] == POISON && !memcmp(bytes, bytes + 1, length - 1);
}

static void expect_untouched(const struct buffer *buffer)
{
    if (!is_poison(sim_gpu_landed(buffer->bytes), arena.stride))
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
    buffer_write(buffer, arena.poison, arena.stride);
    buffer->posted_by = NULL;
    buffer->next = end->pool->spare;
    end->pool->spare = buffer;
}

void buffer_expect_message(const struct buffer *buffer, const uint8_t *message, size_t size)
{
    const uint8_t *visible = arena.scratch;
    size_t at = 0;

    sim_gpu_copy(arena.scratch, buffer->bytes, size);
    if (!is_poison(sim_gpu_landed(buffer->bytes + size), arena.stride - size))
        job_fail(ORACLE_INTACT, "%s has bytes beyond its message of %zu",
                 end_name(buffer->posted_by).text, size);
    if (!memcmp(visible, message, size))
        return;
    while (visible[at] == message[at])
        at++;
    job_fail(ORACLE_INTACT, "%s has %s at byte %zu of a message of %zu that is done",
             end_name(buffer->posted_by).text, visible[at] == POISON ? "poison" : "a wrong value",
             at, size);
}

static const struct buffer *buffer_at(const struct job_rank *rank, const void *address)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)arena.bytes;

    if (offset < arena.count * arena.stride)
        return &arena.buffers[offset / arena.stride];
    for (const struct end *end = rank->ends; end; end = end->next) {
        offset = (uintptr_t)address - (uintptr_t)pool_bytes(end->pool);
        if (offset < end->pool->count * arena.stride)
            return &arena.buffers[end->pool->first + offset / arena.stride];
    }
    return NULL;
}

/* A rank itself writes the small messages that come from a host and meet a GPU's buffer. */
static bool may_write(unsigned rank, const struct end *end)
{
    return rank == other_end(end)->rank->number ||
           (rank == end->rank->number && end->stream->plan->on_gpu == IR_BIT(RECEIVER));
}

const struct end *buffers_expect_posted(const struct sim_event *placed)
{
    const struct buffer *buffer = buffer_at(&job.ranks[placed->here.rank], placed->memory);

    if (!buffer)
        return NULL;

    const struct end *end = buffer->posted_by;
    if (!end || !may_write(placed->there.rank, end))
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
