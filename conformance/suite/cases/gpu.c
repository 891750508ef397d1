/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/cases/gpu.h"

void start_lacking(unsigned gpu_features)
{
    rank_unload();
    rank_barrier();
    sim_profile()->gpu_lacks = gpu_features;
    start_afresh();
    rank_barrier();
}

void mend_nics(void)
{
    rank_barrier();
    at_event(0, NULL);
    for (unsigned rail = 0; rail < stage.test->rails; rail++)
        sim_cut_nic(rank_id(), rail, false);
    await(!sim_has_late_writes(), "late writes");
    rank_barrier();
}

void single_register(struct single *single, struct arena arena)
{
    single->arena = arena;
    single->memory = channel_register(single->channel, arena.base, arena.length);
}

struct single single_open(size_t length)
{
    struct single single = {.channel = channel_open(SENDER, RECEIVER)};

    single_register(&single, arena_map(length, channel_poison(single.channel)));
    return single;
}

void *single_post(struct single *single)
{
    single->identity = single->channel->identity++;
    if (single->channel->sends)
        message_write(single->arena.base, single->arena.length, single->identity);
    return channel_post(single->channel, single->arena.base, single->arena.length, single->memory);
}

void single_move(struct single *single)
{
    expect_success("test", request_finish(single_post(single), 0, NULL));
}

void *single_begin_flush(struct single *single)
{
    return channel_begin_flush(single->channel, single->arena.base, single->arena.length,
                               single->memory);
}

void single_expect_message(const struct single *single)
{
    expect_message(single->arena.base, single->arena.length, single->identity, "a flushed message");
}

void single_close(struct single *single)
{
    channel_deregister(single->channel, single->memory);
    memory_fill(single->arena.base, single->arena.poison, single->arena.length);
    arena_release(single->arena);
    channel_close(single->channel);
}

/* The refusal of a registration is where a plugin says why it takes no GPU memory. */
static void takes_gpu_memory(void)
{
    struct arena arena = arena_map(KIB, SEND_POISON);
    struct channel *ends[2];

    connect_to_self(ends);
    channel_deregister(ends[0], channel_register(ends[0], arena.base, arena.length));
    expect(rank_properties(0).ptr_support & (NCCL_PTR_CUDA | NCCL_PTR_DMABUF),
           "ptrSupport lacks GPU memory");
    arena_release(arena);
    channel_close(ends[0]);
    channel_close(ends[1]);
}

const struct test_case gpu_is_usable = CASE(takes_gpu_memory, 1, GPU | ANY_PLUGIN);
