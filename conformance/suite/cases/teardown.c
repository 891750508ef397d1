/* SPDX-License-Identifier: Apache-2.0 */
/* Closing and aborting: it needs no peer, stops all access to memory, and harms no other comm. */
#include "conformance/suite/cases/cases.h"

static const struct plan bystander = {SIZES(200 * KIB, 50, 30 * KIB), .receives = 60};

/* NCCL marks a connection as made even when making it failed. */
static void null_comms_and_memory_handles_are_ignored(void)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);

    proxy_close_send(rank_proxy(), NULL);
    proxy_close_recv(rank_proxy(), NULL);
    channel_deregister(channel, NULL);
    carry_on_all_and_close(&channel, 1, &sampler);
}

/* There is no barrier in ncclCommDestroy: whichever end is done first closes at once. */
static void either_end_may_close_as_soon_as_it_is_done(void)
{
    for (unsigned round = 0; round < 8; round++) {
        struct flow *flow = flow_open(SENDER, RECEIVER, &sampler);
        if (rank_id() == round % 2) {
            flow_post(flow);
            rank_pause(2 * IR_MS);
        }
        flow_finish(flow);
        flow_close(flow);
    }
}

static void sends_that_are_done_outlive_their_comm(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &(struct plan){SIZES(100, 0, 3000)});

    if (rank_id() == RECEIVER) {
        rank_barrier();
        rank_pause(20 * IR_MS);
    }
    flow_finish(flow);
    flow_close(flow);
    if (rank_id() == SENDER)
        rank_barrier();
}

static void abort_with_requests_outstanding(void)
{
    for (unsigned first = 0; first < 2; first++) {
        struct flow *flow = flow_open(SENDER, RECEIVER, &endless_stream);
        flow_run_for(flow, 5 * IR_MS);
        flow_post(flow);
        rank_barrier();
        if (rank_id() != first)
            rank_barrier();
        flow_close(flow);
        if (rank_id() == first)
            rank_barrier();
    }
    connect_and_carry(&sampler);
}

/* Advances both until the bystander is finished and the doomed flow, if any, has failed. */
static void outlast(struct flow *doomed, struct flow *spared)
{
    for (struct wait wait = wait_begin("the end of an aborted comm");
         doomed && !flow_is_over(doomed); wait_more(&wait)) {
        flow_advance(doomed);
        flow_advance(spared);
    }
    if (doomed) {
        expect_refusal("a request on an aborted comm", doomed->result, NCCL_REMOTE_ERROR,
                       ANY_WORDS);
        flow_close(doomed);
    }
    flow_finish(spared);
    flow_close(spared);
}

/* The peer of the aborter goes on, so anything read from the poisoned pool would reach it. */
static void abort_one_of_two_comms(unsigned aborter)
{
    const struct plan deep_stream = {SIZES(100 * KIB), .receives = ENDLESS, .depth = 32};
    struct flow *doomed = flow_open(SENDER, RECEIVER, &deep_stream);
    struct flow *spared = flow_open(SENDER, RECEIVER, &bystander);

    for (struct wait wait = wait_begin("traffic");
         rank_id() == aborter && doomed->queue.finished < 4; wait_more(&wait)) {
        flow_advance(doomed);
        flow_advance(spared);
        expect_success("a request before the abort", doomed->result);
    }
    if (rank_id() == aborter) {
        flow_post(doomed);
        flow_close(doomed);
        doomed = NULL;
    }
    outlast(doomed, spared);
    connect_and_carry(&sampler);
}

static void abort_of_a_receiver_spares_other_comms(void)
{
    abort_one_of_two_comms(RECEIVER);
}

static void abort_of_a_sender_spares_other_comms(void)
{
    abort_one_of_two_comms(SENDER);
}

static void release_delayed_writes_after_abort_by(unsigned aborter)
{
    const struct plan plan = {SIZES(20 * KIB), .receives = 32, .depth = 32};
    struct flow *doomed = flow_open_and_fill(&plan);
    struct flow *spared = flow_open(SENDER, RECEIVER, &bystander);

    if (rank_id() == SENDER)
        sim_hold(SENDER, SIM_WRITES, 0, SIM_ALL);
    rank_barrier();
    for (struct wait wait = wait_begin("writes"); sim_held(SENDER) < 32; wait_more(&wait)) {
        flow_advance(doomed);
        flow_advance(spared);
    }
    rank_barrier();
    if (rank_id() == aborter) {
        flow_close(doomed);
        doomed = NULL;
        sim_release(SENDER);
    }
    outlast(doomed, spared);
    connect_and_carry(&sampler);
}

static void delayed_writes_never_reach_deregistered_memory(void)
{
    release_delayed_writes_after_abort_by(RECEIVER);
}

static void delayed_writes_never_deliver_deregistered_memory(void)
{
    release_delayed_writes_after_abort_by(SENDER);
}

/* NCCL frees the memory between deregMr and the close. */
static void deregistering_busy_memory_fails_the_comm_at_both_ends(void)
{
    for (unsigned aborter = 0; aborter < 2; aborter++) {
        struct flow *flow = flow_open(SENDER, RECEIVER, &endless_stream);
        struct channel *channel = flow->channel;

        /* The peer holds back, so that what the aborter has posted is sure to be unfinished. */
        if (rank_id() != aborter)
            flow->plan.receives = 3;
        flow_reach(flow, 3);
        if (rank_id() == aborter) {
            flow_stop(flow);
            flow = flow_start(channel, &sampler);
        } else {
            flow->plan.receives = ENDLESS;
        }
        rank_barrier();
        expect(flow_try_finish(flow) != NCCL_SUCCESS, "the comm went on without its memory");
        rank_barrier();
        flow_close(flow);
    }
}

