/* SPDX-License-Identifier: Apache-2.0 */
/* Data ports that come back after a fence: for some comms and not yet for others, or not at all. */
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
    memset(spokes.pool.base, spokes.pool.poison, LARGE);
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

/* The sender is left with rail 1 and the receiver with rail 0, and no lane joins those. */
static void ports_that_stay_shut_crosswise_end_in_an_error(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &endless_stream);
    bool sends = rank_id() == SENDER;

    flow_reach(flow, 10);
    sim_wear_ports(rank_id(), sends ? IR_OUT : IR_IN, IR_PORT_BROKEN);
    rank_pause(SHORT_TIMEOUT / 4);
    sim_fail(rank_id(), SIM_OPEN_PORT, sends ? 0 : 1, 1, IR_FABRIC);
    flow_advance(flow);
    sim_fail(rank_id(), SIM_OPEN_PORT, 0, SIM_ALL, IR_FABRIC);

    expect_refusal("a request", flow_try_finish(flow), NCCL_REMOTE_ERROR, "peer");
    flow_close(flow);
}

static void first_packet_that_fails_is_tried_again(void)
{
    sim_fail(rank_id(), SIM_SEND, 0, 1, IR_FABRIC);
    connect_and_carry(&sampler);
}

static const struct test_case cases[] = {
    CASE(idle_receiver_is_no_error_when_another_comm_reopens_its_port, 3, SIMULATED | IMPATIENT),
    CASE(idle_sender_is_no_error_when_another_comm_reopens_its_port, 3, SIMULATED | IMPATIENT),
    CASE(ports_that_stay_shut_crosswise_end_in_an_error, 2, SIMULATED | IMPATIENT, .rails = 2),
    CASE(first_packet_that_fails_is_tried_again, 2, SIMULATED, .rails = 1),
};
CASE_GROUP(reopening, cases);
