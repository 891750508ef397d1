/* SPDX-License-Identifier: Apache-2.0 */
/* Peers and rails that are slow, which must not be taken for dead ones. */
#include "conformance/suite/cases/outages.h"

static void stopped_peer_is_no_failed_rail(void)
{
    struct flow *flow = trickle_open();

    for (uint64_t pause = 5 * IR_MS; pause < 25 * IR_SECOND; pause *= 2) {
        trickle(flow, 50 * IR_MS);
        if (rank_id() == RECEIVER) {
            rank_suspend();
            continue;
        }
        await((flow_advance(flow), stage.board->ranks[RECEIVER].state == RANK_SUSPENDED), "a stop");
        uint64_t opened = sim_census(SENDER).calls[SIM_OPEN_PORT];
        trickle(flow, pause);
        opened = sim_census(SENDER).calls[SIM_OPEN_PORT] - opened;
        expect(opened <= 24, "a stop of %zu ms had %zu new ports call on the peer",
               (size_t)(pause / IR_MS), (size_t)opened);
        rank_resume(RECEIVER);
    }
    trickle(flow, IR_SECOND);
    expect(!warnings_containing("rail down") && !sim_census(rank_id()).closed[IR_IN],
           "a stopped peer was taken for a failed rail");
    expect(rank_id() != SENDER || warnings_containing("may only be stopped"),
           "20 s of silence drew no warning");
    trickle_close(flow);
}

/* It is taken out of use at first, until the engine has learnt how long it takes. */
static void slow_rail_is_no_failed_rail(void)
{
    struct flow *flow = trickle_open();

    trickle(flow, 100 * IR_MS);
    play("rank 0 rail 1 delay 40ms");
    trickle(flow, 5 * IR_SECOND);
    expect(!warnings_containing("rail down"), "a slow rail was said to be down");
    trickle_close(flow);
}

/*
 * A new connection takes several round trips, so the old one must not be given up for it. EFA holds
 * each packet for a round trip, and at more than a second, probes fill a peer's share of the port.
 */
static void round_trip_of_seconds_is_no_dead_peer(void)
{
    struct flow *flow = trickle_open();

    trickle(flow, 100 * IR_MS);
    play("rank 0 delay %s", stage.target.machine ? "400ms" : "700ms");
    uint64_t stall = trickle(flow, 60 * IR_SECOND);
    expect(stall < 15 * IR_SECOND, "nothing came for %zu ms", (size_t)(stall / IR_MS));
    play("%s", "");
    trickle_close(flow);
}

/* Each attempt gets longer than the last, but none so long that the timeout comes first. */
static void only_rail_is_tried_again_before_the_timeout(void)
{
    struct flow *flow = trickle_open();

    trickle(flow, 100 * IR_MS);
    sim_block_writes(SENDER, 0, true);
    trickle(flow, 17 * IR_SECOND);
    sim_block_writes(SENDER, 0, false);
    uint64_t stall = trickle(flow, 20 * IR_SECOND);
    expect(stall < 10 * IR_SECOND, "nothing came for %zu ms more", (size_t)(stall / IR_MS));
    trickle_close(flow);
}

static const struct test_case cases[] = {
    CASE(stopped_peer_is_no_failed_rail, 2, SIMULATED | LONG, .rails = 2),
    CASE(slow_rail_is_no_failed_rail, 2, SIMULATED | LONG, .rails = 2),
    CASE(round_trip_of_seconds_is_no_dead_peer, 2, SIMULATED | LONG, .rails = 2),
    CASE(only_rail_is_tried_again_before_the_timeout, 2, SIMULATED | LONG, .rails = 1),
};
CASE_GROUP(slowness, cases);
