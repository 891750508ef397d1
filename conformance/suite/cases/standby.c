/* SPDX-License-Identifier: Apache-2.0 */
/* A device of one rail, which borrows its neighbour's NIC only while its own is down. */
#include "conformance/suite/cases/outages.h"

static const struct plan mixed = {SIZES(9 * KIB, 500), .receives = ENDLESS, .depth = 2};

static struct flow *open_with_standby(void)
{
    sim_profile()->caps.aws_nics = true;
    sim_profile()->loss = 0; /* which would bring probes on every lane */
    rank_setenv("IRONRAIL_RAILS", "");
    rank_start();

    struct flow *flow = flow_open(SENDER, RECEIVER, &mixed);
    trickle(flow, 100 * IR_MS);
    return flow;
}

/* Bytes that this rank sent through a NIC in a second of traffic. */
static uint64_t carried_by(struct flow *flow, unsigned nic)
{
    uint64_t before = sim_nic_bytes(rank_id(), nic);

    trickle(flow, IR_SECOND);
    return sim_nic_bytes(rank_id(), nic) - before;
}

static void expect_standby_idle(struct flow *flow)
{
    uint64_t own = carried_by(flow, 0), borrowed = carried_by(flow, 1);

    expect(borrowed < own / 20, "the standby carried %zu bytes, and the device's own NIC %zu",
           (size_t)borrowed, (size_t)own);
}

static void standby_carries_data_only_during_an_outage(void)
{
    struct flow *flow = open_with_standby();

    for (unsigned rank = 0; rank < 2; rank++) {
        expect_standby_idle(flow);
        play("rank %u rail 0 drop", rank);
        uint64_t stall = trickle(flow, IR_SECOND);
        expect(stall <= 100 * IR_MS, "the outage cost a stall of %zu ms", (size_t)(stall / IR_MS));
        play("%s", "");
        trickle(flow, 4 * IR_SECOND);
    }
    expect_standby_idle(flow);
    trickle_close(flow);
}

static void dead_standby_costs_no_stall(void)
{
    struct flow *flow = open_with_standby();

    play("rank 0 rail 1 drop");
    uint64_t stall = trickle(flow, 2 * IR_SECOND);
    expect(stall < 20 * IR_MS && !sim_census(rank_id()).closed[IR_IN],
           "it cost a fence, or a stall of %zu ms", (size_t)(stall / IR_MS));
    trickle_close(flow);
}

static void standby_pairs_with_the_peer_s_own_nic(void)
{
    struct flow *flow = open_with_standby();

    play("rank 0 rail 0 drop; rank 1 rail 1 drop");
    uint64_t stall = trickle(flow, IR_SECOND);
    expect(stall <= 150 * IR_MS, "the outage cost a stall of %zu ms", (size_t)(stall / IR_MS));
    trickle_close(flow);
}

static const struct test_case cases[] = {
    CASE(standby_carries_data_only_during_an_outage, 2, SIMULATED | UNSTARTED | LONG, .rails = 2),
    CASE(dead_standby_costs_no_stall, 2, SIMULATED | UNSTARTED | LONG, .rails = 2),
    CASE(standby_pairs_with_the_peer_s_own_nic, 2, SIMULATED | UNSTARTED | LONG, .rails = 2),
};
CASE_GROUP(standby, cases);
