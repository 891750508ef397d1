/* SPDX-License-Identifier: Apache-2.0 */
/* IRONRAIL_FAULTS: a stream whose every byte is checked goes through each fault of a drill. */
#include <stdio.h>

#include "conformance/suite/cases/cases.h"

/* Every stream lasts at least this long, and every fault has begun by then. */
#define DRILL_TIME (400 * IR_MS)

static nccl_result try_start_drill(const char *script)
{
    rank_unload();
    warnings_forget();
    rank_setenv("IRONRAIL_FAULTS", script);
    return rank_try_start();
}

static void start_drill(const char *script)
{
    char rank[16];

    snprintf(rank, sizeof(rank), "%u", rank_id());
    rank_setenv("RANK", rank);
    rank_setenv("WORLD_SIZE", "2");
    expect_success("init", try_start_drill(script));
    expect(warnings_containing("IRONRAIL_FAULTS: this is a drill"), "no drill was announced");
    rank_barrier();
}

/* The pauses keep the simulator, whose time is free, from having to move gigabytes. */
static void stream_until(const char *warning)
{
    const struct plan burst = {SIZES(MIB, 100, 300 * KIB + 1, 4 * KIB), .receives = 12, .depth = 4};

    struct channel *channel = channel_open(SENDER, RECEIVER);
    const struct wait wait = wait_begin(warning);
    uint64_t start = rank_now();
    for (bool more = true; more;) {
        carry(channel, &burst);
        rank_pause(5 * IR_MS);
        wait_more(&wait);
        more = rank_now() - start < DRILL_TIME || !warnings_containing(warning);
        if (rank_id() == SENDER)
            rank_send(RECEIVER, &more, sizeof(more));
        else
            rank_receive(SENDER, &more, sizeof(more));
    }
    carry_on_all_and_close(&channel, 1, &burst);
}

static void stream_until_warned(const char *script, const char *warning)
{
    start_drill(script);
    stream_until(warning);
    rank_barrier();
    rank_unload();
    expect(!warnings_containing("never happened"), "the stream ended before the fault");
}

static void stream_through(const char *script)
{
    stream_until_warned(script, "IRONRAIL_FAULTS");
}

static void rail_that_stays_silent_is_found_out_and_left(void)
{
    stream_until_warned("at 50ms rank 1 rail 1 drop", "rail down: rail 1");
    expect(!warnings_containing("rail up: rail 1"), "a rail came up that is still cut");
}

static void rail_that_is_mended_rejoins(void)
{
    /* In real time, long enough for a busy machine to notice. */
    stream_until_warned(on_simulator() ? "at 50ms rail 0 down for 300ms"
                                       : "at 50ms rail 0 down for 3s",
                        "rail up: rail 0");
    expect(warnings_containing("rail down: rail 0"), "a rail came up that was never down");
}

static atomic_bool enough_registrations;

static void register_again_and_again(void *channel)
{
    static char page[4 * KIB];

    while (!enough_registrations)
        channel_deregister(channel, channel_register(channel, page, sizeof(page)));
}

/* A fence and a trial both need the lock that these threads pass between them. */
static void rail_is_left_and_rejoins_while_threads_register_memory(void)
{
    struct rank_thread services[4];
    struct channel *channels[IR_COUNT(services)];
    size_t count = rank_id() == RECEIVER ? IR_COUNT(services) : 0;

    start_drill("at 200ms rail 1 drop for 3s");
    for (size_t i = 0; i < IR_COUNT(channels); i++)
        channels[i] = channel_open(SENDER, RECEIVER);
    for (size_t i = 0; i < count; i++)
        rank_thread_start(&services[i], register_again_and_again, channels[i]);
    stream_until("rail up: rail 1");
    enough_registrations = true;
    for (size_t i = 0; i < count; i++)
        rank_thread_join(&services[i]);
    carry_on_all_and_close(channels, IR_COUNT(channels), &sampler);
}

static void stream_outlives_a_rail_down_at_both_ends(void)
{
    stream_through("at 50ms rail 0 down for 200ms");
}

static void stream_outlives_a_silent_drop_at_the_sender(void)
{
    stream_through("at 50ms rank 0 rail 0 drop for 200ms");
}

static void stream_outlives_a_silent_drop_at_the_receiver(void)
{
    stream_through("at 50ms rank 1 rail 1 drop for 200ms");
}

static void stream_outlives_drops_in_one_direction(void)
{
    stream_through("at 50ms rank 1 rail 0 drop incoming for 100ms;"
                   "at 200ms rank 1 rail 0 drop outgoing for 100ms");
}

static void stream_outlives_loss_reordering_and_duplication(void)
{
    stream_through("rail 0 loss 5%; reorder 20%; duplicate 20%");
}

