/* SPDX-License-Identifier: Apache-2.0 */
/* What this process posts. Held back, it reaches the provider late, in a poll. */
#include <stdlib.h>

#include "plugin/fabric/drill/wrapper.h"

/* A provider refuses posts to a dead peer for ever. */
#define PACKET_PATIENCE IR_SECOND

enum {
    PEER_ITEMS = 64
};

static ir_status post_to_provider(struct drill_port *port, enum drill_cargo cargo,
                                  struct ir_rma rma, const void *packet, struct ir_cause *why)
{
    const struct ir_fabric_ops *ops = drill_inner_ops(port);

    rma.peer = drill_peer(rma.peer)->inner;
    if (cargo == DRILL_PACKET)
        return ops->send(port->inner, rma.peer, packet, rma.length, why);
    return (cargo == DRILL_WRITE ? ops->write : ops->read)(port->inner, &rma, why);
}

static ir_status post(struct drill_port *port, enum drill_cargo cargo, const struct ir_rma *rma,
                      const void *packet, struct ir_cause *why)
{
    struct drill_peer *peer = drill_peer(rma->peer);

    ir_drill_observe(port);
    if (port->condition.down)
        return ir_fail(why, IR_FABRIC, "posting: Network is down");
    if (ir_drill_way_is_clear(port, IR_OUTGOING))
        return post_to_provider(port, cargo, *rma, packet, why);
    if (peer->held >= PEER_ITEMS) /* a black hole takes any number of packets */
        return packet && port->condition.ways[IR_OUTGOING].blocked ? IR_OK : IR_AGAIN;

    for (unsigned copies = packet ? ir_drill_copies(port, IR_OUTGOING) : 1; copies; copies--) {
        if (!ir_drill_hold(port, IR_OUTGOING, cargo, rma, packet))
            return packet ? IR_OK : ir_no_memory(why); /* a packet may be lost */
        peer->held++;
    }
    return IR_OK;
}

ir_status ir_drill_send(struct ir_port *port, struct ir_peer *peer, const void *packet,
                        size_t length, struct ir_cause *why)
{
    struct ir_rma rma = {.peer = peer, .length = length};

    peer->error = drill_peer(peer)->inner->error;
    return post(drill_port(port), DRILL_PACKET, &rma, packet, why);
}

ir_status ir_drill_write(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why)
{
    return post(drill_port(port), DRILL_WRITE, rma, NULL, why);
}

ir_status ir_drill_read_rma(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why)
{
    return post(drill_port(port), DRILL_READ, rma, NULL, why);
}

/* Once a peer's item is refused, its later ones wait too, and so keep their order. */
static ir_status post_item(struct drill_port *port, struct drill_item *item)
{
    struct drill_peer *peer = drill_peer(item->rma.peer);
    struct ir_cause why;

    if (!ir_drill_has_crossed(port, IR_OUTGOING, item) || peer->refused_in == port->polls)
        return IR_AGAIN;

    ir_status status = post_to_provider(port, item->cargo, item->rma, item->packet, &why);
    if (status != IR_AGAIN)
        return status;
    peer->refused_in = port->polls;
    return item->cargo == DRILL_PACKET && port->now - item->crossed > PACKET_PATIENCE ? IR_REMOTE
                                                                                      : IR_AGAIN;
}

size_t ir_drill_post_held(struct drill_port *port, struct ir_event *events, size_t capacity)
{
    struct drill_queue *queue = &port->queues[IR_OUTGOING];
    struct drill_item *item, *next;
    size_t count = 0;

    TAILQ_FOREACH_SAFE(item, &queue->items, in_queue, next) {
        struct drill_peer *peer = drill_peer(item->rma.peer);
        ir_status status = count < capacity ? post_item(port, item) : IR_AGAIN;

        if (status == IR_AGAIN)
            continue;
        if (status && item->cargo != DRILL_PACKET)
            events[count++] = (struct ir_event){.kind = IR_EVENT_FAILED,
                                                .context = item->rma.context,
                                                .error = "the provider refused it"};
        ir_drill_unqueue(queue, item);
        free(item);
        peer->held--;
        ir_drill_drop_if_unused(port, peer);
    }
    return count;
}
