/* SPDX-License-Identifier: Apache-2.0 */
/* A dead peer is an error within the timeout. A peer that is only slow never is. */
#include "conformance/suite/cases/cases.h"

enum {
    SURVIVOR = 0,
    VICTIM = 1,
    WITNESS = 2, /* the survivor's other peer */
};

static const struct plan large_messages = {SIZES(100 * KIB), .receives = 4};

static void expect_death_reported(const char *call, nccl_result result, uint64_t since)
{
    /* Some providers know at once that a peer is gone, and then the timeout plays no part. */
    bool timed_out = rank_now() - since >= SHORT_TIMEOUT / 2;

    expect_within_timeout(since);
    expect_refusal(call, result, NCCL_REMOTE_ERROR, "peer",
                   timed_out ? "IRONRAIL_PEER_TIMEOUT" : ANY_WORDS);
}

/* The survivor's flows with the witness are under way throughout, and must finish. */
static void lose_a_peer(unsigned sender, uint64_t done_before_death)
{
    const struct plan beside = {SIZES(100 * KIB, 40), .receives = 40};
    const struct plan *plan = done_before_death ? &endless_stream : &large_messages;
    struct flow *doomed = rank_id() != WITNESS ? flow_open(sender, 1 - sender, plan) : NULL;

    if (rank_id() == VICTIM) {
        rank_barrier();
        flow_reach(doomed, done_before_death);
        if (done_before_death)
            flow_advance(doomed);
        rank_die();
    }
    struct flow *spared[] = {flow_open(SURVIVOR, WITNESS, &beside),
                             flow_open(WITNESS, SURVIVOR, &beside)};
    rank_barrier();
    if (doomed) {
        flow_post(spared[0]);
        flow_post(spared[1]);
        for (struct wait wait = wait_begin("the victim's death");
             stage.board->ranks[VICTIM].state != RANK_KILLED; wait_more(&wait))
            flow_advance(doomed);
        uint64_t death = rank_now();
        expect_death_reported("a request", flow_try_finish(doomed), death);
        flow_close(doomed);
    }
    flows_finish(spared, IR_COUNT(spared));
    flow_close(spared[0]);
    flow_close(spared[1]);
}

static void waiting_sender_learns_of_a_killed_receiver(void)
{
    lose_a_peer(SURVIVOR, 0);
}

static void waiting_receiver_learns_of_a_killed_sender(void)
{
    lose_a_peer(VICTIM, 0);
}

static void receiver_killed_in_mid_stream_is_an_error(void)
{
    lose_a_peer(SURVIVOR, 5);
}

static void sender_killed_in_mid_stream_is_an_error(void)
{
    lose_a_peer(VICTIM, 5);
}

/* Each small send is done at once, so the error has to come from a later call. */
static void small_sends_to_a_killed_receiver_end_in_an_error(void)
{
    struct flow *flow = flow_open(SURVIVOR, VICTIM, &(struct plan){SIZES(64), .receives = ENDLESS});

    rank_barrier();
    if (rank_id() == VICTIM)
        rank_die();
    rank_await_state(VICTIM, RANK_KILLED);
    uint64_t death = rank_now();
    expect_death_reported("a send", flow_try_finish(flow), death);
    flow_close(flow);
}

static void connector_learns_of_a_killed_listener(void)
{
    struct channel *channel = channel_begin(SURVIVOR, VICTIM);
    struct channel *ends[2];

    if (rank_id() == VICTIM)
        rank_die();
    rank_await_state(VICTIM, RANK_KILLED);
    rank_pause(10 * IR_MS);
    uint64_t start = rank_now();
    expect_death_reported("connect", channel_try_connect(channel), start);
    channel_close(channel);
    connect_to_self(ends);
    carry_on_all_and_close(ends, 2, &sampler);
}

/* Rank 0 waits in every way there is: to send, to receive, to connect and to accept. */
struct waits {
    struct flow *flows[2];
    struct channel *channels[2];
};

static struct waits begin_waits(void)
{
    struct waits waits;

    for (unsigned sender = 0; sender < 2; sender++) {
        waits.flows[sender] = flow_open(sender, 1 - sender, &large_messages);
        waits.channels[sender] = channel_begin(sender, 1 - sender);
    }
    return waits;
}

static void keep_waiting(struct waits *waits, uint64_t nanoseconds)
{
    uint64_t end = rank_now() + nanoseconds;

    while (rank_now() < end) {
        for (size_t i = 0; i < 2; i++) {
            flow_advance(waits->flows[i]);
            expect_success("a request to a live peer", waits->flows[i]->result);
            expect_success("connect or accept with a live peer", channel_poll(waits->channels[i]));
        }
        rank_pause(IR_MS);
    }
}

static void end_waits(struct waits *waits)
{
    flows_finish(waits->flows, 2);
    channels_connect(waits->channels, 2);
    flow_close(waits->flows[0]);
    flow_close(waits->flows[1]);
    carry_on_all_and_close(waits->channels, 2, &sampler);
}

static uint64_t many_timeouts(void)
{
    return (on_simulator() ? 20 : 3) * SHORT_TIMEOUT;
}

static void live_peer_that_makes_no_call_is_no_error(void)
{
    struct waits waits = begin_waits();

    if (rank_id() == 0)
        keep_waiting(&waits, many_timeouts());
    rank_barrier();
    end_waits(&waits);
}

static void never_means_no_timeout(void)
{
    rank_setenv("IRONRAIL_PEER_TIMEOUT", "never");
    rank_start();
    struct waits waits = begin_waits();

    if (rank_id() == 1) {
        rank_suspend();
    } else {
        rank_await_state(1, RANK_SUSPENDED);
        keep_waiting(&waits, 45 * IR_SECOND);
        rank_resume(1);
    }
    end_waits(&waits);
}

/* The whole job is stopped, and the waiting rank is the first to wake. A third rank does that. */
static void suspended_time_does_not_count(void)
{
    if (rank_id() == 2) {
        rank_await_state(0, RANK_SUSPENDED);
        rank_await_state(1, RANK_SUSPENDED);
        rank_pause(many_timeouts());
        rank_resume(0);
        rank_pause(SHORT_TIMEOUT / 10);
        rank_resume(1);
        return;
    }

    struct waits waits = begin_waits();
    if (rank_id() == 0)
        keep_waiting(&waits, 20 * IR_MS);
    else
        rank_await_state(0, RANK_SUSPENDED);
    rank_suspend();
    end_waits(&waits);
}

static const struct test_case cases[] = {
    CASE(waiting_sender_learns_of_a_killed_receiver, 3, APART | IMPATIENT | LONG),
    CASE(waiting_receiver_learns_of_a_killed_sender, 3, APART | IMPATIENT | LONG),
    CASE(receiver_killed_in_mid_stream_is_an_error, 3, APART | IMPATIENT | LONG),
    CASE(sender_killed_in_mid_stream_is_an_error, 3, APART | IMPATIENT | LONG),
    CASE(small_sends_to_a_killed_receiver_end_in_an_error, 2, APART | IMPATIENT | LONG),
    CASE(connector_learns_of_a_killed_listener, 2, APART | IMPATIENT | LONG),
    CASE(live_peer_that_makes_no_call_is_no_error, 2, APART | IMPATIENT | LONG),
    CASE(never_means_no_timeout, 2, SIMULATED | UNSTARTED | LONG),
    CASE(suspended_time_does_not_count, 3, APART | IMPATIENT | LONG),
};
CASE_GROUP(liveness, cases);
