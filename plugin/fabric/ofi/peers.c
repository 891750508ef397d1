/* SPDX-License-Identifier: Apache-2.0 */
/* A port's peers. Each address enters the provider's table once, however often it is inserted. */
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "plugin/fabric/ofi/backend.h"

enum {
    MOST_REMEMBERED = 2 * IR_MAX_PEERS,
    PEER_STRIPES = 128, /* that the engine lets each peer have in flight */
};

ir_status ir_ofi_enter_in_table(struct ofi_port *port, struct ofi_peer *peer, const void *name,
                                struct ir_cause *why)
{
    int inserted = fi_av_insert(port->av, name, 1, &peer->entry, 0, NULL);

    if (inserted == 1)
        return IR_OK;
    peer->entry = FI_ADDR_NOTAVAIL;
    if (!inserted && port->owner->provider->efa)
        return ir_fail(why, IR_FABRIC,
                       "the NIC refuses the peer's address; is it in another availability zone?");
    return ir_ofi_check(port->owner, "fi_av_insert", inserted ? inserted : -FI_EADDRNOTAVAIL, why);
}

static void free_peer(struct ofi_peer *peer)
{
    if (peer->shm.guard)
        ir_shm_unmap_guard(peer->shm.guard);
    free(peer);
}

static ir_status add_peer(struct ofi_port *port, const struct ir_address *address,
                          struct ofi_peer **out, struct ir_cause *why)
{
    struct ofi_peer *peer = calloc(1, sizeof(*peer));
    ir_status status;

    if (!peer)
        return ir_no_memory(why);
    peer->base.address = *address;
    peer->entry = FI_ADDR_NOTAVAIL;
    HASH_ADD(hh, port->peers, base.address.bytes, address->length, peer);
    if (!IR_HASH_ADDED(peer))
        status = ir_no_memory(why);
    else if (port->shm.guard)
        status = ir_shm_find_peer(port, peer, why);
    else
        status = ir_ofi_enter_in_table(port, peer, peer->base.address.bytes, why);
    if (status) {
        if (IR_HASH_ADDED(peer))
            HASH_DEL(port->peers, peer);
        free_peer(peer);
        return status;
    }
    *out = peer;
    return IR_OK;
}

static void warn_if_crowded(struct ofi_port *port)
{
    const struct ofi_fabric *fabric = port->owner;
    size_t room = port->cq_entries / PEER_STRIPES;

    if (port->crowded || port->role != IR_IN || !fabric->provider->efa ||
        ir_efa_guards_queues(fabric) || port->peers_in_use <= room)
        return;
    port->crowded = true;
    ir_warn(fabric->log,
            "more than %zu peers write to %s, which could overrun its completion queue; "
            "libfabric 2.5 or later rules that out",
            room, fabric->nics[port->nic].name);
}

ir_status ir_ofi_insert(struct ir_port *base, const struct ir_address *address,
                        struct ir_peer **out, struct ir_cause *why)
{
    struct ofi_port *port = ofi_port(base);
    struct ofi_peer *peer;

    if (address->length != base->address.length)
        return ir_fail(why, IR_REMOTE, "the peer's address is of another family (%u bytes, not %u)",
                       address->length, base->address.length);
    HASH_FIND(hh, port->peers, address->bytes, address->length, peer);
    if (!peer) {
        ir_status status = add_peer(port, address, &peer, why);
        if (status)
            return status;
    }
    port->peers_in_use += !peer->users++;
    warn_if_crowded(port);
    *out = &peer->base;
    return IR_OK;
}

/* Before libfabric 2.6, EFA would drop the successor's entry in its place, and later crash. */
static bool has_successor(const struct ofi_peer *peer)
{
    for (const struct ofi_peer *later = peer->hh.next; later; later = later->hh.next)
        if (ir_efa_is_same_queue_pair(&later->base.address, &peer->base.address))
            return true;
    return false;
}

/*
 * Were a removed peer of the efa fabric to return, it would go on from its own count of our sends,
 * and would not repeat the handshake that our writes wait for.
 */
static bool must_stay(const struct ofi_port *port, const struct ofi_peer *peer)
{
    const struct ir_ofi_provider *provider = port->owner->provider;

    return provider->numbers_sends || (provider->efa && has_successor(peer));
}

void ir_ofi_drop_if_unused(struct ofi_port *port, struct ofi_peer *peer)
{
    if (peer->users || peer->posted)
        return;
    if (peer->entry != FI_ADDR_NOTAVAIL) {
        /* shm hands a removed peer's place, still marked as connected, to the next one. */
        if (port->shm.guard)
            return;
        if (must_stay(port, peer)) {
            if (HASH_COUNT(port->peers) > MOST_REMEMBERED && !port->base.health)
                port->base.health = IR_PORT_SPENT;
            return;
        }
        fi_av_remove(port->av, &peer->entry, 1, 0);
    }
    HASH_DEL(port->peers, peer);
    free_peer(peer);
}

void ir_ofi_remove(struct ir_port *base, struct ir_peer *peer)
{
    struct ofi_port *port = ofi_port(base);

    port->peers_in_use -= !--ofi_peer(peer)->users;
    ir_ofi_drop_if_unused(port, ofi_peer(peer));
    if (port->shm.guard)
        ir_shm_assess(port);
}

void ir_ofi_free_peers(struct ofi_port *port)
{
    struct ofi_peer *peer = port->peers;

    HASH_CLEAR(hh, port->peers);
    for (struct ofi_peer *next; peer; peer = next) {
        next = peer->hh.next;
        free_peer(peer);
    }
}
