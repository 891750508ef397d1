/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The wire. A transfer leaves its NIC piece by piece at the NIC's speed, and each piece then
 * travels alone. Packets travel the same way, but do not queue behind transfers.
 */
#include <stdlib.h>

#include "simfabric/world.h"

enum {
    STRAGGLE_FACTOR = 100,
    RESEND_LATENCIES = 20, /* what a lost piece of a transfer costs */
    MOST_RESENDS = 10,
    REORDER_LATENCIES = 200, /* how far a script's reordering may set a piece back */
    STALE_BYTE = 0xdd,
};

void sim_drop_transfer(struct sim_transfer *transfer)
{
    if (!transfer || --transfer->references)
        return;
    sim_drop_port(transfer->source);
    sim_drop_port(transfer->target);
    free(transfer->snapshot);
    free(transfer);
}

struct sim_piece *sim_new_piece(struct sim_port *source, struct sim_port *target,
                                struct sim_transfer *transfer, size_t room)
{
    struct sim_piece *piece = sim_resize(NULL, 1, sizeof(*piece) + room);

    *piece = (struct sim_piece){
        .transfer = transfer, .source = sim_keep_port(source), .target = sim_keep_port(target)};
    if (transfer)
        transfer->references++;
    return piece;
}

void sim_free_piece(struct sim_piece *piece)
{
    sim_drop_transfer(piece->transfer); // NOLINT(clang-analyzer-unix.Malloc): counted references
    sim_drop_port(piece->source);
    sim_drop_port(piece->target);
    free(piece);
}

void sim_release_source(struct sim_transfer *transfer, const char *error)
{
    struct sim_port *port = transfer->source;

    if (!transfer->holds_source)
        return;
    transfer->holds_source = false;
    TAILQ_REMOVE(&port->transfers, transfer, in_port);
    port->transfer_count--;
    if (port->open && port->front)
        port->front->released(transfer, error);
    else if (port->open)
        sim_notify(port, (struct ir_event){.kind = error ? IR_EVENT_FAILED : IR_EVENT_RELEASED,
                                           .context = transfer->rma.context,
                                           .error = error});
    sim_drop_transfer(transfer);
}

uint64_t sim_flight_time(void)
{
    uint64_t jitter = sim.profile.jitter * (sim_chance(sim.profile.straggle) ? STRAGGLE_FACTOR : 1);

    return sim.profile.latency + (jitter ? sim_random() % jitter : 0);
}

static uint64_t time_on_nic(const struct sim_piece *piece, size_t bytes)
{
    const struct sim_nic_state *nic = sim_nic_of(piece->source);
    uint64_t slowness = nic->slowness * ir_max(nic->condition.ways[IR_OUTGOING].slowness, 1);

    return bytes * 8000 * slowness / sim.profile.mbps;
}

/* A NIC that is slow to receive has a queue of its own, and does not hold up the sender's NIC. */
static uint64_t time_at_target(const struct sim_piece *piece)
{
    struct sim_nic_state *nic = piece->target ? sim_nic_of(piece->target) : NULL;
    uint64_t slowness = nic ? nic->condition.ways[IR_INCOMING].slowness : 0;
    uint64_t time = piece->length * 8000 * slowness / sim.profile.mbps;

    if (!time || !piece->transfer || piece->transfer->is_packet)
        return time;
    nic->receiving_until = ir_max(nic->receiving_until, sim.now) + time;
    sim.last_straggler = ir_max(sim.last_straggler, nic->receiving_until);
    return nic->receiving_until - sim.now;
}

void sim_answer(struct sim_transfer *transfer)
{
    if (!transfer->holds_source)
        return;
    struct sim_piece *piece = sim_new_piece(transfer->source, transfer->target, transfer, 0);
    piece->is_answer = true;
    sim_at(sim.now + sim_way_of(piece).delay + sim_flight_time(), sim_arrive, piece);
}

static void give_up(void *argument)
{
    struct sim_transfer *transfer = argument;

    transfer->broken |= transfer->holds_source && (transfer->is_packet || sim_chance(500));
    transfer->failure = SIM_UNANSWERED;
    sim_release_source(transfer, "the target does not respond");
    sim_drop_transfer(transfer); // NOLINT(clang-analyzer-unix.Malloc): counted references
}

void sim_give_up_at(uint64_t time, struct sim_transfer *transfer)
{
    transfer->references++;
    sim_at(time, give_up, transfer);
}

