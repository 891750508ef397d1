/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A workload drawn from the seed. Ranks connect at random and move mixed traffic, while some comms
 * are aborted and ranks stop calling for a while. On the simulator, ports also wear out and writes
 * fail. A comm that nobody aborts must deliver everything, and the peer of an aborted one must
 * finish or be told.
 */
#include "conformance/suite/cases/cases.h"

enum {
    ROUNDS = 3,
    MOST_CONNECTIONS = 8,
    NOBODY = MAX_RANKS,
    SCRIPT_STREAM = 1000, /* of the dice; each rank's own whims come from the streams after it */
};

struct connection {
    unsigned sender, receiver;
    struct plan plan;
    unsigned aborter;
    uint64_t abort_after; /* requests done */
};

/* This rank's end of a connection. */
struct end {
    const struct connection *connection;
    struct channel *channel;
    struct flow *flow; /* NULL once closed */
};

static struct plan draw_plan(struct dice *dice)
{
    static const int tag_sets[][NET_MAX_GROUP] = {
        {0, 1, 2, 3, 4, 5, 6, 7},
        {3, 3, 3, 3, 3, 3, 3, 3},
        {-1, 0, -1, INT_MIN, 0x10000, 0, INT_MAX, -1},
    };
    static const size_t ceilings[] = {1, 200, 8 * KIB, 12 * KIB, 64 * KIB, 400 * KIB};
    struct plan plan = {.varied = true};

    plan.size_count = 1 + dice_below(dice, 5);
    for (unsigned i = 0; i < plan.size_count; i++)
        plan.sizes[i] = dice_below(dice, ceilings[dice_below(dice, IR_COUNT(ceilings))]);
    plan.receives = 1 + dice_below(dice, 40);
    plan.group = dice_one_in(dice, 2) ? 1 : 1 + dice_below(dice, NET_MAX_GROUP);
    plan.depth = 1 + dice_below(dice, plan_largest(&plan) > 64 * KIB ? 4 : IR_MAX_RECVS);
    plan.tags = tag_sets[dice_below(dice, IR_COUNT(tag_sets))];
    plan.exact = dice_one_in(dice, 4);
    plan.optional = dice_one_in(dice, 4);
    return plan;
}

static struct connection draw_connection(struct dice *dice, unsigned ranks)
{
    struct connection connection = {.aborter = NOBODY};

    connection.sender = dice_below(dice, ranks);
    connection.receiver = dice_below(dice, ranks);
    connection.plan = draw_plan(dice);
    if (dice_one_in(dice, 3))
        connection.aborter = dice_one_in(dice, 2) ? connection.sender : connection.receiver;
    connection.abort_after = dice_below(dice, connection.plan.receives);
    return connection;
}

static size_t open_ends(const struct connection *connections, size_t count, struct end *ends)
{
    struct channel *channels[2 * MOST_CONNECTIONS];
    size_t mine = 0;

    for (const struct connection *each = connections; each < connections + count; each++)
        if (each->receiver == rank_id())
            ends[mine++] = (struct end){each, channel_listen(each->sender), NULL};
    for (const struct connection *each = connections; each < connections + count; each++)
        if (each->sender == rank_id())
            ends[mine++] = (struct end){each, channel_dial(each->receiver), NULL};
    for (size_t i = 0; i < mine; i++)
        channels[i] = ends[i].channel;
    channels_connect(channels, mine);
    for (size_t i = 0; i < mine; i++)
        ends[i].flow = flow_start(ends[i].channel, &ends[i].connection->plan);
    return mine;
}

static bool advance_end(struct end *end)
{
    const struct connection *connection = end->connection;
    struct flow *flow = end->flow;
    bool progress = flow_advance(flow);
    bool aborts =
        connection->aborter == rank_id() && flow->queue.finished >= connection->abort_after;

    if (connection->aborter == NOBODY || flow->result != NCCL_REMOTE_ERROR)
        expect(flow->result == NCCL_SUCCESS, "a %s from rank %u to rank %u failed with %d",
               end->channel->sends ? "send" : "receive", connection->sender, connection->receiver,
               flow->result);
    if (!aborts && !flow_is_over(flow))
        return progress;
    flow_close(flow);
    end->flow = NULL;
    return true;
}