static void close_reclaims_forgotten_registrations(void)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(64 * KIB, channel_poison(channel));

    warm_up(channel);
    size_t regions = sim_census(rank_id()).regions;
    channel_move(channel, arena.base, arena.length,
                 channel_register(channel, arena.base, arena.length));
    channel_close(channel);
    arena_release(arena);
    expect(sim_census(rank_id()).regions <= regions, "the registration outlived its comm");
}

enum {
    ORDERS = 6,
};

/* A send comm and a receive comm with requests that the peer has yet to match, and a listener. */
struct trio {
    struct flow *flows[2];
    struct channel *listening;
};

static void open_trios(struct trio trios[ORDERS])
{
    const struct plan plan = {SIZES(20 * KIB, 10), .receives = ENDLESS, .depth = 2};

    for (size_t i = 0; i < ORDERS; i++) {
        trios[i].flows[0] = flow_open(0, 1, &plan);
        trios[i].flows[1] = flow_open(1, 0, &plan);
        trios[i].listening = channel_begin(1, 0);
    }
    for (size_t i = 0; i < ORDERS && rank_id() == 0; i++) {
        flow_advance(trios[i].flows[0]);
        flow_advance(trios[i].flows[1]);
    }
    rank_barrier();
}

static void close_trios(struct trio trios[ORDERS])
{
    static const char *const orders[ORDERS] = {"srl", "slr", "rsl", "rls", "lsr", "lrs"};
    uint64_t start = rank_now();

    for (size_t i = 0; i < ORDERS; i++) {
        for (const char *next = orders[i]; *next; next++) {
            if (*next == 'l')
                channel_close(trios[i].listening);
            else
                flow_close(trios[i].flows[*next == 'r']);
        }
    }
    expect(!on_simulator() || rank_now() - start < 100 * IR_MS, "closing waited for the peer");
}

static void closing_in_any_order_needs_no_help_from_an_idle_peer(void)
{
    struct trio trios[ORDERS];

    open_trios(trios);
    if (rank_id() == 1)
        rank_barrier();
    close_trios(trios);
    if (rank_id() == 0)
        rank_barrier();
}

static void closing_in_any_order_needs_no_help_from_an_aborting_peer(void)
{
    struct trio trios[ORDERS];

    open_trios(trios);
    close_trios(trios);
}

static void closing_in_any_order_needs_no_help_from_a_dead_peer(void)
{
    struct trio trios[ORDERS];

    open_trios(trios);
    if (rank_id() == 1)
        rank_die();
    rank_await_state(1, RANK_KILLED);
    close_trios(trios);

    uint64_t start = rank_now();
    rank_unload();
    expect(rank_now() - start < (on_simulator() ? 1100 * IR_MS : 15 * IR_SECOND),
           "finalize waited for a dead peer");
}

/* The second comm gets the first one's place in every table. */
static void late_packets_of_a_closed_comm_leave_its_successor_alone(void)
{
    const struct plan plan = {SIZES(100, 30 * KIB, 8), .receives = 12};
    struct flow *flow = flow_open(SENDER, RECEIVER, &plan);

    rank_barrier();
    sim_hold(rank_id(), SIM_PACKETS, 0, 2);
    flow_run_for(flow, 200 * IR_US);
    rank_barrier();
    expect(sim_held(stage.target.gpu ? RECEIVER : SENDER) > 0, "no packet was delayed");
    flow_close(flow);
    rank_pause(100 * IR_MS);

    flow = flow_open_and_fill(&plan);
    sim_release(rank_id());
    rank_pause(IR_MS);
    flow_finish(flow);
    flow_close(flow);
}

static const struct test_case cases[] = {
    CASE(null_comms_and_memory_handles_are_ignored, 2, ANY_PLUGIN),
    CASE(either_end_may_close_as_soon_as_it_is_done, 2, ANY_PLUGIN),
    CASE(sends_that_are_done_outlive_their_comm, 2, HOST),
    CASE(abort_with_requests_outstanding, 2, ANY_PLUGIN),
    CASE(abort_of_a_receiver_spares_other_comms, 2, 0),
    CASE(abort_of_a_sender_spares_other_comms, 2, 0),
    CASE(delayed_writes_never_reach_deregistered_memory, 2, SIMULATED),
    CASE(delayed_writes_never_deliver_deregistered_memory, 2, SIMULATED),
    CASE(deregistering_busy_memory_fails_the_comm_at_both_ends, 2, 0),
    CASE(close_reclaims_forgotten_registrations, 2, SIMULATED),
    CASE(closing_in_any_order_needs_no_help_from_an_idle_peer, 2, ANY_PLUGIN),
    CASE(closing_in_any_order_needs_no_help_from_an_aborting_peer, 2, ANY_PLUGIN),
    CASE(closing_in_any_order_needs_no_help_from_a_dead_peer, 2, ANY_PLUGIN | APART | LONG),
    CASE(late_packets_of_a_closed_comm_leave_its_successor_alone, 2, SIMULATED),
};
CASE_GROUP(teardown, cases);
