/* SPDX-License-Identifier: Apache-2.0 */
/* Registration: ranges that overlap, are shared, are mapped anew or cannot be pinned. */
#include <string.h>

#include "conformance/suite/cases/cases.h"
#include "conformance/suite/harness/usage.h"

#define LARGE (48 * KIB)
#define ITS_OWN_KIND 0

static void use_neighbours_after_releasing_the_first(size_t page, size_t size)
{
    const size_t offsets[] = {8, 8 + size / 2, 2000, page - size / 2};
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(3 * page + 2 * size, channel_poison(channel));
    uint8_t *base = arena.base + (page - (uintptr_t)arena.base % page);
    void *memories[IR_COUNT(offsets)];

    for (size_t i = 0; i < IR_COUNT(offsets); i++)
        memories[i] = channel_register(channel, base + offsets[i], size);
    for (size_t first = 0; first < IR_COUNT(offsets); first++) {
        for (size_t i = first; i < IR_COUNT(offsets); i++)
            channel_move(channel, base + offsets[i], size, memories[i]);
        channel_deregister(channel, memories[first]);
    }
    arena_release(arena);
    channel_close(channel);
}

static void registrations_may_share_pages(void)
{
    use_neighbours_after_releasing_the_first(4 * KIB, 100);
    use_neighbours_after_releasing_the_first(64 * KIB, LARGE);
}

/* With nothing copied, even 100 bytes meet the simulator's exact check of keys. */
static void small_registrations_cover_their_bytes_on_any_page_size(void)
{
    sim_policy(rank_id())->small_bytes = 0;
    for (size_t page = 4 * KIB; page <= 64 * KIB; page *= 16) {
        rank_unload();
        rank_barrier();
        sim_profile()->page_bytes = page;
        rank_start();
        use_neighbours_after_releasing_the_first(page, 100);
        rank_barrier();
    }
}

/* NCCL registers its pool for point-to-point traffic again for every peer. */
static void pool_stays_registered_for_the_comms_that_remain(void)
{
    struct arena arena = arena_map(4 * LARGE, rank_id() == SENDER ? SEND_POISON : RECEIVE_POISON);
    struct channel *channels[3];
    void *memories[IR_COUNT(channels)];

    for (size_t i = 0; i < IR_COUNT(channels); i++) {
        channels[i] = channel_open(SENDER, RECEIVER);
        memories[i] = channel_register(channels[i], arena.base, arena.length);
    }
    for (size_t first = 0; first < IR_COUNT(channels); first++) {
        for (size_t i = first; i < IR_COUNT(channels); i++)
            channel_move(channels[i], arena.base + i * LARGE + 1, LARGE, memories[i]);
        channel_deregister(channels[first], memories[first]);
        channel_close(channels[first]);
    }
    arena_release(arena);
}

static void memory_mapped_anew_is_registered_anew(void)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(2 * LARGE, channel_poison(channel));

    for (size_t round = 0; round < 4; round++) {
        void *memory = channel_register(channel, arena.base, arena.length - round / 2 * KIB);
        channel_move(channel, arena.base + round, LARGE, memory);
        channel_deregister(channel, memory);
        expect_poison(arena.base, arena.length, arena.poison, "the bytes round a buffer");
        memset(pages_map(arena.base, arena.length), arena.poison, arena.length);
    }
    arena_release(arena);
    channel_close(channel);
}

static void deregistering_idle_memory_leaves_transfers_alone(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &(struct plan){SIZES(LARGE), .receives = 40});
    struct arena spare = arena_map(LARGE, channel_poison(flow->channel));

    for (unsigned done = 1; done <= flow->plan.receives; done++) {
        void *memory = channel_register(flow->channel, spare.base, spare.length);
        flow_reach(flow, done);
        channel_deregister(flow->channel, memory);
    }
    arena_release(spare);
    flow_close(flow);
}

static nccl_result try_register(struct channel *channel, struct arena arena, int kind)
{
    void *memory;
    nccl_result result =
        kind == ITS_OWN_KIND
            ? channel_try_register(channel, arena.base, arena.length, &memory)
            : proxy_register(rank_proxy(), channel->comm, arena.base, arena.length, kind, &memory);

    if (result == NCCL_SUCCESS)
        channel_deregister(channel, memory);
    return result;
}

