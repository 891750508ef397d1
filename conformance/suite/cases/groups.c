/* SPDX-License-Identifier: Apache-2.0 */
/* Grouped receives: one request, several buffers, and tags that choose among them. */
#include "conformance/suite/cases/cases.h"

static void carry_groups_tagged(const int tags[NET_MAX_GROUP])
{
    connect_and_carry(&(struct plan){SIZES(0, 64, 100, 3000, 20 * KIB, 70 * KIB + 1),
                                     .receives = 40, .group = need_groups(), .depth = 4,
                                     .tags = tags, .varied = true});
}

static void tags_choose_the_buffer(void)
{
    carry_groups_tagged((const int[NET_MAX_GROUP]){5, 0, 7, 2, 1, 6, 3, 4});
}

/* A tag is a rank's number, and jobs have more than 65,536 ranks. */
static void tags_above_16_bits_stay_distinct(void)
{
    carry_groups_tagged(
        (const int[NET_MAX_GROUP]){1, 0x10001, 0x20001, 0x30001, 0x40001, 0x80001, 0x101, 0xf0001});
}

static void tags_keep_all_32_bits(void)
{
    carry_groups_tagged(
        (const int[NET_MAX_GROUP]){0, INT_MIN, -1, INT_MAX, 1 << 30, 1 << 24, 1, INT_MIN + 1});
}

static void equal_tags_fill_their_buffers_in_order(void)
{
    carry_groups_tagged((const int[NET_MAX_GROUP]){9, 9, 4, 9, 4, 4, 0, 9});
}

/* What is sent for a group that is not yet posted must not hold up the one that is. */
static void sender_may_run_groups_ahead(void)
{
    struct plan plan = {SIZES(64), .receives = 12, .group = need_groups()};

    plan.depth = rank_id() == SENDER ? 3 : 1;
    struct flow *flow = flow_open(SENDER, RECEIVER, &plan);
    if (rank_id() == SENDER)
        flow_run_for(flow, 2 * IR_MS);
    rank_barrier();
    flow_finish(flow);
    flow_close(flow);
}

static void group_is_not_done_while_a_stripe_is_withheld(void)
{
    const struct plan plan = {SIZES(0, 1, 5000, 64 * KIB, 300 * KIB, MIB, 2 * MIB + 1, 4 * MIB),
                              .receives = 1, .group = NET_MAX_GROUP, .exact = true};
    struct flow *flow = flow_open_and_fill(&plan);
    struct dice dice = shared_dice(0);

    if (rank_id() == SENDER)
        sim_hold(SENDER, SIM_WRITES, dice_below(&dice, 8), 1);
    flow_run_for(flow, 10 * IR_MS);
    rank_barrier();
    expect(sim_held(SENDER) == 1, "no stripe was withheld");
    if (rank_id() == RECEIVER)
        expect(!flow_is_over(flow), "the receive was done with a stripe missing");
    rank_barrier();
    sim_release(SENDER);
    flow_finish(flow);
    flow_close(flow);
}

/* Tag 0 is what a record that has not wholly arrived would seem to hold. */
static void sends_wait_for_grants_that_arrive_in_reverse(void)
{
    const struct plan plan = {SIZES(20 * KIB), .receives = 8, .group = NET_MAX_GROUP,
                              .tags = (const int[NET_MAX_GROUP]){7, 6, 5, 4, 3, 2, 1, 0}};
    struct flow *flow = flow_open(SENDER, RECEIVER, &plan);

    rank_barrier();
    if (rank_id() == RECEIVER) {
        sim_hold(RECEIVER, SIM_PACKETS, 0, SIM_ALL);
        /* One receive at a time, so that each is announced in a packet of its own. */
        for (flow->plan.receives = 1; flow->plan.receives < plan.receives; flow->plan.receives++)
            flow_run_for(flow, 500 * IR_US);
        expect(sim_held(RECEIVER) > 1,
               "the receiver announced its buffers in no more than a packet");
        expect(sim_census(SENDER).writes == 0, "the sender wrote to a buffer it was never told of");
        sim_release(RECEIVER);
    }
    flow_finish(flow);
    flow_close(flow);
}

static const struct test_case cases[] = {
    CASE(tags_choose_the_buffer, 2, ANY_PLUGIN),
    CASE(tags_above_16_bits_stay_distinct, 2, ANY_PLUGIN),
    CASE(tags_keep_all_32_bits, 2, 0),
    CASE(equal_tags_fill_their_buffers_in_order, 2, 0),
    CASE(sender_may_run_groups_ahead, 2, ANY_PLUGIN),
    CASE(group_is_not_done_while_a_stripe_is_withheld, 2, SIMULATED, .rails = 4),
    CASE(sends_wait_for_grants_that_arrive_in_reverse, 2, SIMULATED),
};
CASE_GROUP(groups, cases);
