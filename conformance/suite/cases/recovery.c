/* SPDX-License-Identifier: Apache-2.0 */
/* Writes that stall, and data ports that come back after a fence for some comms or for none. */
#include "conformance/suite/cases/cases.h"

#define LARGE (64 * KIB)

enum {
    HUB = 0, /* has one pool registered for both of the others, as NCCL has for p2p */
    IDLE = 1,
    BUSY = 2,
};

struct spokes {
    struct arena pool;
    struct channel *channels[3];
    void *memories[3];
};

static bool takes_part(unsigned spoke)
{
    return rank_id() == HUB || rank_id() == spoke;
}

static void spokes_open(struct spokes *spokes, bool hub_sends)
{
    bool sends = (rank_id() == HUB) == hub_sends;

    *spokes = (struct spokes){.pool = arena_map(3 * LARGE, sends ? SEND_POISON : RECEIVE_POISON)};
    for (unsigned spoke = IDLE; spoke <= BUSY; spoke++) {
        if (!takes_part(spoke))
            continue;
        spokes->channels[spoke] = hub_sends ? channel_open(HUB, spoke) : channel_open(spoke, HUB);
        spokes->memories[spoke] =
            channel_register(spokes->channels[spoke], spokes->pool.base, spokes->pool.length);
    }
}

static void spoke_move(struct spokes *spokes, unsigned spoke, size_t size)
{
    if (takes_part(spoke))
        channel_move(spokes->channels[spoke], spokes->pool.base + spoke * LARGE, size,
                     spokes->memories[spoke]);
}

static void *post_on_idle_spoke(struct spokes *spokes)
{
    return channel_post(spokes->channels[IDLE], spokes->pool.base, LARGE, spokes->memories[IDLE]);
}

/* The hub posts on the idle spoke and then leaves it alone, while the busy one reopens the ports.
 */
static void reopen_behind_the_back_of_a_request(enum ir_role role)
{
    struct spokes spokes;
    void *request = NULL;
    int size = 0;

    spokes_open(&spokes, role == IR_OUT);
    spoke_move(&spokes, IDLE, LARGE);
    for (int i = 0; i < 20; i++) /* which turns grants off */
        spoke_move(&spokes, IDLE, 8);
    if (rank_id() == HUB) {
        request = post_on_idle_spoke(&spokes);
        sim_wear_ports(HUB, role, IR_PORT_BROKEN);
        rank_pause(SHORT_TIMEOUT / 4);
    }
    spoke_move(&spokes, BUSY, LARGE);
    rank_barrier();

    if (rank_id() == IDLE)
        request = post_on_idle_spoke(&spokes);
    rank_pause(4 * SHORT_TIMEOUT);
    if (request) {
        expect_success("test", request_finish(request, 1, &size));
        expect(size == LARGE, "a message of %zu bytes was reported as %d", LARGE, size);
    }
    for (unsigned spoke = IDLE; spoke <= BUSY; spoke++)
        if (takes_part(spoke)) {
            channel_deregister(spokes.channels[spoke], spokes.memories[spoke]);
            channel_close(spokes.channels[spoke]);
        }
    memory_fill(spokes.pool.base, spokes.pool.poison, LARGE);
    arena_release(spokes.pool);
}

static void idle_receiver_is_no_error_when_another_comm_reopens_its_port(void)
{
    reopen_behind_the_back_of_a_request(IR_IN);
}

static void idle_sender_is_no_error_when_another_comm_reopens_its_port(void)
{
    reopen_behind_the_back_of_a_request(IR_OUT);
}

/* The sender is left with rail 1 and the receiver with rail 0, and then with none. */
static void ports_that_stay_shut_are_an_error_only_once_no_pair_is_left(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &endless_stream);
    bool sends = rank_id() == SENDER;

    flow_reach(flow, 10);
    sim_wear_ports(rank_id(), sends ? IR_OUT : IR_IN, IR_PORT_BROKEN);
    rank_pause(SHORT_TIMEOUT / 4);
    sim_fail(rank_id(), SIM_OPEN_PORT, sends ? 0 : 1, 1, IR_FABRIC);
    flow_advance(flow);
    sim_fail(rank_id(), SIM_OPEN_PORT, 0, SIM_ALL, IR_FABRIC);

    flow_reach(flow, 30);
    rank_barrier();
    sim_wear_ports(rank_id(), sends ? IR_OUT : IR_IN, IR_PORT_BROKEN);
    expect_refusal("a request", flow_try_finish(flow), NCCL_REMOTE_ERROR, "peer");
    flow_close(flow);
}