static void break_transfer(struct sim_transfer *transfer)
{
    if (!transfer->broken && sim.profile.reports_errors)
        sim_answer(transfer);
    transfer->broken = true;
}

/* Where a piece goes in the target's memory, or NULL if the target turns it away. */
static char *target_memory(const struct sim_piece *piece)
{
    const struct ir_rma *rma = &piece->transfer->rma;
    struct sim_port *target = piece->target;
    const struct sim_region *region = sim_find_region(target, rma->key);
    uint64_t offset = region ? rma->remote - region->base.base : 0;
    const char *fault = NULL;

    /* It was meant for an earlier port at this address, which the sender could not know. */
    if (sim.profile.reuses_addresses && rma->key >> 32 != target->serial)
        return NULL;
    if (target->front && !target->front->admits(piece->transfer, region))
        return NULL;
    if (!target->front && target->role != (piece->transfer->is_read ? IR_CONTROL : IR_IN))
        fault = "through the wrong kind of port";
    else if (!region || offset > region->length || rma->length > region->length - offset)
        fault = "with a bad key or range";
    else if (region->unmapped)
        fault = "through a registration of memory that has been unmapped since";
    else if (!target->front && piece->source->open &&
             !sim_find_peer(target, &piece->source->base.address))
        fault = "from an address that it has not inserted";
    else
        return region->start + offset + piece->offset;
    sim_violate("rank %u reached into rank %u %s", piece->source->rank->number,
                target->rank->number, fault);
    return NULL;
}

static bool source_is_readable(const struct sim_transfer *transfer)
{
    if (!transfer->holds_source || transfer->source->rank->killed)
        return false;
    if (sim_region(transfer->rma.region)->unmapped)
        sim_violate("rank %u unmapped a buffer in flight", transfer->source->rank->number);
    return !sim_region(transfer->rma.region)->unmapped;
}

/* Returns false if the piece does not count. */
static bool move_bytes(const struct sim_piece *piece)
{
    const struct sim_transfer *transfer = piece->transfer;
    char *remote = sim_port_works(piece->target) ? target_memory(piece) : NULL;
    char *local = (char *)transfer->rma.local + piece->offset;

    if (!remote)
        return false;
    if (!transfer->is_read) {
        sim_record(SIM_PLACED, piece->target, piece->source, piece->length, remote);
        remote = sim_nic_place(piece->target, remote, piece->length);
    }
    if (piece->carries_bytes) {
        memcpy(remote, piece->bytes, piece->length);
    } else if (!source_is_readable(transfer)) {
        if (!transfer->is_read) /* the target copies whatever is there by now */
            memset(remote, STALE_BYTE, piece->length);
        return false;
    } else if (transfer->is_read) {
        const void *bytes = sim_nic_read(piece->target, remote);
        memmove(sim_nic_place(piece->source, local, piece->length), bytes, piece->length);
    } else {
        memmove(remote, sim_nic_view(piece->source, local), piece->length);
    }
    return true;
}

/* Closing a port ends its tries to get a packet through. */
static bool takes_packet(const struct sim_piece *piece)
{
    const struct sim_transfer *transfer = piece->transfer;

    if (!sim_port_works(piece->target) || (transfer->has_stalled && !transfer->holds_source))
        return false;
    if (transfer->has_stalled)
        sim_record(SIM_RESUMED, piece->target, piece->source, 0, NULL);
    return true;
}

static void place_piece(const struct sim_piece *piece)
{
    struct sim_transfer *transfer = piece->transfer;

    if (!sim_port_works(piece->target))
        transfer->failure = SIM_NO_PORT;
    if (!(transfer->is_packet ? takes_packet(piece) : move_bytes(piece)))
        break_transfer(transfer);
    if (--transfer->travelling || transfer->departed < transfer->rma.length || transfer->broken)
        return;
    if (piece->target->front) {
        piece->target->front->landed(piece);
        return;
    }
    if (!transfer->is_read)
        sim_notify(piece->target, (struct ir_event){.kind = IR_EVENT_LANDED,
                                                    .data = transfer->rma.data,
                                                    .length = transfer->rma.length});
    sim_answer(transfer);
}

void sim_place(struct sim_piece *piece)
{
    if (piece->transfer)
        place_piece(piece);
    else if (sim_port_works(piece->target) && piece->target->role == IR_CONTROL)
        sim_notify(piece->target, (struct ir_event){.kind = IR_EVENT_PACKET,
                                                    .bytes = piece->bytes,
                                                    .length = piece->length});
    sim_free_piece(piece);
}

