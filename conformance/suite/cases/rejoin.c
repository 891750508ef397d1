/* SPDX-License-Identifier: Apache-2.0 */
/* Rails that are mended: they come back, however long they were away and however often. */
#include "conformance/suite/cases/outages.h"

#define REJOIN (4 * IR_SECOND) /* expect_even_shares takes the fifth */
#define HOUR (3600 * IR_SECOND)

static void expect_rejoin(struct flow *flow)
{
    trickle(flow, REJOIN);
    expect_even_shares(flow, 0x3);
    expect(rail_warnings("down", 0) == 1 && rail_warnings("up", 0) == 1,
           "an outage drew %u and %u warnings", rail_warnings("down", 0), rail_warnings("up", 0));
    warnings_forget();
}

/* An idle link sends nothing but the pings of a lane that is down, so that days are cheap. */
static void rest(uint64_t nanoseconds)
{
    uint64_t tries = sim_census(rank_id()).packets + sim_census(rank_id()).calls[SIM_OPEN_PORT];

    rank_pause(nanoseconds);
    tries = sim_census(rank_id()).packets + sim_census(rank_id()).calls[SIM_OPEN_PORT] - tries;
    expect(tries <= 100 + 3 * (nanoseconds / IR_SECOND), "probing did not back off: %zu in %zu s",
           (size_t)tries, (size_t)(nanoseconds / IR_SECOND));
}

static void rail_returns_to_its_full_share_after_any_outage(void)
{
    const uint64_t outages[] = {0, 60 * IR_SECOND, stage.target.machine ? HOUR / 2 : 48 * HOUR, 0};

    sim_policy(rank_id())->keeper_idle = IR_SECOND; /* days are then cheap, but not on a machine */
    sim_policy(rank_id())->clock_step = 2 * IR_SECOND;
    rank_start();
    struct channel *idle = channel_open(SENDER, RECEIVER);
    for (size_t i = 0; i < IR_COUNT(outages); i++) {
        struct flow *flow = trickle_open();
        play("rank %zu rail 0 %s", i % 2, i % 2 ? "down" : "drop");
        trickle(flow, IR_SECOND);
        trickle_close(flow);
        rest(outages[i]);
        flow = trickle_open();
        play("%s", "");
        expect_rejoin(flow);
        trickle_close(flow);
    }
    channel_close(idle);
}

/* The receiver has been stopped for 30 s when it first hears of the outage. */
static void rail_returns_though_the_ends_noticed_far_apart(void)
{
    rank_setenv("IRONRAIL_PEER_TIMEOUT", "60s");
    sim_policy(RECEIVER)->mute_after = IR_SECOND;
    rank_start();
    struct flow *flow = trickle_open();

    trickle(flow, 100 * IR_MS);
    play("rank 0 rail 0 drop");
    trickle(flow, 400 * IR_MS);
    if (rank_id() == RECEIVER) {
        expect(!rail_warnings("down", 0), "the receiver has noticed already");
        rank_suspend();
    } else {
        expect(rail_warnings("down", 0), "the sender has not noticed");
        trickle(flow, 30 * IR_SECOND);
        rank_resume(RECEIVER);
    }
    trickle(flow, 5 * IR_SECOND);
    play("%s", "");
    expect_rejoin(flow);
    trickle_close(flow);
}

static void rail_returns_with_a_new_address_and_old_writes_have_no_effect(void)
{
    struct flow *flow = trickle_open();

    for (unsigned rank = 0; rank < 2; rank++) {
        trickle(flow, 100 * IR_MS);
        play("rank %u rail 0 drop for 1s new address", rank);
        if (rank_id() == SENDER)
            sim_hold(SENDER, SIM_WRITES, 0, 2);
        trickle(flow, 3 * IR_SECOND);
        expect(rank_id() != SENDER || sim_held(SENDER) == 2, "no write was delayed");
        sim_release(rank_id());
        trickle(flow, 2 * IR_SECOND);
        expect_even_shares(flow, 0x3);
        expect(sim_census(rank).closed[IR_CONTROL], "the rail kept its address");
    }
    trickle_close(flow);
}

/* On p4d's fabric, a lane that has met an error carries nothing until it has a new port. */
static void rails_fail_in_turn_again_and_again(void)
{
    const uint64_t allowed = (stage.target.machine ? 150 : 100) * IR_MS;
    struct flow *flow = trickle_open();

    trickle(flow, 100 * IR_MS);
    for (unsigned turn = 0; turn < 24; turn++) {
        /* Each fails at the very moment that the other is mended. */
        play("rank %u rail %u %s", turn / 2 % 2, turn % 2, turn % 3 ? "drop" : "down");
        uint64_t stall = trickle(flow, 100 * IR_MS << turn % 5);
        expect(stall <= allowed, "turn %u cost a stall of %zu ms", turn, (size_t)(stall / IR_MS));
    }
    trickle_close(flow);
}

