/* SPDX-License-Identifier: Apache-2.0 */
/* Rails that fail under traffic: the rest carry on, and NCCL sees no error. */
#include "conformance/suite/cases/outages.h"
#include "plugin/engine/wire.h"

#define QUICK (50 * IR_MS) /* in virtual time, which no machine can slow */

static void each_kind_of_dead_rail_costs_one_short_stall(void)
{
    const char *const faults[] = {"down", "drop", "drop outgoing", "drop incoming"};

    for (unsigned i = 0; i < 4 * IR_COUNT(faults); i++) {
        unsigned rank = i % 2, rail = i / 2 % 2;
        start_afresh();
        struct flow *flow = trickle_open();
        trickle(flow, 100 * IR_MS);
        play("at 10ms rank %u rail %u %s", rank, rail, faults[i / 4]);

        uint64_t stall = trickle(flow, IR_SECOND);
        expect(stall <= QUICK, "'%s' cost a stall of %zu ms", faults[i / 4],
               (size_t)(stall / IR_MS));
        expect(rail_warnings("down", rail) == 1 && !rail_warnings("down", 1 - rail) &&
                   !warnings_containing("rail up") && warnings_containing("; stalled for "),
               "'%s' did not draw exactly one warning", faults[i / 4]);
        trickle_close(flow);
        play("%s", "");
    }
}

static void fused_device_fails_over(void)
{
    rank_set_rails(1);
    rank_start();
    expect_success("makeVDevice",
                   proxy_fuse(rank_proxy(), (int[]){0, 1}, 2, &rank_proxy()->device));
    struct flow *flow = trickle_open();

    play("at 50ms rail 0 drop for 1s");
    expect(trickle(flow, 3 * IR_SECOND) <= QUICK, "the stall was long");
    expect_even_shares(flow, 0x3);
    trickle_close(flow);
}

/* A flush that meets the fault holds back the next grant, so the two ends find out in turn. */
static void survivors_are_paired_crosswise(void)
{
    const uint64_t allowed = (stage.target.gpu ? 3 : 2) * QUICK;
    const char *const scripts[] = {"rank 0 rail 0 drop; rank 1 rail 1 drop",
                                   "rank 0 rail 0 down; at 200ms rank 1 rail 1 down"};

    for (size_t i = 0; i < IR_COUNT(scripts); i++) {
        start_afresh();
        struct flow *flow = trickle_open();
        trickle(flow, 100 * IR_MS);
        play("%s", scripts[i]);
        uint64_t stall = trickle(flow, IR_SECOND);
        expect(stall <= allowed, "'%s' cost a stall of %zu ms", scripts[i],
               (size_t)(stall / IR_MS));
        play("%s", "");
        trickle(flow, 3 * IR_SECOND);
        expect_even_shares(flow, 0x3);
        trickle_close(flow);
    }
}

/* Two straight lanes are left, and the sender's rail 1 has the receiver's rail 0 to itself. */
static void idle_rails_are_paired_though_other_lanes_work(void)
{
    struct flow *flow = trickle_open();

    play("rank 0 rail 0 drop; rank 1 rail 1 drop");
    trickle(flow, 2 * IR_SECOND);
    expect_even_shares(flow, 0xe);
    trickle_close(flow);
}

static void counters_wrap_while_a_rail_fails(void)
{
    const struct plan plan = {SIZES(8, 500, 12 * KIB), .receives = 1000};
    const uint64_t wraps[] = {1 << 16, 1ULL << 31, 1ULL << 32, 0};

    /* Packets, buffers and small messages are counted apart, and cross at different times. */
    for (unsigned i = 0; i < 6 * IR_COUNT(wraps); i++) {
        sim_policy(rank_id())->first_count = wraps[i / 6] - 100;
        start_afresh();
        struct flow *flow = flow_open(SENDER, RECEIVER, &plan);
        flow_reach(flow, 46 + i % 6 * 25);
        if (rank_id() == RECEIVER)
            sim_cut_nic(RECEIVER, i % 2, true);
        flow_finish(flow);
        trickle_close(flow);
        sim_cut_nic(RECEIVER, i % 2, false);
    }
}

static unsigned rails_cut, events_apart;

static void cut_the_next_rail(void)
{
    do
        sim_cut_nic(rails_cut % 2, rails_cut, true);
    while (++rails_cut < 3 && !events_apart);
    at_event(rails_cut < 3 ? events_apart : 0, cut_the_next_rail);
}

static void mend_all_rails(void)
{
    rank_barrier();
    for (unsigned rail = 0; rail < 4; rail++)
        sim_cut_nic(rank_id(), rail, false);
    rank_pause(SHORT_TIMEOUT); /* for late writes to show themselves */
    rank_barrier();
}

/* Returns whether the transfer lasted until the event. */
static bool lose_three_rails_from(uint64_t event)
{
    const struct plan plan = {SIZES(1500), .receives = NCCL_MAX_REQUESTS,
                              .depth = NCCL_MAX_REQUESTS};

    start_afresh();
    struct flow *flow = flow_open_and_fill(&plan);
    rails_cut = 0;
    events_apart = event % 2 ? 0 : event % 190; /* so that later ones fail during the recovery */
    at_event(event, cut_the_next_rail);
    rank_barrier();
    flow_finish(flow);
    rank_barrier();
    at_event(0, NULL);
    bool reached = rails_cut;
    mend_all_rails();
    flow_close(flow);
    return reached;
}