void sim_deliver(struct sim_piece *piece)
{
    if (piece->is_answer) {
        sim_release_source(piece->transfer,
                           piece->transfer->broken ? "the target refused it or is gone" : NULL);
        sim_free_piece(piece); // NOLINT(clang-analyzer-unix.Malloc): counted references
    } else if (sim_port_works(piece->target) &&
               (sim.profile.manual_progress || (piece->transfer && piece->transfer->awaits_poll))) {
        TAILQ_INSERT_TAIL(&piece->target->arrived, piece, in_queue);
    } else {
        sim_place(piece);
    }
}

void sim_arrive(void *piece)
{
    if (!sim_stall(piece))
        sim_deliver(piece);
}

static void fly(struct sim_piece *piece, const struct ir_way *way, uint64_t delay)
{
    uint32_t loss = sim.profile.caps.connections ? 0 : way->loss; /* a connection has its own way */
    unsigned losses = sim_chance(sim.profile.loss);

    while (losses < MOST_RESENDS && sim_fault_chance(loss))
        losses++;
    if (losses && !piece->transfer) {
        sim_free_piece(piece);
        return;
    }
    delay += time_at_target(piece);
    delay += way->delay + (IR_BIT(losses) - 1) * RESEND_LATENCIES * sim.profile.latency;
    if (sim_fault_chance(way->reorder))
        delay += sim_random() % (REORDER_LATENCIES * sim.profile.latency + 1);
    if (piece->transfer)
        piece->transfer->travelling++;
    sim_at(sim.now + delay + sim_flight_time(), sim_arrive, piece);
}

static void fly_once_or_twice(struct sim_piece *piece, uint64_t delay)
{
    struct ir_way way = sim_way_of(piece);

    if (sim_chance(sim.profile.repeat) || sim_fault_chance(way.duplicate)) {
        size_t room = !piece->transfer || piece->carries_bytes ? piece->length : 0;
        struct sim_piece *twin = sim_new_piece(piece->source, piece->target, piece->transfer, room);
        memcpy(twin, piece, sizeof(*piece) + room);
        fly(twin, &way, delay);
    }
    fly(piece, &way, delay);
}

static size_t next_length(const struct sim_transfer *transfer)
{
    return ir_min(sim.profile.mtu, transfer->rma.length - transfer->departed);
}

static const char *source_bytes(const struct sim_transfer *transfer)
{
    return transfer->snapshot ? transfer->snapshot
                              : sim_nic_view(transfer->source, transfer->rma.local);
}

/* The next piece has left the NIC. `argument` is the empty piece that stands for the transfer. */
static void depart(void *argument)
{
    struct sim_piece *whole = argument;
    struct sim_transfer *transfer = whole->transfer;
    bool pulled = sim.profile.target_pulls || transfer->is_read;
    size_t length = next_length(transfer);

    if (!pulled && !transfer->snapshot &&
        !(sim_port_works(transfer->source) && source_is_readable(transfer))) {
        sim_free_piece(whole);
        return;
    }
    struct sim_piece *piece =
        sim_new_piece(whole->source, whole->target, transfer, pulled ? 0 : length);
    piece->offset = transfer->departed;
    piece->length = length;
    piece->carries_bytes = !pulled;
    if (!pulled)
        memcpy(piece->bytes, source_bytes(transfer) + piece->offset, length);
    transfer->departed += length;
    fly_once_or_twice(piece, 0);

    if (transfer->departed < transfer->rma.length) {
        sim_at(sim.now + time_on_nic(whole, next_length(transfer)), depart, whole);
        return;
    }
    if (sim.profile.early_release && !pulled)
        sim_release_source(transfer, NULL);
    sim_free_piece(whole);
}

void sim_launch(struct sim_piece *piece)
{
    struct sim_nic_state *nic = sim_nic_of(piece->source);

    if (piece->transfer && !piece->transfer->is_packet) {
        uint64_t start = ir_max(sim.now, nic->busy_until);
        nic->busy_until = start + time_on_nic(piece, piece->transfer->rma.length);
        sim_at(start + time_on_nic(piece, next_length(piece->transfer)), depart, piece);
    } else {
        fly_once_or_twice(piece, time_on_nic(piece, piece->length));
    }
}