static void stream_outlives_delay_and_slowness(void)
{
    stream_through("rail 0 delay 3ms; at 50ms rail 1 slow 20x for 200ms");
}

static void stream_outlives_a_flapping_rail(void)
{
    stream_through("at 20ms rail 1 flap every 60ms for 300ms");
}

static void stream_outlives_a_new_address(void)
{
    stream_through("at 50ms rank 1 rail 0 down for 100ms with new address");
}

static void connection_is_made_over_the_rail_that_is_left(void)
{
    stream_through("rank 1 rail 0 drop for 300ms");
}

static void drill_that_leaves_no_rail_ends_in_an_error(void)
{
    /* In real time, late enough for a busy machine to have connected. */
    start_drill(on_simulator() ? "at 50ms rank 1 drop" : "at 3s rank 1 drop");

    struct flow *flow = flow_open(SENDER, RECEIVER,
                                  &(struct plan){SIZES(64 * KIB), .receives = ENDLESS, .depth = 1});
    expect_result("a transfer", flow_try_finish(flow), NCCL_REMOTE_ERROR);
    flow_close(flow);
}

static void what_cannot_be_drilled_fails_init_by_name(void)
{
    static const char *const refusals[][2] = {
        {"rail 0 down\nat 1s rail 0 dwon", "line 2: expected"},
        {"rail 0 down; rank 0 pauses for 1s", "'pause' cannot be drilled"},
        {"at 1s rank 1 dies", "'die' cannot be drilled"},
        {"rank 2 rail 0 down", "there is no rank 2"},
        {"rail 7 down", "no device has a rail 7"},
        {"version 2", "version 2 needs a later"},
        {"nonesuch.faults", "cannot open 'nonesuch.faults'"},
        {"/nonesuch/rail 0 down", "cannot open '/nonesuch/rail 0 down'"},
        {"my drills/cut", "nor is there a file 'my drills/cut'"},
        {"/dev/zero", "regular file"},
    };

    start_drill("rail 0 down");
    for (size_t i = 0; i < IR_COUNT(refusals); i++)
        expect_refusal(refusals[i][0], try_start_drill(refusals[i][0]), NCCL_INVALID_ARGUMENT,
                       "IRONRAIL_FAULTS", refusals[i][1]);
    rank_setenv("RANK", "first");
    expect_refusal("init", try_start_drill("rank 0 rail 0 down"), NCCL_INVALID_ARGUMENT,
                   "rank is unknown");
}

static void fault_that_never_happened_is_warned_of(void)
{
    start_drill("at 1h rail 0 down");
    connect_and_carry(&sampler);
    rank_unload();
    expect(warnings_containing("line 1 (at 1h rail 0 down) never happened"), "no warning came");
}

/* Two NICs make two devices of one rail, which NCCL may yet fuse. */
static void rail_that_only_fusion_would_give_is_warned_of(void)
{
    rank_set_rails(1);
    start_drill("rail 1 down");
    expect(warnings_containing("no rail 1 unless NCCL fuses devices"), "init did not warn");
    connect_and_carry(&sampler);
    rank_unload();
    expect(warnings_containing("no device in use had that rail"), "finalize did not warn");
}

#define DRILL(function, ranks, traits)                                                             \
    CASE(function, ranks, APART | UNSTARTED | LONG | (traits), .rails = 2)

static const struct test_case cases[] = {
    DRILL(rail_that_stays_silent_is_found_out_and_left, 2, 0),
    DRILL(rail_that_is_mended_rejoins, 2, 0),
    DRILL(rail_is_left_and_rejoins_while_threads_register_memory, 2, REAL),
    DRILL(stream_outlives_a_rail_down_at_both_ends, 2, 0),
    DRILL(stream_outlives_a_silent_drop_at_the_sender, 2, 0),
    DRILL(stream_outlives_a_silent_drop_at_the_receiver, 2, 0),
    DRILL(stream_outlives_drops_in_one_direction, 2, 0),
    DRILL(stream_outlives_loss_reordering_and_duplication, 2, 0),
    DRILL(stream_outlives_delay_and_slowness, 2, 0),
    DRILL(stream_outlives_a_flapping_rail, 2, 0),
    DRILL(stream_outlives_a_new_address, 2, 0),
    DRILL(connection_is_made_over_the_rail_that_is_left, 2, 0),
    DRILL(drill_that_leaves_no_rail_ends_in_an_error, 2, IMPATIENT),
    DRILL(what_cannot_be_drilled_fails_init_by_name, 1, 0),
    DRILL(rail_that_only_fusion_would_give_is_warned_of, 2, SIMULATED),
    DRILL(fault_that_never_happened_is_warned_of, 2, 0),
};
CASE_GROUP(drills, cases);
