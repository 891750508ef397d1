/* SPDX-License-Identifier: Apache-2.0 */
/* Rails and peers that fail before or during a link's handshake. */
#include "conformance/suite/cases/outages.h"

static const struct plan one_large = {SIZES(20 * KIB)};

static unsigned victim;
static bool struck;

/* To its peer this is death, but it can be undone for the next round. */
static void kill_the_victim(void)
{
    struck = true;
    sim_suspend(victim, true);
    for (enum ir_role role = 0; role < IR_ROLES; role++)
        sim_wear_ports(victim, role, IR_PORT_BROKEN);
}

static void cut_off_the_victim(void)
{
    struck = true;
    sim_cut_nic(victim, 0, true);
    sim_cut_nic(victim, 1, true);
}

static void cut_the_victim_s_first_rail(void)
{
    struck = true;
    sim_cut_nic(victim, 0, true);
}

static void mend_the_victim(void)
{
    rank_barrier();
    sim_suspend(victim, false);
    sim_cut_nic(victim, 0, false);
    sim_cut_nic(victim, 1, false);
    rank_barrier();
}

static struct channel *begin_and_strike(uint64_t event, void (*strike)(void))
{
    start_afresh();
    struct channel *channel = channel_begin(SENDER, RECEIVER);
    rank_barrier();
    if (rank_id() == 0) {
        struck = false;
        at_event(event, strike);
    }
    rank_barrier();
    return channel;
}

/* A listener that never heard of its connector has nobody to miss, and rightly waits on. */
static void expect_loss_reported(struct channel *channel, nccl_result result, uint64_t start)
{
    if (result == NCCL_SUCCESS && !channel->comm) {
        expect(!channel->sends, "connect neither ended nor failed");
        return;
    }
    if (result == NCCL_SUCCESS) {
        struct flow *flow = flow_start(channel, &one_large);
        start = rank_now();
        result = flow_try_finish(flow);
        flow_stop(flow);
    }
    expect(rank_now() - start <= SHORT_TIMEOUT + SHORT_TIMEOUT / 10, "the error came late");
    expect_refusal("a call", result, NCCL_REMOTE_ERROR, victim ? "peer rank1" : "peer rank0",
                   nic_names(2));
}

/* Returns whether the handshake lasted until the event. */
static bool lose_the_peer_at(uint64_t event, void (*strike)(void))
{
    struct channel *channel = begin_and_strike(event, strike);
    nccl_result result = NCCL_SUCCESS;
    uint64_t start = rank_now();

    for (struct wait wait = wait_begin("the handshake");
         !result && !channel->comm && !(struck && rank_id() == victim) &&
         rank_now() - start < 2 * SHORT_TIMEOUT;
         wait_more(&wait))
        result = channel_poll(channel);
    if (result)
        expect_loss_reported(channel, result, start);
    rank_barrier();
    at_event(0, NULL);

    bool reached = struck;
    if (reached && !result && rank_id() != victim)
        expect_loss_reported(channel, result, start);
    mend_the_victim();
    channel_close(channel);
    return reached;
}

static void lose_the_peer_at_each_event(void (*strike)(void))
{
    for (unsigned whom = 0; whom < 2; whom++) {
        uint64_t event = 1;
        victim = whom;
        while (lose_the_peer_at(event, strike))
            event++;
        expect(event > 8, "the handshake had only %zu events", (size_t)event);
        rank_barrier();
    }
}

static void peer_that_dies_at_any_step_of_the_handshake_is_named(void)
{
    lose_the_peer_at_each_event(kill_the_victim);
}

static void peer_that_is_cut_off_at_any_step_of_the_handshake_is_named(void)
{
    lose_the_peer_at_each_event(cut_off_the_victim);
}

static void first_rail_may_fail_at_any_step_of_the_handshake(void)
{
    for (unsigned round = 0; round < 80; round++) {
        victim = round % 2;
        struct channel *channel = begin_and_strike(1 + round / 2, cut_the_victim_s_first_rail);
        channels_connect(&channel, 1);
        carry(channel, &sampler);
        expect(struck, "the rail was never cut");
        mend_the_victim();
        channel_close(channel);
    }
}

static void any_rail_that_reaches_one_of_the_handle_s_will_do(void)
{
    const char *const scripts[] = {
        "rail 0 down",
        "rank 1 rail 1 drop",
        "rank 0 rail 1 down; rank 0 rail 2 down; rank 1 rail 0 down",
        "rank 0 rail 0 down; rank 0 rail 1 down",
        "down for 2s",
    };

    for (size_t i = 0; i < IR_COUNT(scripts); i++) {
        start_afresh();
        play("%s", scripts[i]);
        connect_and_carry(&sampler);
    }
}

static void rail_that_the_handle_does_not_name_will_not(void)
{
    struct channel *channel = channel_begin(SENDER, RECEIVER);

    play("rank 1 rail 0 drop; rank 1 rail 1 drop");
    uint64_t start = rank_now();
    if (rank_id() == SENDER) {
        expect_refusal("connect", channel_try_connect(channel), NCCL_REMOTE_ERROR, "peer rank1");
        expect_within_timeout(start);
    }
    rank_barrier();
    channel_close(channel);
}

/* As when a NIC has lost its address since init. Each rank opens a control port, then a data port.
 */
static void rail_whose_ports_will_not_open_joins_later(void)
{
    sim_fail(rank_id(), SIM_OPEN_PORT, 0, 1, IR_FABRIC);
    struct channel *channel = channel_open(SENDER, RECEIVER);

    sim_fail(rank_id(), SIM_OPEN_PORT, 0, 1, IR_FABRIC);
    struct flow *flow = flow_start(channel, &trickle_plan);
    trickle(flow, 4 * IR_SECOND);
    expect_even_shares(flow, 0x3);
    trickle_close(flow);
}

static const struct test_case cases[] = {
    CASE(peer_that_dies_at_any_step_of_the_handshake_is_named, 2,
         SIMULATED | UNSTARTED | IMPATIENT | LONG, .rails = 2),
    CASE(peer_that_is_cut_off_at_any_step_of_the_handshake_is_named, 2,
         SIMULATED | UNSTARTED | IMPATIENT | LONG, .rails = 2),
    CASE(first_rail_may_fail_at_any_step_of_the_handshake, 2, SIMULATED | UNSTARTED | LONG,
         .rails = 2),
    CASE(any_rail_that_reaches_one_of_the_handle_s_will_do, 2, SIMULATED | UNSTARTED | LONG,
         .rails = 3),
    CASE(rail_that_the_handle_does_not_name_will_not, 2, SIMULATED | IMPATIENT | LONG, .rails = 3),
    CASE(rail_whose_ports_will_not_open_joins_later, 2, SIMULATED | LONG, .rails = 2),
};
CASE_GROUP(first_contact, cases);
