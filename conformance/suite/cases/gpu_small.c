/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A small message from a host's memory may be sent before its sender learns that it will meet a
 * GPU's. The receiver must then place it without touching that memory.
 */
#include "conformance/suite/cases/gpu.h"

#define SMALL 1000

static unsigned placings;

static void count_placing(const struct sim_event *event)
{
    placings +=
        event->kind == SIM_PLACED && event->there.rank == RECEIVER && is_on_gpu(event->memory);
}

/* The send is over before the receiver registers anything. Returns with the receive to post. */
static struct single send_early(void)
{
    struct single single = {.channel = channel_open(SENDER, RECEIVER)};

    if (rank_id() == SENDER) {
        single_register(&single, arena_on_host(SMALL, SEND_POISON));
        single_move(&single);
    }
    rank_barrier();
    rank_pause(IR_MS);
    if (rank_id() == RECEIVER)
        single_register(&single, arena_map(SMALL, RECEIVE_POISON));
    rank_barrier();
    return single;
}

static void finish_receiving(struct single *single, void *request)
{
    int size;

    expect_success("test", request_finish(request, 1, &size));
    expect(size == SMALL, "test reported %d bytes for a message of %d", size, SMALL);
    channel_flush(single->channel, single->arena.base, SMALL, single->memory);
    single_expect_message(single);
}

static void early_message_is_placed(void)
{
    struct single single = send_early();

    if (rank_id() == RECEIVER)
        finish_receiving(&single, single_post(&single));
    rank_barrier();
    single_close(&single);
}

static void early_message_is_placed_after_its_sender_has_gone(void)
{
    struct single single = send_early();

    if (rank_id() == SENDER) {
        single_close(&single);
        rank_unload();
        return;
    }
    rank_pause(2 * IR_SECOND);
    finish_receiving(&single, single_post(&single));
    single_close(&single);
}

/* With the receiver's packets withheld, the sender goes on believing in host memory. */
static void posted_groups_are_placed_and_later_messages_are_written(void)
{
    struct plan plan = {SIZES(1, SMALL, 0, 4 * KIB, 128), .receives = 4, .group = 3,
                        .from_host = true};
    struct channel *channel = channel_open(SENDER, RECEIVER);

    rank_pause(IR_MS);
    sim_observe(count_placing);
    sim_hold(RECEIVER, SIM_PACKETS, 0, SIM_ALL);
    rank_barrier();
    struct flow *flow = flow_start(channel, &plan);
    flow_fill(flow);
    rank_barrier();
    sim_release(RECEIVER);
    flow_finish(flow);
    flow_stop(flow);
    rank_barrier();
    rank_pause(SHORT_TIMEOUT);

    unsigned before = placings;
    expect(before, "no message was placed by its receiver, so this case proves nothing");
    plan.receives = 40;
    carry(channel, &plan);
    rank_barrier();
    expect(placings == before, "the sender still sends copies");
    channel_close(channel);
}

static unsigned victim;

static void cut_victim(void)
{
    sim_cut_nic(RECEIVER, victim, true);
}

static void rail_fails_at_each_event_of_a_placing(void)
{
    for (unsigned turn = 2; turn < 120; turn++) {
        start_afresh();
        struct single single = send_early();
        if (rank_id() == RECEIVER) {
            victim = turn % 2;
            at_event(turn / 2, cut_victim);
            finish_receiving(&single, single_post(&single));
        }
        rank_barrier();
        single_close(&single);
        mend_nics();
    }
}

static bool time_to_abort;

static void ask_for_abort(void)
{
    time_to_abort = true;
}

/* Returns whether the receive was done first. */
static bool test_until_event(void *request, unsigned event)
{
    bool done = false;

    time_to_abort = false;
    at_event(event, ask_for_abort);
    for (struct wait wait = wait_begin("a receive"); !time_to_abort && !done; wait_more(&wait))
        expect_success("test", proxy_test(rank_proxy(), request, 0, &done, NULL));
    return done;
}

