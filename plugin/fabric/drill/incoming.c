/* SPDX-License-Identifier: Apache-2.0 */
/* What reaches this process. */
#include "plugin/fabric/drill/wrapper.h"

enum {
    MOST_HELD = 1024,
    MOST_STALE = 64, /* packets that outlast an outage; later ones are lost */
};

/*
 * Sockets and shm move bytes only while they are polled. So not polling is what stops a write half
 * way, and what lets the rest land after the repair unless the port has been closed.
 */
static bool provider_may_run(const struct drill_port *port)
{
    bool cannot_send = port->role == IR_IN || port->condition.ways[IR_OUTGOING].blocked;
    bool cannot_receive = port->role == IR_OUT || port->condition.ways[IR_INCOMING].blocked;

    return !(cannot_send && cannot_receive) && port->queues[IR_INCOMING].count < MOST_HELD;
}

static bool is_arrival(const struct ir_event *event)
{
    return event->kind == IR_EVENT_PACKET || event->kind == IR_EVENT_LANDED;
}

/* With no memory to hold it, it is lost: a failure may show as silence. */
static void hold_arrival(struct drill_port *port, const struct ir_event *event)
{
    struct ir_rma rma = {.length = event->length, .data = event->data};

    if (event->kind == IR_EVENT_LANDED)
        ir_drill_hold(port, IR_INCOMING, DRILL_WRITE, &rma, NULL);
    else if (!port->condition.ways[IR_INCOMING].blocked ||
             port->queues[IR_INCOMING].count < MOST_STALE)
        for (unsigned copies = ir_drill_copies(port, IR_INCOMING); copies; copies--)
            ir_drill_hold(port, IR_INCOMING, DRILL_PACKET, &rma, event->bytes);
}

static size_t poll_provider(struct drill_port *port, struct ir_event *events, size_t capacity)
{
    size_t found = drill_inner_ops(port)->poll(port->inner, events, capacity);
    size_t kept = 0;

    if (found)
        ir_drill_begin(port->owner);
    ir_drill_observe(port);
    if (ir_drill_way_is_clear(port, IR_INCOMING))
        return found;
    for (size_t i = 0; i < found; i++) {
        if (is_arrival(&events[i]))
            hold_arrival(port, &events[i]);
        else
            events[kept++] = events[i];
    }
    return kept;
}

static size_t deliver_held(struct drill_port *port, struct ir_event *events, size_t capacity)
{
    struct drill_queue *queue = &port->queues[IR_INCOMING];
    struct drill_item *item, *next;
    size_t count = 0;

    TAILQ_FOREACH_SAFE(item, &queue->items, in_queue, next) {
        if (count == capacity || !ir_drill_has_crossed(port, IR_INCOMING, item))
            continue;
        ir_drill_unqueue(queue, item);
        TAILQ_INSERT_TAIL(&port->delivered, item, in_queue);
        events[count++] = (struct ir_event){
            .kind = item->cargo == DRILL_PACKET ? IR_EVENT_PACKET : IR_EVENT_LANDED,
            .data = item->rma.data,
            .length = item->rma.length,
            .bytes = item->cargo == DRILL_PACKET ? item->packet : NULL};
    }
    return count;
}

size_t ir_drill_poll(struct ir_port *base, struct ir_event *events, size_t capacity)
{
    struct drill_port *port = drill_port(base);

    ir_drill_free_items(&port->delivered);
    ir_drill_observe(port);
    port->polls++;

    size_t count = ir_drill_post_held(port, events, capacity);
    count += deliver_held(port, events + count, capacity - count);
    if (count < capacity && provider_may_run(port))
        count += poll_provider(port, events + count, capacity - count);

    for (size_t i = 0; i < count; i++)
        if (is_arrival(&events[i]))
            port->owner->received[port->rail] += events[i].length;
    if (port->now)
        ir_drill_report(port->owner, port->now);
    return count;
}
