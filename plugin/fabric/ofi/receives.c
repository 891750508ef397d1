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

static bool writes_take_receives(const struct ofi_port *port)
{
    return port->info->mode & FI_RX_CQ_DATA;
}

static size_t needed(const struct ofi_port *port)
{
    const struct ir_ofi_provider *provider = port->owner->provider;
    size_t most = port->info->rx_attr->size;

    if (port->role != IR_CONTROL)
        return port->role == IR_IN && writes_take_receives(port) ? ir_min(FOR_WRITES, most) : 0;
    if (!provider->sockets)
        return ir_min(provider->receives, most);
    return ir_max(provider->receives,
                  FOR_STRANGERS + HASH_COUNT(port->peers) + port->receives.overtaken);
}

/* False if the provider takes no more. */
static bool post_all(struct ofi_port *port)
{
    struct ofi_receives *stock = &port->receives;

    for (struct ofi_op *op; (op = TAILQ_FIRST(&stock->unposted));) {
        if (fi_recv(port->ep, op->packet, ofi_packet_room(port), op->descriptor, FI_ADDR_UNSPEC,
                    op))
            return false;
        TAILQ_REMOVE(&stock->unposted, op, in_queue);
        TAILQ_INSERT_TAIL(&stock->waiting, op, in_queue);
        op->kind = OFI_RECEIVE;
    }
    return true;
}

ir_status ir_ofi_post_receives(struct ofi_port *port, struct ir_cause *why)
{
    struct ofi_receives *stock = &port->receives;

    while (post_all(port) && stock->count < needed(port)) {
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

void ir_ofi_end_receive(struct ofi_port *port, struct ofi_op *op)
{
    struct ofi_receives *stock = &port->receives;

    if (IR_LISTED(op, in_queue)) {
        for (struct ofi_op *older; (older = TAILQ_FIRST(&stock->waiting)) != op;) {
            IR_DELIST(&stock->waiting, older, in_queue);
            stock->overtaken++;
        }
        TAILQ_REMOVE(&stock->waiting, op, in_queue);
    } else {
        stock->overtaken--;
    }
    op->kind = OFI_IDLE;
    TAILQ_INSERT_TAIL(&stock->unposted, op, in_queue);
}

void ir_ofi_end_landing(struct ofi_port *port, void *context)
{
    struct ofi_op *op = context;

    if (writes_take_receives(port) && op && op->kind == OFI_RECEIVE)
        ir_ofi_end_receive(port, op);
}