/* A write that lands after the abort shows as the arena leaves its quarantine. */
static void abort_at_each_event_of_a_placing(void)
{
    static bool outlasted;

    for (unsigned event = 1; !outlasted; event++) {
        struct single single = send_early();
        if (rank_id() == RECEIVER)
            outlasted = test_until_event(single_post(&single), event);
        single_close(&single);
        rank_barrier();
    }
    connect_and_carry(&sampler);
}

static void abort_or_close_fences_a_placing_that_is_withheld(void)
{
    for (int deregisters = 0; deregisters < 2; deregisters++) {
        struct single single = send_early();
        if (rank_id() == RECEIVER) {
            sim_hold(RECEIVER, SIM_WRITES, 0, SIM_ALL);
            void *request = single_post(&single);
            while (!sim_held(RECEIVER))
                expect(!test_until_event(request, 1), "the message came without a write");
        }
        if (deregisters)
            channel_deregister(single.channel, single.memory);
        else
            channel_close(single.channel);
        memory_fill(single.arena.base, single.arena.poison, SMALL);
        sim_release(rank_id());
        rank_pause(SHORT_TIMEOUT);
        arena_release(single.arena);
        if (deregisters)
            channel_close(single.channel);
        connect_and_carry(&sampler);
    }
}

/* The new comm has the old one's number, and a receive that the message would fit. */
static void message_that_outlives_its_comm_is_discarded(void)
{
    struct single old = {.channel = channel_open(SENDER, RECEIVER)};

    if (rank_id() == SENDER) {
        single_register(&old, arena_on_host(SMALL, SEND_POISON));
        sim_hold(SENDER, SIM_PACKETS, 0, SIM_ALL);
        single_post(&old);
        await(sim_held(SENDER), "the message to be sent");
        sim_hold(SENDER, SIM_PACKETS, 0, 0);
    }
    rank_barrier();
    if (rank_id() == SENDER)
        single_close(&old);
    else
        channel_close(old.channel);

    struct single single = single_open(SMALL);
    void *request = rank_id() == RECEIVER ? single_post(&single) : NULL;
    rank_barrier();
    sim_release(SENDER);
    rank_pause(SHORT_TIMEOUT);
    expect_poison(single.arena.base, SMALL, single.arena.poison, "a buffer of the next comm");
    rank_barrier();
    finish_receiving(&single, request ? request : single_post(&single));
    single_close(&single);
}

static void break_control_ports(void)
{
    sim_wear_ports(RECEIVER, IR_CONTROL, IR_PORT_BROKEN);
}

/* Both ends of a link to itself move at once, so neither is left to tell the other. */
static void control_port_is_replaced_at_each_event_of_a_placing(void)
{
    for (unsigned event = 1; event < 60; event++) {
        start_afresh();
        struct single single = send_early();
        if (rank_id() == RECEIVER) {
            at_event(event, break_control_ports);
            finish_receiving(&single, single_post(&single));
        }
        rank_barrier();
        single_close(&single);
        mend_nics();
    }
}

/* Two messages come early, and the script plays out between their receives. */
static void place_two_around(const char *script)
{
    struct single single = {.channel = channel_open(SENDER, RECEIVER)};

    if (rank_id() == SENDER) {
        single_register(&single, arena_on_host(SMALL, SEND_POISON));
        single_move(&single);
        single_move(&single);
    }
    rank_barrier();
    rank_pause(IR_MS);
    if (rank_id() == RECEIVER) {
        single_register(&single, arena_map(SMALL, RECEIVE_POISON));
        finish_receiving(&single, single_post(&single));
    }
    play("%s", script);
    rank_pause(5 * IR_SECOND);
    if (rank_id() == RECEIVER)
        finish_receiving(&single, single_post(&single));
    play("%s", "");
    single_close(&single);
}

static void placing_follows_a_nic_that_came_back_changed(void)
{
    place_two_around("rank 1 rail 0 down for 100ms with new address");
}

static void placing_follows_the_last_nic_that_came_back_changed(void)
{
    place_two_around("rank 1 rail 0 down; at 1s rank 1 rail 1 down for 100ms with new address");
}

static void place_during(const char *script)
{
    struct single single = send_early();

    play("%s", script);
    if (rank_id() == RECEIVER)
        finish_receiving(&single, single_post(&single));
    play("%s", "");
    single_close(&single);
}

