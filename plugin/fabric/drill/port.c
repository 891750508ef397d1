/* SPDX-License-Identifier: Apache-2.0 */
/* A wrapped port's life, its peers and its memory. */
#include <stdlib.h>

#include "plugin/fabric/drill/wrapper.h"

ir_status ir_drill_open_port(struct ir_fabric *fabric, size_t nic, unsigned rail, enum ir_role role,
                             struct ir_port **out, struct ir_cause *why)
{
    struct drill_fabric *owner = drill_fabric(fabric);
    struct ir_fabric *inner = owner->inner;
    struct drill_port *port = malloc(sizeof(*port));
    const struct ir_nic *nics;

    if (!port)
        return ir_no_memory(why);
    *port = (struct drill_port){.owner = owner, .rail = rail, .role = role, .addresses = ~0U};

    ir_status status = inner->ops->open_port(inner, nic, rail, role, &port->inner, why);
    if (status) {
        free(port);
        return status;
    }
    inner->ops->list_nics(inner, &nics);
    port->mbps = ir_nic_mbps(&nics[nic]);
    port->base.address = port->inner->address;
    TAILQ_INIT(&port->peers);
    TAILQ_INIT(&port->queues[IR_OUTGOING].items);
    TAILQ_INIT(&port->queues[IR_INCOMING].items);
    TAILQ_INIT(&port->delivered);
    ir_drill_observe(port);
    port->addresses = port->condition.addresses;
    owner->rails |= IR_BIT(rail);
    *out = &port->base;
    return IR_OK;
}

void ir_drill_close_port(struct ir_port *base)
{
    struct drill_port *port = drill_port(base);
    struct drill_peer *peer, *next;

    drill_inner_ops(port)->close_port(port->inner);
    ir_drill_free_items(&port->queues[IR_OUTGOING].items);
    ir_drill_free_items(&port->queues[IR_INCOMING].items);
    ir_drill_free_items(&port->delivered);
    TAILQ_FOREACH_SAFE(peer, &port->peers, in_port, next)
        free(peer);
    free(port);
}

ir_status ir_drill_insert(struct ir_port *base, const struct ir_address *address,
                          struct ir_peer **out, struct ir_cause *why)
{
    struct drill_port *port = drill_port(base);
    struct drill_peer *peer = calloc(1, sizeof(*peer));

    if (!peer)
        return ir_no_memory(why);

    ir_status status =
        drill_inner_ops(port)->insert_address(port->inner, address, &peer->inner, why);
    if (status) {
        free(peer);
        return status;
    }
    peer->base.address = peer->inner->address;
    TAILQ_INSERT_TAIL(&port->peers, peer, in_port);
    ir_drill_begin(port->owner);
    *out = &peer->base;
    return IR_OK;
}

void ir_drill_drop_if_unused(struct drill_port *port, struct drill_peer *peer)
{
    if (!peer->removed || peer->held)
        return;
    drill_inner_ops(port)->remove_address(port->inner, peer->inner);
    TAILQ_REMOVE(&port->peers, peer, in_port);
    free(peer);
}

void ir_drill_remove(struct ir_port *port, struct ir_peer *peer)
{
    drill_peer(peer)->removed = true;
    ir_drill_drop_if_unused(drill_port(port), drill_peer(peer));
    ir_drill_observe(drill_port(port));
}

/* These two may overlap the data path, so they touch nothing of the port that changes. */
ir_status ir_drill_register(struct ir_port *port, const struct ir_extent *extent,
                            struct ir_region **region, struct ir_cause *why)
{
    const struct drill_port *wrapper = drill_port(port);

    return drill_inner_ops(wrapper)->register_memory(wrapper->inner, extent, region, why);
}

void ir_drill_deregister(struct ir_port *port, struct ir_region *region)
{
    const struct drill_port *wrapper = drill_port(port);

    drill_inner_ops(wrapper)->deregister_memory(wrapper->inner, region);
}
