/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Traffic between two ports as a TCP connection. What meets an outage waits, with all that follows
 * it, for a retransmission that finds both directions open. The kernel does that, so it goes on
 * after the sender has closed its port.
 */
#include <stdlib.h>

#include "simfabric/world.h"

#define FIRST_RETRANSMISSION (200 * IR_MS)
#define LONGEST_RETRANSMISSION (120 * IR_SECOND)
#define FIRST_REDIAL IR_SECOND
#define LONGEST_REDIAL (64 * IR_SECOND) /* then the connect fails, and the provider starts anew */

enum {
    PACKET_SHARE = 64,    /* stuck packets, after which a send gives IR_AGAIN */
    TIMEOUT_CHANCE = 200, /* that a loss is mended by the timer, and not by fast retransmission */
    UNANSWERED_CHANCE = 250, /* that a piece is the last to pass while no acknowledgement returns */
};

struct sim_backlog {
    UT_hash_handle hh;
    uint64_t key;
    struct sim_port *source, *target;
    struct sim_pieces pieces;
    size_t packets;
    uint64_t wait;
};

static uint64_t key_of(const struct sim_port *source, const struct sim_port *target)
{
    return (uint64_t)source->serial << 32 | target->serial;
}

static struct sim_backlog *find_backlog(const struct sim_port *source,
                                        const struct sim_port *target)
{
    uint64_t key = key_of(source, target);
    struct sim_backlog *backlog;

    HASH_FIND(hh, sim.backlogs, &key, sizeof(key), backlog);
    return backlog;
}

static bool round_trip_succeeds(const struct sim_port *source, const struct sim_port *target)
{
    struct ir_way out = sim_way(source, target), back = sim_way(target, source);

    return !out.blocked && !back.blocked && !sim_fault_chance(out.loss) &&
           !sim_fault_chance(back.loss);
}

static void retransmit(void *argument)
{
    struct sim_backlog *backlog = argument;
    struct sim_piece *piece, *next;

    if (!round_trip_succeeds(backlog->source, backlog->target)) {
        backlog->wait = ir_min(2 * backlog->wait, LONGEST_RETRANSMISSION);
        sim_at(sim.now + backlog->wait, retransmit, backlog);
        return;
    }
    HASH_DEL(sim.backlogs, backlog);
    sim_record(SIM_RESUMED, backlog->target, backlog->source, 0, NULL);
    TAILQ_FOREACH_SAFE(piece, &backlog->pieces, in_queue, next)
        sim_deliver(piece);
    sim_drop_port(backlog->source);
    sim_drop_port(backlog->target);
    free(backlog);
}

static struct sim_backlog *start_backlog(const struct sim_piece *piece)
{
    struct sim_backlog *backlog = sim_alloc(sizeof(*backlog));

    *backlog = (struct sim_backlog){.key = key_of(piece->source, piece->target),
                                    .source = sim_keep_port(piece->source),
                                    .target = sim_keep_port(piece->target),
                                    .wait = FIRST_RETRANSMISSION};
    TAILQ_INIT(&backlog->pieces);
    HASH_ADD(hh, sim.backlogs, key, sizeof(backlog->key), backlog);
    sim_at(sim.now + backlog->wait, retransmit, backlog);
    return backlog;
}

static bool gets_stuck(const struct sim_piece *piece)
{
    struct ir_way way = sim_way_of(piece);

    return way.blocked || (sim_fault_chance(way.loss) && sim_chance(TIMEOUT_CHANCE)) ||
           (sim_way(piece->target, piece->source).blocked && sim_chance(UNANSWERED_CHANCE));
}

bool sim_connection_stalls(struct sim_piece *piece)
{
    if (!piece->target)
        return false;

    struct sim_backlog *backlog = find_backlog(piece->source, piece->target);
    if (!backlog && !gets_stuck(piece))
        return false;
    if (!backlog)
        backlog = start_backlog(piece);
    backlog->packets += !piece->transfer;
    sim_record(SIM_STALLED, piece->source, piece->target, piece->length, NULL);
    TAILQ_INSERT_TAIL(&backlog->pieces, piece, in_queue);
    return true;
}

/* Tries that fell due since the last post are made up for now, so a connect needs no timer. */
static bool dial(const struct sim_port *port, struct sim_peer *peer, const struct sim_port *target)
{
    uint64_t mended_at = ir_max(sim_nic_of(port)->mended_at, sim_nic_of(target)->mended_at);

    if (peer->dialled != target->serial) {
        peer->dialled = target->serial;
        peer->redial_at = sim.now;
        peer->redial_wait = FIRST_REDIAL;
    }
    while (peer->redial_at <= sim.now) {
        if (peer->redial_at >= mended_at && round_trip_succeeds(port, target))
            return true;
        peer->redial_at += peer->redial_wait;
        peer->redial_wait =
            peer->redial_wait < LONGEST_REDIAL ? 2 * peer->redial_wait : FIRST_REDIAL;
    }
    return false;
}

bool sim_connection_admits(struct sim_port *port, struct sim_peer *peer)
{
    struct sim_port *target = sim_port_at(&peer->base.address);

    /* A connection that was made swallows posts after its other end has gone. */
    if (!target)
        return peer->connected_to;
    if (peer->connected_to != target->serial) {
        const struct sim_peer *reverse = sim_find_peer(target, &port->base.address);
        if (!(reverse && reverse->connected_to == port->serial) &&
            !(sim_port_works(target) && dial(port, peer, target)))
            return false;
        peer->connected_to = target->serial;
    }
    const struct sim_backlog *backlog = find_backlog(port, target);
    return !backlog || backlog->packets < PACKET_SHARE;
}

bool sim_connections_hold_live_write(void)
{
    const struct sim_backlog *backlog, *next;

    HASH_ITER(hh, sim.backlogs, backlog, next)
        if (sim_holds_live_write(&backlog->pieces))
            return true;
    return false;
}