static void make_mischief(struct dice *whims)
{
    enum ir_port_health health = dice_one_in(whims, 2) ? IR_PORT_SPENT : IR_PORT_BROKEN;
    uint32_t spared = dice_below(whims, 4);

    if (!on_simulator()) {
        rank_pause(IR_US << dice_below(whims, 15));
        return;
    }
    switch (dice_below(whims, 6)) {
    case 0:
        sim_wear_ports(rank_id(), dice_one_in(whims, 2) ? IR_IN : IR_OUT, health);
        break;
    case 1:
        sim_fail(rank_id(), SIM_WRITE_EVENT, spared, 1 + dice_below(whims, 2), IR_FABRIC);
        break;
    case 2:
        sim_fail(rank_id(), dice_one_in(whims, 2) ? SIM_WRITE : SIM_SEND, spared, 1, IR_FABRIC);
        break;
    case 3:
        sim_fail(rank_id(), SIM_SEND, spared, dice_below(whims, 30), IR_AGAIN);
        break;
    default:
        rank_pause(IR_US << dice_below(whims, 19));
    }
}

static void run_ends(struct end *ends, size_t count, struct dice *whims)
{
    struct wait wait = wait_begin("the workload");

    for (size_t open = count; open > 0; wait_more(&wait)) {
        size_t first = dice_below(whims, count);
        bool progress = false;
        open = 0;
        for (size_t i = 0; i < count; i++) {
            struct end *end = &ends[(first + i) % count];
            progress |= end->flow && advance_end(end);
            open += end->flow != NULL;
        }
        if (!progress)
            continue;
        /* Only after progress, so that mischief cannot go on for ever. */
        if (dice_one_in(whims, 16))
            make_mischief(whims);
        wait = wait_begin(wait.what);
    }
}

static void draw_policy(struct ir_policy *policy, struct dice *script, struct dice *whims)
{
    policy->first_count = 0 - (uint64_t)dice_below(script, 40);
    if (dice_one_in(whims, 3))
        policy->stripe_bytes = 4 * KIB << dice_below(whims, 5);
    if (dice_one_in(whims, 3))
        policy->write_credits = 1 + dice_below(whims, 16);
}

static void mixed_workload_survives_aborts_and_faults(void)
{
    struct dice script = shared_dice(SCRIPT_STREAM);
    struct dice whims = shared_dice(SCRIPT_STREAM + 1 + rank_id());
    unsigned ranks = MAX_RANKS - dice_below(&script, 2);

    if (on_simulator())
        draw_policy(sim_policy(rank_id()), &script, &whims);
    rank_start();
    for (int round = 0; round < ROUNDS; round++) {
        struct connection connections[MOST_CONNECTIONS];
        struct end ends[2 * MOST_CONNECTIONS];
        size_t count = 2 + dice_below(&script, MOST_CONNECTIONS - 1);

        for (size_t i = 0; i < count; i++)
            connections[i] = draw_connection(&script, ranks);
        run_ends(ends, open_ends(connections, count, ends), &whims);
    }
}

#define WORKLOAD CASE(mixed_workload_survives_aborts_and_faults, MAX_RANKS, UNSTARTED)

static uint64_t digest_of_workload(uint64_t seed)
{
    static const struct test_case workload = WORKLOAD;

    stage.target.seed = seed;
    stage_perform(&workload);
    return sim_digest();
}

static void seed_decides_every_event(void)
{
    uint64_t seed = stage.target.seed;
    uint64_t digest = digest_of_workload(seed);

    expect(digest_of_workload(seed + 1) != digest, "two seeds gave the same events");
    expect(digest_of_workload(seed) == digest, "one seed gave different events in two runs");
}

static const struct test_case cases[] = {
    WORKLOAD,
    CASE(seed_decides_every_event, 1, SIMULATED | DIRECTS),
};
CASE_GROUP(random, cases);