static void expect_nothing_more_pinned(struct sim_census before)
{
    struct sim_census after = sim_census(rank_id());

    expect(after.regions == before.regions && after.pinned_bytes == before.pinned_bytes,
           "a failed registration left %zu regions behind", after.regions - before.regions);
}

/* The second limit lets two of the four rails pin the range. */
static void pinning_limit_is_an_error_that_undoes_earlier_rails(void)
{
    const size_t limits[] = {64 * KIB, 8 * MIB};
    struct channel *ends[2];

    for (size_t i = 0; i < IR_COUNT(limits); i++) {
        rank_unload();
        sim_profile()->pin_limit = 0;
        sim_profile()->page_bytes = 4 * KIB;
        rank_start();
        connect_to_self(ends);
        carry_on_all(ends, 2, &(struct plan){SIZES(MIB)});
        sim_profile()->pin_limit = sim_census(rank_id()).pinned_bytes + limits[i];
        for (size_t end = 0; end < 2; end++) {
            struct arena arena = arena_map(3 * MIB, channel_poison(ends[end]));
            struct sim_census before = sim_census(rank_id());
            expect_refusal("regMr", try_register(ends[end], arena, ITS_OWN_KIND), NCCL_SYSTEM_ERROR,
                           "3145728", "limit");
            expect_nothing_more_pinned(before);
            arena_release(arena);
        }
        carry_on_all_and_close(ends, 2, &(struct plan){SIZES(7 * KIB)});
    }
}

static void limit_on_any_rail_or_refusal_on_all_undoes_the_registration(void)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(LARGE, channel_poison(channel));
    uint32_t ways = stage.target.machine && stage.target.gpu ? 2 : 1; /* dmabuf, then peer memory */

    warm_up(channel);
    struct sim_census before = sim_census(rank_id());
    for (uint32_t rail = 0; rail <= stage.test->rails; rail++) {
        if (rail < stage.test->rails)
            sim_fail(rank_id(), SIM_REGISTER, rail, ways, IR_EXHAUSTED);
        else
            sim_fail(rank_id(), SIM_REGISTER, 0, rail * ways, IR_FABRIC);
        expect_refusal("regMr", try_register(channel, arena, ITS_OWN_KIND), NCCL_SYSTEM_ERROR,
                       ANY_WORDS);
        expect_nothing_more_pinned(before);
    }
    arena_release(arena);
    carry_on_all_and_close(&channel, 1, &sampler);
}

static void thousands_of_registrations_leak_nothing(void)
{
    struct channel *ends[2];
    struct arena arena = arena_map(LARGE, SEND_POISON);

    /* The ports for data are opened on first use, and then stay. */
    connect_to_self(ends);
    carry_on_all(ends, 2, &sampler);
    struct usage before = usage_now();
    for (size_t i = 0; i < 2500; i++) {
        struct arena part = {.base = arena.base + i, .length = LARGE - i};
        expect_success("regMr", try_register(ends[i % 2], part, ITS_OWN_KIND));
        expect_refusal("regMr of GPU memory", try_register(ends[i % 2], part, NCCL_PTR_CUDA),
                       NCCL_INVALID_ARGUMENT, ANY_WORDS);
    }
    expect_flat_usage(before);
    arena_release(arena);
    carry_on_all_and_close(ends, 2, &sampler);
}

static const struct test_case cases[] = {
    CASE(registrations_may_share_pages, 2, ANY_PLUGIN),
    CASE(small_registrations_cover_their_bytes_on_any_page_size, 2, SIMULATED | UNSTARTED),
    CASE(pool_stays_registered_for_the_comms_that_remain, 2, ANY_PLUGIN),
    CASE(memory_mapped_anew_is_registered_anew, 2, ANY_PLUGIN | HOST),
    CASE(deregistering_idle_memory_leaves_transfers_alone, 2, ANY_PLUGIN),
    CASE(pinning_limit_is_an_error_that_undoes_earlier_rails, 1, SIMULATED | UNSTARTED, .rails = 4),
    CASE(limit_on_any_rail_or_refusal_on_all_undoes_the_registration, 2, SIMULATED, .rails = 4),
    CASE(thousands_of_registrations_leak_nothing, 1, HOST),
};
CASE_GROUP(memory, cases);