static void lost_write_is_noticed_while_other_comms_keep_the_link_busy(void)
{
    struct flow *busy = flow_open(SENDER, RECEIVER, &endless_stream);
    struct flow *unlucky = flow_open_and_fill(&(struct plan){SIZES(LARGE)});

    if (rank_id() == SENDER) {
        sim_hold(SENDER, SIM_WRITES, 0, 1);
        for (struct wait wait = wait_begin("a write"); !sim_held(SENDER); wait_more(&wait))
            flow_advance(unlucky);
    }
    for (uint64_t start = rank_now(); rank_now() - start < SHORT_TIMEOUT; rank_pause(5 * IR_MS)) {
        flow_advance(busy);
        flow_advance(unlucky);
    }
    expect(flow_is_over(unlucky), "a request was neither done nor failed after a whole timeout");
    flow_finish(unlucky);
    rank_barrier();
    sim_release(rank_id());
    flow_close(unlucky);
    flow_close(busy);
}

/* Both write to one in port, so each needless fence also restarts the other's stripe. */
static void slow_sender_does_not_starve_a_slower_one(void)
{
    const uint64_t stripe_times[] = {[IDLE] = 1200 * IR_MS, [BUSY] = 3500 * IR_MS};
    struct flow *flows[2];
    size_t count = 0;

    for (unsigned sender = IDLE; sender <= BUSY; sender++) {
        struct plan plan = {SIZES(256 * KIB), .receives = sender == IDLE ? 30 : 3, .depth = 1};
        if (takes_part(sender))
            flows[count++] = flow_open(sender, HUB, &plan);
    }
    if (rank_id() != HUB)
        sim_slow_nic(rank_id(), 0,
                     stripe_times[rank_id()] * sim_profile()->mbps / (256 * KIB * 8000));
    flows_finish(flows, count);
    while (count)
        flow_close(flows[--count]);
}

/* On shm, completions come in order: one that never comes holds back those of every other peer. */
static void stopped_receiver_does_not_stall_writes_to_another(void)
{
    struct flow *to_stopped = takes_part(IDLE) ? flow_open(HUB, IDLE, &endless_stream) : NULL;
    struct flow *to_healthy = takes_part(BUSY) ? flow_open(HUB, BUSY, &endless_stream) : NULL;

    if (rank_id() == IDLE) {
        flow_reach(to_stopped, 10);
        flow_fill(to_stopped);
        rank_pause(50 * IR_MS);
        rank_send(HUB, "", 1);
        rank_suspend();
    } else if (rank_id() == HUB) {
        flow_reach(to_stopped, 10);
        rank_receive(IDLE, &(char){0}, 1);
        rank_await_state(IDLE, RANK_SUSPENDED);
        flow_fill(to_stopped);
    }
    if (to_healthy) {
        /* More than the provider holds for one peer, so it must let go of some. */
        flow_reach(to_healthy, 400);
        rank_send(HUB + BUSY - rank_id(), "", 1);
        for (struct wait wait = wait_begin("the other end");
             !rank_has_letter(HUB + BUSY - rank_id()); wait_more(&wait))
            flow_advance(to_healthy);
        flow_close(to_healthy);
    }
    if (rank_id() == HUB)
        rank_resume(IDLE);
    if (to_stopped)
        flow_close(to_stopped);
}

static void first_packet_that_fails_is_tried_again(void)
{
    sim_fail(rank_id(), SIM_SEND, 0, 1, IR_FABRIC);
    connect_and_carry(&sampler);
}

static const struct test_case cases[] = {
    CASE(idle_receiver_is_no_error_when_another_comm_reopens_its_port, 3, SIMULATED | IMPATIENT),
    CASE(idle_sender_is_no_error_when_another_comm_reopens_its_port, 3, SIMULATED | IMPATIENT),
    CASE(ports_that_stay_shut_are_an_error_only_once_no_pair_is_left, 2, SIMULATED | IMPATIENT,
         .rails = 2),
    CASE(lost_write_is_noticed_while_other_comms_keep_the_link_busy, 2, SIMULATED | IMPATIENT),
    CASE(slow_sender_does_not_starve_a_slower_one, 3, SIMULATED | LONG, .rails = 1),
    CASE(stopped_receiver_does_not_stall_writes_to_another, 3, REAL | APART | LONG | IMPATIENT),
    CASE(first_packet_that_fails_is_tried_again, 2, SIMULATED, .rails = 1),
};
CASE_GROUP(recovery, cases);
