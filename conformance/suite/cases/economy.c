/* SPDX-License-Identifier: Apache-2.0 */
/* Work that a healthy or idle job must be spared, without losing its failover. */
#include "conformance/suite/cases/outages.h"
#include "plugin/engine/wire.h"

#define LONG_IDLE (5 * IR_SECOND)

struct way {
    struct channel *channel;
    struct arena arena;
    void *memory;
};

static struct way way_open(unsigned sender, unsigned receiver)
{
    struct way way = {.channel = channel_open(sender, receiver)};

    way.arena = arena_map(MIB, channel_poison(way.channel));
    way.memory = channel_register(way.channel, way.arena.base, way.arena.length);
    return way;
}

static void way_move(const struct way *way, size_t size)
{
    channel_move(way->channel, way->arena.base, size, way->memory);
}

static void way_close(const struct way *way)
{
    rank_barrier();
    channel_deregister(way->channel, way->memory);
    channel_close(way->channel);
    arena_release(way->arena);
}

static void idle_link_sends_nothing_and_its_keeper_dozes(void)
{
    const unsigned seconds = 60;
    struct way way = way_open(SENDER, RECEIVER);

    way_move(&way, 8);
    way_move(&way, MIB);
    rank_pause(LONG_IDLE);

    struct sim_census before = sim_census(rank_id());
    rank_pause(seconds * IR_SECOND);
    struct sim_census after = sim_census(rank_id());
    expect(after.packets == before.packets && after.writes == before.writes,
           "an idle link sent %zu packets", (size_t)(after.packets - before.packets));
    expect(after.keeper_turns - before.keeper_turns <= 5ULL * seconds,
           "the keeper woke %zu times in %u s", (size_t)(after.keeper_turns - before.keeper_turns),
           seconds);
    way_move(&way, MIB);
    way_close(&way);
}

/* The send is done once its packet has left, so only the keeper is there to send it again. */
static void first_call_after_a_doze_wakes_the_keeper(void)
{
    struct way way = way_open(SENDER, RECEIVER);

    for (unsigned round = 0; round < 8; round++) {
        way_move(&way, 8);
        rank_pause(LONG_IDLE + 37 * IR_MS * round);
        rank_barrier();

        uint64_t start = rank_now();
        if (rank_id() == SENDER)
            sim_hold(SENDER, SIM_PACKETS, 0, 1);
        way_move(&way, 8);
        expect(rank_now() - start <= 50 * IR_MS, "a lost packet cost %zu ms",
               (size_t)((rank_now() - start) / IR_MS));
        rank_barrier();
        sim_release(rank_id());
    }
    way_close(&way);
}

static size_t crosswise_hellos;

static size_t count_crosswise(void *argument, unsigned from, uint8_t *packet, size_t length)
{
    const struct ir_hello *hello = (const struct ir_hello *)packet;

    (void)argument, (void)from;
    crosswise_hellos += hello->prefix.type == IR_PACKET_HELLO && hello->lane / 2 != hello->lane % 2;
    return length;
}

static void dozing_peer_is_not_sought_on_every_lane(void)
{
    struct way way = way_open(SENDER, RECEIVER);

    sim_calm_wire(sim_profile()->latency);
    for (unsigned round = 0; round < 8; round++) {
        way_move(&way, MIB);
        rank_pause(LONG_IDLE + 37 * IR_MS * round + (rank_id() == SENDER ? IR_SECOND : 0));
        sim_set_tap(count_crosswise, NULL);
    }
    way_move(&way, MIB);
    expect(!crosswise_hellos, "%zu hellos went crosswise", crosswise_hellos);
    way_close(&way);
}

static unsigned last_lanes[2];

static size_t note_lane(void *argument, unsigned from, uint8_t *packet, size_t length)
{
    const struct ir_header *header = (const struct ir_header *)packet;

    (void)argument;
    if (header->prefix.type == IR_PACKET_RECORDS)
        last_lanes[from] = header->lane;
    return length;
}

/* Each end starts on the lane that it first hears the other on, which the jitter decides. */
static void both_ways_come_to_share_one_lane(void)
{
    uint64_t jitter = sim_find_profile("efa")->jitter;

    sim_calm_wire(sim_profile()->latency);
    sim_profile()->jitter = 10 * jitter;
    sim_set_tap(note_lane, NULL);
    for (unsigned round = 0; round < 16; round++) {
        start_afresh();
        const struct way ways[] = {way_open(0, 1), way_open(1, 0)};

        rank_pause(100 * IR_MS);
        for (unsigned message = 0; message < 8; message++)
            way_move(&ways[message % 2], 8);
        rank_barrier();
        expect(last_lanes[0] == last_lanes[1], "the ends send on lanes %u and %u", last_lanes[0],
               last_lanes[1]);
        way_close(&ways[0]);
        way_close(&ways[1]);
    }
}

static const struct test_case cases[] = {
    CASE(idle_link_sends_nothing_and_its_keeper_dozes, 2, SIMULATED | LONG, .rails = 2),
    CASE(first_call_after_a_doze_wakes_the_keeper, 2, SIMULATED | LONG | HOST, .rails = 2),
    CASE(dozing_peer_is_not_sought_on_every_lane, 2, SIMULATED | LONG | TUNED, .rails = 2),
    CASE(both_ways_come_to_share_one_lane, 2, SIMULATED | UNSTARTED | TUNED, .rails = 2),
};
CASE_GROUP(economy, cases);