static void flapping_rail_floods_neither_the_log_nor_the_fence(void)
{
    struct flow *flow = trickle_open();

    play("rank 0 rail 0 flap every 100ms for 30s");
    trickle(flow, 30 * IR_SECOND);
    unsigned downs = rail_warnings("down", 0), fences = sim_census(RECEIVER).closed[IR_IN];
    /* A receiver that is busy with flushes may meet the fault only once, and take it for slowness.
     */
    unsigned least = rank_id() == SENDER || !stage.target.gpu;
    expect(downs >= least && downs <= 8 && fences <= 30, "300 flaps drew %u warnings and %u fences",
           downs, fences);
    trickle(flow, REJOIN);
    uint64_t carried = sim_nic_bytes(SENDER, 0);
    trickle(flow, IR_SECOND);
    expect(sim_nic_bytes(SENDER, 0) - carried > MIB, "the rail is not back in use");
    expect(rail_warnings("up", 0) == rail_warnings("down", 0), "the last word was not 'rail up'");
    trickle(flow, 2 * IR_SECOND); /* in which it may make up for turns that it missed */
    expect_even_shares(flow, 0x3);
    trickle_close(flow);
}

/* Its pings are answered all along, so only a trial can tell that it is still no good. */
static void rail_that_carries_no_write_stays_out_of_use(void)
{
    struct flow *flow = trickle_open();

    trickle(flow, 100 * IR_MS);
    sim_block_writes(SENDER, 0, true);
    trickle(flow, 2 * IR_SECOND);
    uint64_t stall = trickle(flow, 10 * IR_SECOND);
    expect(stall < 20 * IR_MS, "the rail was used again, and cost %zu ms", (size_t)(stall / IR_MS));
    expect(rank_id() != SENDER || (rail_warnings("down", 0) == 1 && !rail_warnings("up", 0)),
           "the warnings are wrong");
    sim_block_writes(SENDER, 0, false);
    trickle(flow, REJOIN);
    expect_even_shares(flow, 0x3);
    trickle_close(flow);
}

/* Its data ports close while the link is idle, and a trial needs them. */
static void idle_time_is_no_trial(void)
{
    struct flow *flow = trickle_open();

    trickle(flow, 100 * IR_MS);
    sim_block_writes(SENDER, 0, true);
    trickle(flow, 2 * IR_SECOND);
    for (int i = 0; i < 3; i++) {
        rank_barrier();
        rank_pause(6 * IR_SECOND);
        trickle(flow, IR_SECOND);
    }
    expect(rank_id() != SENDER || !rail_warnings("up", 0), "the rail was said to be up");
    trickle_close(flow);
}

static uint64_t ports_opened(void)
{
    return sim_census(rank_id()).calls[SIM_OPEN_PORT];
}

static void rail_with_a_long_round_trip_returns_and_needs_no_more_ports(void)
{
    struct flow *flow = trickle_open();

    trickle(flow, 100 * IR_MS);
    play("rank 0 delay 200ms outgoing; at 3s rank 0 rail 0 drop for 5s");
    trickle(flow, 25 * IR_SECOND);
    uint64_t opened = ports_opened();
    trickle(flow, 10 * IR_SECOND);
    expect(rail_warnings("up", 0) == rail_warnings("down", 0), "the rail is still down");
    expect(ports_opened() == opened, "ports are still being replaced");
    play("%s", "");
    trickle_close(flow);
}

static void spare_port_goes_once_the_old_connection_recovers(void)
{
    struct flow *flow = trickle_open();

    trickle(flow, 100 * IR_MS);
    size_t usual = sim_census(rank_id()).ports;
    play("rank 0 rail 0 drop for 7s");
    trickle(flow, 20 * IR_SECOND);
    expect(sim_census(rank_id()).ports == usual, "%zu ports are open, and not %zu",
           sim_census(rank_id()).ports, usual);
    trickle_close(flow);
}

static const struct test_case cases[] = {
    CASE(rail_returns_to_its_full_share_after_any_outage, 2, SIMULATED | UNSTARTED | LONG,
         .rails = 2),
    CASE(rail_returns_though_the_ends_noticed_far_apart, 2, SIMULATED | UNSTARTED | LONG | TUNED,
         .rails = 2),
    CASE(rail_returns_with_a_new_address_and_old_writes_have_no_effect, 2, SIMULATED | LONG,
         .rails = 2),
    CASE(rails_fail_in_turn_again_and_again, 2, SIMULATED | LONG, .rails = 2),
    CASE(flapping_rail_floods_neither_the_log_nor_the_fence, 2, SIMULATED | LONG, .rails = 2),
    CASE(rail_that_carries_no_write_stays_out_of_use, 2, SIMULATED | LONG, .rails = 2),
    CASE(idle_time_is_no_trial, 2, SIMULATED | LONG, .rails = 2),
    CASE(rail_with_a_long_round_trip_returns_and_needs_no_more_ports, 2, SIMULATED | LONG,
         .rails = 2),
    CASE(spare_port_goes_once_the_old_connection_recovers, 2, SIMULATED | LONG, .rails = 2),
};
CASE_GROUP(rejoin, cases);
