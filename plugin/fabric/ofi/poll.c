/* SPDX-License-Identifier: Apache-2.0 */
/* Reading a port's completions, and turning them into the seam's events. */
#include "plugin/fabric/ofi/backend.h"

enum {
    EVENT_POLLS = 16, /* polls of a port for each of its event queue */
    POLL_BATCH = 16,
    MOST_RETIRED = 4096,
};

/*
 * An emulated write that has failed may end again, even as a success. With its context in new use,
 * that would release another write's source early. The provider keeps its own record for good too.
 */
static void retire_op(struct ofi_port *port, struct ofi_op *op)
{
    op->kind = OFI_IDLE;
    if (++port->retired_ops > MOST_RETIRED && !port->base.health)
        port->base.health = IR_PORT_SPENT;
}

static void end_post(struct ofi_port *port, struct ofi_peer *peer)
{
    if (--peer->posted)
        return;
    if (port->shm.guard)
        IR_DELIST(&port->shm.busy_peers, peer, shm.in_busy);
    if (!peer->users)
        ir_ofi_drop_if_unused(port, peer);
}

/* `error` is NULL for a success. Those that take `event` return the place of the next. */
static void finish_send(struct ofi_port *port, struct ofi_op *op, const char *error)
{
    op->rma.peer->error = error;
    end_post(port, ofi_peer(op->rma.peer));
    ofi_free_op(&port->packet_ops, op);
}

static struct ir_event *finish_rma(struct ofi_port *port, struct ofi_op *op, const char *error,
                                   struct ir_event *event)
{
    struct ofi_peer *peer = ofi_peer(op->rma.peer);

    event->kind = error ? IR_EVENT_FAILED : IR_EVENT_RELEASED;
    event->context = op->rma.context;
    event->error = error;
    peer->rma_bytes -= op->rma.length;
    end_post(port, peer);
    if (error && port->owner->provider->may_emulate)
        retire_op(port, op);
    else
        ofi_free_op(&port->rma_ops, op);
    return event + 1;
}

static struct ir_event *finish_op(struct ofi_port *port, struct ofi_op *op, size_t length,
                                  const char *error, struct ir_event *event)
{
    /* Providers report some failures twice, or for nobody. */
    if (!op || op->kind == OFI_IDLE)
        return event;
    if (op->kind == OFI_RMA || (op->kind == OFI_SILENT_WRITE && error))
        return finish_rma(port, op, error, event);
    if (op->kind == OFI_RECEIVE) {
        ir_ofi_end_receive(port, op);
        *event = (struct ir_event){.kind = IR_EVENT_PACKET, .bytes = op->packet, .length = length};
        return event + !error;
    }
    if (op->kind == OFI_SEND) {
        finish_send(port, op, error);
    } else {
        op->kind = OFI_RMA;
        TAILQ_INSERT_TAIL(&port->unposted_notices, op, in_queue);
    }
    return event;
}

static struct ir_event *finish_landing(struct ofi_port *port, const struct fi_cq_data_entry *entry,
                                       struct ir_event *event)
{
    uint32_t spare = (uint32_t)(entry->data >> 32);

    ir_ofi_end_landing(port, entry->op_context);
    if (!(entry->flags & FI_REMOTE_CQ_DATA) || (port->shm.guard && !ir_shm_still_open(port, spare)))
        return event;
    event->kind = IR_EVENT_LANDED;
    event->data = (uint32_t)entry->data;
    event->length = port->data_carries_length ? spare : entry->len;
    return event + 1;
}

/* An entry raised by a peer's operation has no post of ours as its context. */
static bool is_remote(const struct ofi_port *port, uint64_t flags)
{
    return port->role == IR_IN || flags & (FI_REMOTE_WRITE | FI_REMOTE_READ);
}

static IR_RARE size_t read_errors(struct ofi_port *port, struct ir_event *events, size_t capacity)
{
    struct ir_event *event = events;

    while (event < events + capacity) {
        struct ofi_cq_error room = {0};
        struct fi_cq_err_entry *entry = &room.known;
        if (fi_cq_readerr(port->cq, entry, 0) != 1)
            break;
        struct ir_ofi_error error = ir_ofi_explain(port->owner, entry->err, entry->prov_errno);
        if (error.fatal)
            ir_ofi_condemn(port, &error);
        if (is_remote(port, entry->flags))
            ir_ofi_end_landing(port, entry->op_context);
        else
            event = finish_op(port, entry->op_context, 0, error.text, event);
    }
    return (size_t)(event - events);
}

