/* SPDX-License-Identifier: Apache-2.0 */
/* Taking a send, a write or a read, after the checks that a strict provider would make. */
#include "simfabric/world.h"

static ir_status refuse(struct sim_port *port, const char *what, struct ir_cause *why)
{
    sim_violate("rank %u %s", port->rank->number, what);
    return ir_fail(why, IR_FABRIC, "the simulator refuses it: this rank %s", what);
}

static ir_status admit(struct sim_port *port, struct ir_peer *given, enum sim_call call,
                       struct ir_cause *why)
{
    struct sim_peer unchecked = {0};
    struct sim_peer *peer = port->front ? &unchecked : sim_inserted_peer(port, given);
    ir_status status = sim_call_status(port->rank, call, why);

    if (!peer)
        return ir_fail(why, IR_FABRIC, "no such peer");
    if (status)
        return status;
    if (sim_nic_of(port)->condition.down)
        return ir_fail(why, IR_FABRIC, "Network is unreachable");
    if (sim.profile.caps.connections && !sim_connection_admits(port, peer))
        return IR_AGAIN;
    if (peer->refusals) {
        peer->refusals--;
        return IR_AGAIN;
    }
    return sim_chance(sim.profile.again) ? IR_AGAIN : IR_OK;
}

static void hold_or_launch(struct sim_piece *piece, bool hold)
{
    if (hold)
        TAILQ_INSERT_HEAD(&piece->source->rank->held, piece, in_queue);
    else
        sim_launch(piece);
}

static struct sim_transfer *new_transfer(struct sim_port *port, const struct ir_rma *rma)
{
    struct sim_transfer *transfer = sim_alloc(sizeof(*transfer));

    *transfer = (struct sim_transfer){.references = 1,
                                      .source = sim_keep_port(port),
                                      .target = sim_keep_port(sim_port_at(&rma->peer->address)),
                                      .rma = *rma,
                                      .holds_source = true};
    TAILQ_INSERT_TAIL(&port->transfers, transfer, in_port);
    port->transfer_count++;
    return transfer;
}

static struct sim_piece *new_packet(struct sim_port *port, const struct ir_peer *peer,
                                    struct sim_transfer *transfer, const void *bytes, size_t length)
{
    struct sim_port *target = sim_port_works(port) ? sim_port_at(&peer->address) : NULL;
    size_t room = sim.tap ? ir_max(sim.profile.caps.max_packet, length) : length;
    struct sim_piece *piece = sim_new_piece(port, target, transfer, room);

    memcpy(piece->bytes, bytes, length);
    piece->length = length;
    piece->carries_bytes = true;
    if (sim.tap)
        piece->length =
            sim.tap(sim.tap_argument, port->rank->number, (uint8_t *)piece->bytes, length);
    port->rank->census.packets++;
    sim_nic_of(port)->bytes += length;
    sim_record(SIM_SENT, port, target, length, NULL);
    return piece;
}

ir_status sim_send(struct ir_port *base, struct ir_peer *peer, const void *packet, size_t length,
                   struct ir_cause *why)
{
    struct sim_port *port = sim_port(base);

    if (port->role != IR_CONTROL || length > sim.profile.caps.max_packet)
        return refuse(port, "sent too large a packet, or one from a data port", why);
    ir_status status = admit(port, peer, SIM_SEND, why);
    if (status)
        return status;

    struct sim_piece *piece = new_packet(port, peer, NULL, packet, length);
    hold_or_launch(piece, sim_count_down(&port->rank->holding[SIM_PACKETS]));
    return IR_OK;
}

ir_status sim_send_reliably(struct sim_port *port, const struct ir_rma *packet,
                            struct ir_cause *why)
{
    ir_status status = admit(port, packet->peer, SIM_SEND, why);

    if (status)
        return status;
    struct sim_transfer *transfer = new_transfer(port, packet);
    transfer->is_packet = true;
    transfer->departed = packet->length;
    port->front->taken(transfer);

    struct sim_piece *piece =
        new_packet(port, packet->peer, transfer, packet->local, packet->length);
    hold_or_launch(piece, sim_count_down(&port->rank->holding[SIM_PACKETS]));
    return IR_OK;
}

/* What is wrong with the initiator's side of a write or a read, or NULL. */
static const char *local_fault(struct sim_port *port, const struct ir_rma *rma)
{
    const struct sim_region *region = rma->region ? sim_find_region(port, rma->region->key) : NULL;
    const struct sim_transfer *other;

    if (!rma->length || rma->length > sim.profile.caps.max_write)
        return "posted an empty or oversized transfer";
    if (!region || &region->base != rma->region || (char *)rma->local < region->start ||
        (char *)rma->local + rma->length > region->start + region->length)
        return "posted a buffer that is not registered on this port";
    if (region->unmapped)
        return "used a registration of memory that has been unmapped since";
    TAILQ_FOREACH(other, &port->transfers, in_port)
        if (other->rma.context == rma->context)
            return "posted a context that is still in use";
    return NULL;
}

/* A withheld write has left its sender, so closing the sender's port cannot call it back. */
static void read_source_now(struct sim_transfer *transfer)
{
    if (sim.profile.target_pulls || transfer->is_read)
        return;
    transfer->snapshot = sim_resize(NULL, 1, transfer->rma.length);
    memcpy(transfer->snapshot, sim_nic_view(transfer->source, transfer->rma.local),
           transfer->rma.length);
    if (sim.profile.early_release)
        sim_release_source(transfer, NULL);
}

static ir_status post_transfer(struct sim_port *port, enum ir_role role, const struct ir_rma *rma,
                               struct ir_cause *why)
{
    struct sim_rank *rank = port->rank;
    bool may_post = port->front || port->role == role;
    const char *fault = may_post ? local_fault(port, rma) : "used the wrong kind of port";
    struct ir_cause ignored;

    if (fault)
        return refuse(port, fault, why);
    ir_status status = admit(port, rma->peer, SIM_WRITE, why);
    if (status || port->transfer_count >= sim.profile.write_queue)
        return status ? status : IR_AGAIN;

    struct sim_transfer *transfer = new_transfer(port, rma);
    transfer->is_read = role == IR_CONTROL;
    if (port->front)
        port->front->taken(transfer);
    rank->census.writes++;
    sim_nic_of(port)->bytes += rma->length;
    sim_record(SIM_WROTE, port, transfer->target, rma->length, rma->local);
    if (sim_nic_of(port)->loses_writes) {
        if (sim.profile.longest_try)
            sim_give_up_at(sim.now + sim.profile.longest_try, transfer);
        return IR_OK;
    }
    if (sim_call_status(rank, SIM_WRITE_EVENT, &ignored)) {
        sim_release_source(transfer, "a failure that the test planted");
        return IR_OK;
    }
    struct sim_piece *whole = sim_new_piece(port, transfer->target, transfer, 0);
    bool hold = sim_count_down(&rank->holding[SIM_WRITES]);
    if (hold)
        read_source_now(transfer);
    hold_or_launch(whole, hold);
    return IR_OK;
}

ir_status sim_write(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why)
{
    return post_transfer(sim_port(port), IR_OUT, rma, why);
}

ir_status sim_read(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why)
{
    return post_transfer(sim_port(port), IR_CONTROL, rma, why);
}
