/* SPDX-License-Identifier: Apache-2.0 */
/* NICs, ports and writes that fail: the outcome is the right bytes or an error, and never a hang.
 */
#include "conformance/suite/cases/cases.h"

static const struct plan long_haul = {SIZES(300 * KIB, 100, 40 * KIB), .receives = 60};

/* A sender that gave up closes its comm, as NCCL's abort would, so the receiver learns of it. */
static void finish_or_fail_clearly(struct flow *flow)
{
    nccl_result result = flow_try_finish(flow);

    if (result != NCCL_SUCCESS)
        expect_refusal("a request", result,
                       result == NCCL_SYSTEM_ERROR ? result : NCCL_REMOTE_ERROR, "peer");
    flow_close(flow);
}

static void last_nic_cut_is_an_error_at_both_ends(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &endless_stream);

    flow_reach(flow, 10);
    rank_barrier();
    sim_cut_nic(SENDER, 0, true);
    uint64_t cut = rank_now();
    nccl_result result = flow_try_finish(flow);
    expect_within_timeout(cut);
    expect_refusal("a request", result, NCCL_REMOTE_ERROR, "peer", sim_nic_name(0).text,
                   "IRONRAIL_PEER_TIMEOUT");
    flow_close(flow);
    rank_barrier();
    sim_cut_nic(SENDER, 0, false);
}

static void brief_cut_goes_unnoticed(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &long_haul);

    if (rank_id() == RECEIVER) {
        flow_reach(flow, 10);
        sim_cut_nic(RECEIVER, 0, true);
        flow_run_for(flow, 3 * IR_SECOND);
        sim_cut_nic(RECEIVER, 0, false);
    }
    flow_finish(flow);
    flow_close(flow);
}

/* Only the first send is ever tested, and it is not the one that met the error. */
static void fatal_error_of_a_later_send_reaches_the_oldest(void)
{
    struct flow *flow = flow_open_and_fill(&(struct plan){SIZES(16 * KIB), .receives = 8});

    if (rank_id() == SENDER) {
        sim_hold(SENDER, SIM_WRITES, 0, 1);
        sim_fail(SENDER, SIM_WRITE_EVENT, 4, SIM_ALL, IR_FABRIC);
    }
    expect(flow_try_finish(flow) != NCCL_SUCCESS && flow->queue.finished == 0,
           "a message was done although its write never landed");
    expect(warnings_containing("peer"), "no warning names the peer");
    flow_close(flow);
    rank_barrier();
    sim_release(rank_id());
}

static void writes_that_are_always_refused_end_in_an_error(void)
{
    const ir_status refusals[] = {IR_AGAIN, IR_FABRIC};

    for (size_t i = 0; i < IR_COUNT(refusals); i++) {
        start_afresh();
        sim_fail(rank_id(), SIM_WRITE, 0, SIM_ALL, refusals[i]);
        struct flow *flow = flow_open(SENDER, RECEIVER, &long_haul);
        expect(flow_try_finish(flow) != NCCL_SUCCESS, "large messages arrived without a write");
        finish_or_fail_clearly(flow);
        rank_barrier();
    }
}

/* Fails the first call, then the second, and so on, each on a connection of its own. */
static void survive_each_failure_of(enum sim_call call)
{
    for (uint32_t spared = 0; spared < 8; spared++) {
        struct channel *channel = channel_open(SENDER, RECEIVER);
        sim_fail(rank_id(), call, spared, 1, IR_FABRIC);
        carry_on_all_and_close(&channel, 1, &(struct plan){SIZES(60 * KIB, 10), .receives = 20});
    }
}

static void failed_write_is_made_good(void)
{
    survive_each_failure_of(SIM_WRITE_EVENT);
    survive_each_failure_of(SIM_WRITE);
}

static void failed_packet_is_made_good(void)
{
    survive_each_failure_of(SIM_SEND);
}

static void wear_ports_in_mid_stream(unsigned rank, enum ir_role role, enum ir_port_health health)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &long_haul);
    uint64_t closed = sim_census(rank).closed[role];

    if (rank_id() == rank) {
        flow_reach(flow, 10);
        sim_wear_ports(rank, role, health);
    }
    flow_finish(flow);
    rank_pause(IR_SECOND);
    expect(rank_id() != rank || sim_census(rank).closed[role] > closed, "a worn port was kept");
    flow_close(flow);
}

static void worn_data_ports_are_replaced_in_mid_stream(void)
{
    /* An EFA endpoint can break, but nothing wears it out. */
    enum ir_port_health first = stage.target.machine ? IR_PORT_BROKEN : IR_PORT_SPENT;

    for (enum ir_port_health health = first; health <= IR_PORT_BROKEN; health++) {
        wear_ports_in_mid_stream(RECEIVER, IR_IN, health);
        wear_ports_in_mid_stream(SENDER, IR_OUT, health);
    }
}

static void broken_control_port_is_replaced_in_mid_stream(void)
{
    wear_ports_in_mid_stream(RECEIVER, IR_CONTROL, IR_PORT_BROKEN);
    wear_ports_in_mid_stream(SENDER, IR_CONTROL, IR_PORT_BROKEN);
}

/* A silent provider never lets go of a write whose target closed, and its queue is only so long. */
static void out_port_jammed_by_fenced_writes_is_replaced(void)
{
    const struct plan plan = {SIZES(20 * KIB), .receives = 16};

    sim_profile()->write_queue = PROXY_STEPS;
    sim_profile()->reports_errors = sim_profile()->early_release = false;
    struct flow *flow = flow_open_and_fill(&plan);
    if (rank_id() == SENDER) {
        sim_hold(SENDER, SIM_WRITES, 0, PROXY_STEPS);
        for (struct wait wait = wait_begin("writes"); sim_held(SENDER) < PROXY_STEPS;
             wait_more(&wait))
            flow_advance(flow);
        sim_wear_ports(RECEIVER, IR_IN, IR_PORT_BROKEN);
        sim_release(SENDER);
    }
    flow_finish(flow);
    flow_close(flow);
}

static void heavy_loss_and_repetition_cost_only_time(void)
{
    sim_profile()->loss = sim_profile()->repeat = sim_profile()->again = 250;
    connect_and_carry(&(struct plan){SIZES(0, 64, 3000, 20 * KIB, 100 * KIB), .receives = 60,
                                     .group = 4, .varied = true});
}

static const struct test_case cases[] = {
    CASE(last_nic_cut_is_an_error_at_both_ends, 2, SIMULATED | IMPATIENT, .rails = 1),
    CASE(brief_cut_goes_unnoticed, 2, SIMULATED, .rails = 1),
    CASE(fatal_error_of_a_later_send_reaches_the_oldest, 2, SIMULATED | IMPATIENT),
    CASE(writes_that_are_always_refused_end_in_an_error, 2, SIMULATED | UNSTARTED | IMPATIENT),
    CASE(failed_write_is_made_good, 2, SIMULATED),
    CASE(failed_packet_is_made_good, 2, SIMULATED),
    CASE(worn_data_ports_are_replaced_in_mid_stream, 2, SIMULATED),
    CASE(broken_control_port_is_replaced_in_mid_stream, 2, SIMULATED),
    CASE(out_port_jammed_by_fenced_writes_is_replaced, 2, SIMULATED, .rails = 1),
    CASE(heavy_loss_and_repetition_cost_only_time, 2, SIMULATED),
};
CASE_GROUP(faults, cases);
