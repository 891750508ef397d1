/* SPDX-License-Identifier: Apache-2.0 */
/* A device of one rail, which borrows its neighbour's NIC only while its own is down. */
#include "conformance/suite/cases/outages.h"
#include "plugin/engine/wire.h"

static const struct plan mixed = {SIZES(9 * KIB, 500), .receives = ENDLESS, .depth = 2};

static struct flow *open_with_standby(void)
{
    sim_profile()->caps.aws_nics = true;
    rank_setenv("IRONRAIL_RAILS", "");
    rank_start();

    struct flow *flow = flow_open(SENDER, RECEIVER, &mixed);
    trickle(flow, 100 * IR_MS);
    return flow;
}

static size_t records[2]; /* packets of them: on the lane between the two own NICs, and on others */
static size_t borrowed_writes;

static size_t count_packet(void *argument, unsigned from, uint8_t *packet, size_t length)
{
    const struct ir_header *header = (const struct ir_header *)packet;

    (void)argument;
    (void)from;
    if (header->prefix.type == IR_PACKET_RECORDS)
        records[header->lane != 0]++;
    return length;
}

static void count_write(const struct sim_event *event)
{
    borrowed_writes += event->kind == SIM_WROTE && (event->here.nic || event->there.nic);
}

/* Probes still go there, and so may a packet that had to be sent again. */
static void expect_standby_idle(struct flow *flow)
{
    rank_barrier();
    records[0] = records[1] = borrowed_writes = 0;
    sim_set_tap(count_packet, NULL);
    sim_observe(count_write);
    trickle(flow, IR_SECOND);
    expect(!borrowed_writes && records[1] < records[0] / 4,
           "the standby carried %zu writes and %zu of %zu packets", borrowed_writes, records[1],
           records[0] + records[1]);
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

#define STAGED (SIMULATED | UNSTARTED | LONG | LONE_NICS)

static const struct test_case cases[] = {
    CASE(standby_carries_data_only_during_an_outage, 2, STAGED, .rails = 2),
    CASE(dead_standby_costs_no_stall, 2, STAGED, .rails = 2),
    CASE(standby_pairs_with_the_peer_s_own_nic, 2, STAGED, .rails = 2),
};
CASE_GROUP(standby, cases);