static void first_placing_waits_out_an_outage(void)
{
    place_during("rank 1 down for 1s");
    start_afresh();
    place_during("rank 1 drop for 1s");
}

static void first_placing_waits_for_a_nic_that_comes_back_changed(void)
{
    place_during("rank 1 down for 1s with new address");
}

/* A link that is established waits for the peer timeout. */
static void first_placing_outlasts_a_few_refused_addresses(void)
{
    struct single single = send_early();

    if (rank_id() == RECEIVER) {
        sim_fail(RECEIVER, SIM_INSERT, 0, 5, IR_FABRIC);
        finish_receiving(&single, single_post(&single));
    }
    rank_barrier();
    single_close(&single);
}

static void one_call_fails_at_each_step_of_a_placing(void)
{
    const enum sim_call calls[] = {SIM_OPEN_PORT, SIM_INSERT, SIM_REGISTER,
                                   SIM_SEND,      SIM_WRITE,  SIM_WRITE_EVENT};

    for (size_t i = 0; i < IR_COUNT(calls); i++)
        for (unsigned skip = 0; skip < 12; skip++) {
            start_afresh();
            struct single single = send_early();
            if (rank_id() == RECEIVER) {
                sim_fail(RECEIVER, calls[i], skip, 1, IR_FABRIC);
                finish_receiving(&single, single_post(&single));
                sim_fail(RECEIVER, calls[i], 0, 0, IR_FABRIC);
            }
            rank_barrier();
            single_close(&single);
            mend_nics();
        }
}

static void memory_runs_out_at_each_step_of_a_placing(void)
{
    for (unsigned skip = 0; skip < 60; skip++) {
        start_afresh();
        struct single single = send_early();
        if (rank_id() == RECEIVER) {
            void *request = single_post(&single);
            sim_fail(RECEIVER, SIM_ALLOCATE, skip, 1, IR_EXHAUSTED);
            nccl_result result = request_finish(request, 0, NULL);
            sim_fail(RECEIVER, SIM_ALLOCATE, 0, 0, IR_EXHAUSTED);
            if (!result) {
                channel_flush(single.channel, single.arena.base, SMALL, single.memory);
                single_expect_message(&single);
            }
        }
        rank_barrier();
        single_close(&single);
        mend_nics();
    }
}

static const struct test_case cases[] = {
    CASE(control_port_is_replaced_at_each_event_of_a_placing, 2, GPU | SIMULATED | LONG,
         .rails = 1),
    CASE(placing_follows_a_nic_that_came_back_changed, 2, GPU | SIMULATED, .rails = 1),
    CASE(placing_follows_the_last_nic_that_came_back_changed, 2, GPU | SIMULATED, .rails = 2),
    CASE(first_placing_waits_out_an_outage, 2, GPU | SIMULATED, .rails = 2),
    CASE(first_placing_waits_for_a_nic_that_comes_back_changed, 2, GPU | SIMULATED, .rails = 2),
    CASE(first_placing_outlasts_a_few_refused_addresses, 2, GPU | SIMULATED, .rails = 1),
    CASE(one_call_fails_at_each_step_of_a_placing, 2, GPU | SIMULATED | LONG, .rails = 2),
    CASE(memory_runs_out_at_each_step_of_a_placing, 2, GPU | SIMULATED | LONG, .rails = 2),
    CASE(early_message_is_placed, 2, GPU),
    CASE(early_message_is_placed_after_its_sender_has_gone, 2, GPU | SIMULATED),
    CASE(posted_groups_are_placed_and_later_messages_are_written, 2, GPU | SIMULATED),
    CASE(rail_fails_at_each_event_of_a_placing, 2, GPU | SIMULATED | LONG, .rails = 2),
    CASE(abort_at_each_event_of_a_placing, 2, GPU | SIMULATED | LONG),
    CASE(abort_or_close_fences_a_placing_that_is_withheld, 2, GPU | SIMULATED),
    CASE(message_that_outlives_its_comm_is_discarded, 2, GPU | SIMULATED),
};
CASE_GROUP(gpu_small, cases);
