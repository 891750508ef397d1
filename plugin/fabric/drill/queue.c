/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One direction of a faulty rail. An item is judged by the condition at the time that it could
 * cross, not the one when it set out, so nothing stays stuck behind a fault that has ended.
 */
#include <stdlib.h>

#include "plugin/fabric/drill/wrapper.h"

#define LONGEST_STRAGGLE (2 * IR_MS)
#define RETRANSMISSION (2 * IR_MS)

static uint64_t draw_below(const struct drill_port *port, uint64_t bound)
{
    return drill_inner_ops(port)->random(port->owner->inner) % bound;
}

static bool happens(const struct drill_port *port, uint32_t chance)
{
    return chance && draw_below(port, IR_CERTAIN) < chance;
}

bool ir_drill_way_is_clear(const struct drill_port *port, enum ir_direction direction)
{
    const struct ir_way *way = &port->condition.ways[direction];

    return !way->blocked && !way->loss && !way->reorder && !way->duplicate && !way->slowness &&
           !way->delay;
}

unsigned ir_drill_copies(const struct drill_port *port, enum ir_direction direction)
{
    const struct ir_way *way = &port->condition.ways[direction];

    return happens(port, way->loss) ? 0 : 1 + happens(port, way->duplicate);
}

bool ir_drill_hold(struct drill_port *port, enum ir_direction direction, enum drill_cargo cargo,
                   const struct ir_rma *rma, const void *packet)
{
    struct drill_queue *queue = &port->queues[direction];
    struct drill_item *item = malloc(sizeof(*item) + (packet ? rma->length : 0));

    if (!item)
        return false;
    *item =
        (struct drill_item){.cargo = cargo, .since = port->now, .crossed = IR_NEVER, .rma = *rma};
    if (packet)
        memcpy(item->packet, packet, rma->length);
    if (happens(port, port->condition.ways[direction].reorder))
        item->since += 1 + draw_below(port, LONGEST_STRAGGLE);
    TAILQ_INSERT_TAIL(&queue->items, item, in_queue);
    queue->count++;
    return true;
}

static uint64_t time_on_wire(const struct drill_port *port, const struct ir_way *way, size_t bytes)
{
    return bytes * 8 * IR_US / port->mbps * way->slowness;
}

bool ir_drill_has_crossed(struct drill_port *port, enum ir_direction direction,
                          struct drill_item *item)
{
    const struct ir_way *way = &port->condition.ways[direction];
    struct drill_queue *queue = &port->queues[direction];

    if (way->blocked) {
        queue->busy_until = port->now;
        return false;
    }
    if (item->crossed != IR_NEVER)
        return true;

    uint64_t start = ir_max(item->since + way->delay, queue->busy_until);
    uint64_t end = start + time_on_wire(port, way, item->rma.length);
    if (start > port->now || queue->taken_in == port->polls)
        return false;
    if (end > port->now) {
        queue->taken_in = port->polls; /* or small items would keep a large one from crossing */
        return false;
    }
    /* Providers send a lost part of a write again, so loss only makes it late. */
    if (item->cargo != DRILL_PACKET && happens(port, way->loss)) {
        item->since = port->now + RETRANSMISSION;
        return false;
    }
    item->crossed = port->now;
    queue->busy_until = end;
    return true;
}

void ir_drill_unqueue(struct drill_queue *queue, struct drill_item *item)
{
    TAILQ_REMOVE(&queue->items, item, in_queue);
    queue->count--;
}

void ir_drill_free_items(struct drill_items *items)
{
    struct drill_item *item, *next;

    TAILQ_FOREACH_SAFE(item, items, in_queue, next)
        free(item);
    TAILQ_INIT(items);
}
