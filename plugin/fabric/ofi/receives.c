/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A port's stock of receives: for packets, and on efa-direct for peers' writes to use up.
 *
 * On sockets a connection takes one when a packet begins, and keeps it if the rest never comes. So
 * there the stock grows: by one for each peer, and one for each receive that others have overtaken.
 */
#include "plugin/fabric/ofi/backend.h"

enum {
    FOR_WRITES = 1024,
    FOR_STRANGERS = 16,
};

/* A write leaves the receive that it uses up untouched. */
void ir_ofi_init_receives(struct ofi_port *port)
{
    struct ofi_receives *stock = &port->receives;

    stock->room = port->role == IR_CONTROL ? port->owner->base.caps.max_packet : sizeof(uint64_t);
    TAILQ_INIT(&stock->unposted);
    TAILQ_INIT(&stock->waiting);
}

static size_t needed(const struct ofi_port *port)
{
    const struct ir_ofi_provider *provider = port->owner->provider;
    size_t most = port->info->rx_attr->size;

    if (port->role != IR_CONTROL)
        return port->role == IR_IN && port->receives.taken_by_writes ? ir_min(FOR_WRITES, most) : 0;
    if (!provider->sockets)
        return ir_min(provider->receives, most);
    return ir_max(provider->receives,
                  FOR_STRANGERS + HASH_COUNT(port->peers) + port->receives.overtaken);
}

static ssize_t post(struct ofi_port *port, struct ofi_op *op)
{
    return fi_recv(port->ep, op->packet, port->receives.room, op->descriptor, FI_ADDR_UNSPEC, op);
}

IR_STRETCH bool ir_ofi_repost_receives(struct ofi_port *port)
{
    struct ofi_receives *stock = &port->receives;

    for (struct ofi_op *op; (op = TAILQ_FIRST(&stock->unposted));) {
        if (post(port, op))
            return false;
        TAILQ_REMOVE(&stock->unposted, op, in_queue);
        if (port->owner->provider->sockets)
            TAILQ_INSERT_TAIL(&stock->waiting, op, in_queue);
        op->kind = OFI_RECEIVE;
    }
    return true;
}

ir_status ir_ofi_stock_receives(struct ofi_port *port, struct ir_cause *why)
{
    struct ofi_receives *stock = &port->receives;

    while (ir_ofi_repost_receives(port) && stock->count < needed(port)) {
        struct ofi_op *op;
        ir_status status = ir_ofi_take_packet(port, &op, why);
        if (status)
            return status;
        op->kind = OFI_IDLE;
        TAILQ_INSERT_TAIL(&stock->unposted, op, in_queue);
        stock->count++;
    }
    return IR_OK;
}

static void end_wait(struct ofi_receives *stock, struct ofi_op *op)
{
    if (!IR_LISTED(op, in_queue)) {
        stock->overtaken--;
        return;
    }
    for (struct ofi_op *older; (older = TAILQ_FIRST(&stock->waiting)) != op;) {
        IR_DELIST(&stock->waiting, older, in_queue);
        stock->overtaken++;
    }
    TAILQ_REMOVE(&stock->waiting, op, in_queue);
}

void ir_ofi_end_receive(struct ofi_port *port, struct ofi_op *op)
{
    if (port->owner->provider->sockets)
        end_wait(&port->receives, op);
    op->kind = OFI_IDLE;
    TAILQ_INSERT_TAIL(&port->receives.unposted, op, in_queue);
}

void ir_ofi_end_landing(struct ofi_port *port, void *context)
{
    struct ofi_op *op = context;

    if (port->receives.taken_by_writes && op && op->kind == OFI_RECEIVE)
        ir_ofi_end_receive(port, op);
}