static IR_STRETCH size_t finish_entries(struct ofi_port *port,
                                        const struct fi_cq_data_entry *entries, ssize_t count,
                                        struct ir_event *events)
{
    struct ir_event *event = events;

    for (const struct fi_cq_data_entry *entry = entries; entry < entries + count; entry++)
        event = is_remote(port, entry->flags)
                    ? finish_landing(port, entry, event)
                    : finish_op(port, entry->op_context, entry->len, NULL, event);
    return (size_t)(event - events);
}

/* Packets stay valid until the next poll, so only then can their receives be posted again. */
static ssize_t read_queue(struct ofi_port *port, struct fi_cq_data_entry *entries, size_t capacity)
{
    if (!TAILQ_EMPTY(&port->receives.unposted))
        ir_ofi_repost_receives(port);
    return fi_cq_read(port->cq, entries, ir_min(capacity, POLL_BATCH));
}

/* `found` is what read_queue gave. */
static size_t make_events(struct ofi_port *port, const struct fi_cq_data_entry *entries,
                          ssize_t found, struct ir_event *events, size_t capacity)
{
    if (found > 0)
        return finish_entries(port, entries, found, events);
    return found == -FI_EAVAIL ? read_errors(port, events, capacity) : 0;
}

IR_STRETCH size_t ir_ofi_poll(struct ir_port *base, struct ir_event *events, size_t capacity)
{
    struct ofi_port *port = ofi_port(base);
    struct fi_cq_data_entry entries[POLL_BATCH];

    if (port->polls++ % EVENT_POLLS == 0 && port->eq)
        ir_ofi_poll_events(port);
    return make_events(port, entries, read_queue(port, entries, capacity), events, capacity);
}

IR_STRETCH size_t ir_ofi_poll_shm(struct ir_port *base, struct ir_event *events, size_t capacity)
{
    struct ofi_port *port = ofi_port(base);
    struct fi_cq_data_entry entries[POLL_BATCH];

    if (!ir_shm_begin_poll(port))
        return 0;
    ssize_t found = read_queue(port, entries, capacity);
    ir_shm_end_poll(port, found == -FI_EAGAIN);
    return make_events(port, entries, found, events, capacity);
}

static size_t post_notices(struct ofi_port *port, struct ir_event *events, size_t capacity)
{
    struct ir_event *event = events;
    struct ofi_op *op, *next;

    TAILQ_FOREACH_SAFE(op, &port->unposted_notices, in_queue, next) {
        if (event == events + capacity)
            break;
        ssize_t result = ir_ofi_post_notice(port, op);
        if (result == -FI_EAGAIN)
            continue;
        TAILQ_REMOVE(&port->unposted_notices, op, in_queue);
        if (result)
            event = finish_rma(port, op, port->owner->library.strerror((int)-result), event);
    }
    return (size_t)(event - events);
}

size_t ir_ofi_poll_sockets(struct ir_port *base, struct ir_event *events, size_t capacity)
{
    struct ofi_port *port = ofi_port(base);
    struct fi_cq_data_entry entries[POLL_BATCH];
    struct ir_cause ignored;

    if (port->moves !=
        atomic_load_explicit(&port->owner->states[port->nic].moves, memory_order_relaxed))
        base->health = IR_PORT_BROKEN;
    ofi_lock_keys(port);
    ir_ofi_stock_receives(port, &ignored); /* it may grow at the next poll */
    ssize_t found = read_queue(port, entries, capacity);
    ofi_unlock_keys(port);

    size_t count = make_events(port, entries, found, events, capacity);
    return count + post_notices(port, events + count, capacity - count);
}

/* Under a memory checker. A receive holds nothing while it is posted, and then only its packet. */
size_t ir_ofi_poll_checked(struct ir_port *base, struct ir_event *events, size_t capacity)
{
    struct ofi_port *port = ofi_port(base);
    size_t room = port->receives.room;
    struct ofi_op *op;

    TAILQ_FOREACH(op, &port->receives.unposted, in_queue)
        ir_mark_undefined(op->packet, room);

    size_t count = port->owner->unchecked.poll(base, events, capacity);
    for (const struct ir_event *event = events; event < events + count; event++) {
        if (event->kind != IR_EVENT_PACKET)
            continue;
        ir_mark_forbidden(event->bytes, room);
        ir_mark_defined(event->bytes, ir_min(event->length, room));
    }
    return count;
}