static void three_of_four_rails_fail_at_each_event_with_every_slot_busy(void)
{
    uint64_t event = 1;

    sim_policy(rank_id())->small_bytes = 128;
    sim_policy(rank_id())->stripe_bytes = 512;
    while (lose_three_rails_from(event))
        event++;
    expect(event > 300, "the transfer had only %zu events", (size_t)event);
}

static void fourth_of_four_rails_is_an_error_at_both_ends(void)
{
    struct flow *flow = trickle_open();

    play("rail 0 down; at 100ms rail 1 drop; at 200ms rail 2 down");
    trickle(flow, IR_SECOND);
    play("rail 0 down; rail 1 drop; rail 2 down; rail 3 drop");
    uint64_t cut = rank_now();
    nccl_result result = flow_try_finish(flow);
    expect_within_timeout(cut);
    expect_refusal("a request", result, NCCL_REMOTE_ERROR, "peer rank", nic_names(4),
                   "not answered on any rail");
    trickle_close(flow);
}

static size_t cut_large_packets_on_rail_0(void *argument, unsigned from, uint8_t *packet,
                                          size_t length)
{
    (void)argument;
    (void)from;
    return length > 1500 && ((const struct ir_header *)packet)->lane == 0 ? 8 : length;
}

/* As with a wrong MTU. Probes are small, and that rail is always the first to answer them. */
static void small_messages_leave_a_rail_that_loses_large_packets(void)
{
    const struct plan plan = {SIZES(4000), .receives = ENDLESS, .depth = 2};
    struct flow *flow = flow_open(SENDER, RECEIVER, &plan);

    trickle(flow, 100 * IR_MS);
    play("rail 1 delay 100us");
    sim_set_tap(cut_large_packets_on_rail_0, NULL);
    uint64_t stall = trickle(flow, 2 * IR_SECOND);
    expect(stall <= QUICK, "it cost a stall of %zu ms", (size_t)(stall / IR_MS));
    trickle_close(flow);
}

static void nic_that_refuses_memory_is_left_out_and_tried_again(void)
{
    struct channel *first = channel_open(SENDER, RECEIVER);

    warm_up(first);
    struct channel *second = channel_open(SENDER, RECEIVER);
    sim_refuse_memory(rank_id(), 0, true);
    struct flow *flow = flow_start(second, &trickle_plan);
    sim_refuse_memory(rank_id(), 0, false);
    expect(warnings_containing("cannot register") == 1, "the refusal drew no warning");
    trickle(flow, 4 * IR_SECOND);
    expect_even_shares(flow, 0x3);
    trickle_close(flow);
    channel_close(first);
}

/* The receiver's ports close, and it reopens none until it calls. Its dead rail's is left open. */
static void idle_receiver_with_a_dead_rail_is_no_error(void)
{
    struct flow *flow = flow_open_and_fill(&(struct plan){SIZES(9 * KIB), .receives = 4});

    sim_cut_nic(RECEIVER, 0, true);
    if (rank_id() == SENDER) {
        sim_fail(SENDER, SIM_WRITE_EVENT, 0, 4, IR_FABRIC);
        flow_run_for(flow, 4 * SHORT_TIMEOUT);
    }
    rank_barrier();
    flow_finish(flow);
    trickle_close(flow);
}

static void nics_that_take_memory_are_paired_crosswise(void)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);

    sim_refuse_memory(rank_id(), rank_id(), true);
    struct flow *flow = flow_start(channel, &trickle_plan);
    uint64_t stall = trickle(flow, 4 * SHORT_TIMEOUT);
    expect(stall <= 2 * QUICK, "it cost a stall of %zu ms", (size_t)(stall / IR_MS));
    sim_refuse_memory(rank_id(), rank_id(), false);
    trickle(flow, 8 * IR_SECOND);
    expect_even_shares(flow, 0x3);
    trickle_close(flow);
}

static const struct test_case cases[] = {
    CASE(each_kind_of_dead_rail_costs_one_short_stall, 2, SIMULATED | UNSTARTED | LONG, .rails = 2),
    CASE(fused_device_fails_over, 2, SIMULATED | UNSTARTED, .since = 9, .rails = 2),
    CASE(survivors_are_paired_crosswise, 2, SIMULATED | UNSTARTED | LONG, .rails = 2),
    CASE(idle_rails_are_paired_though_other_lanes_work, 2, SIMULATED | LONG, .rails = 4),
    CASE(counters_wrap_while_a_rail_fails, 2, SIMULATED | UNSTARTED | LONG | TUNED, .rails = 2),
    CASE(three_of_four_rails_fail_at_each_event_with_every_slot_busy, 2,
         SIMULATED | UNSTARTED | LONG | TUNED, .rails = 4),
    CASE(fourth_of_four_rails_is_an_error_at_both_ends, 2, SIMULATED | IMPATIENT | LONG,
         .rails = 4),
    CASE(small_messages_leave_a_rail_that_loses_large_packets, 2, SIMULATED | LONG, .rails = 2),
    CASE(nic_that_refuses_memory_is_left_out_and_tried_again, 2, SIMULATED | LONG, .rails = 2),
    CASE(nics_that_take_memory_are_paired_crosswise, 2, SIMULATED | IMPATIENT | LONG, .rails = 2),
    CASE(idle_receiver_with_a_dead_rail_is_no_error, 2, SIMULATED | IMPATIENT | LONG, .rails = 2),
};
CASE_GROUP(failover, cases);
