/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What faults do between two NICs. Without connections, a packet that meets an outage is lost, and
 * a write waits at the NIC that stopped it, costing nothing until that NIC changes.
 */
#include "simfabric/world.h"

enum {
    GIVE_UP_CHANCE = 400,
    LATE_CHANCE = 300,
};
#define LONGEST_TRY (4 * IR_SECOND)
#define LATEST (500 * IR_MS)

static bool blocks(const struct sim_nic_state *nic, enum ir_direction direction)
{
    const struct ir_way *way = &nic->condition.ways[direction];

    return nic->cut || way->blocked || way->loss == IR_CERTAIN;
}

static uint32_t either(uint32_t a, uint32_t b)
{
    return a + b - (uint32_t)((uint64_t)a * b / IR_CERTAIN);
}

static void add_end(struct ir_way *way, const struct sim_port *port, enum ir_direction direction)
{
    if (!port)
        return;
    const struct ir_way *own = &sim_nic_of(port)->condition.ways[direction];
    way->blocked |= blocks(sim_nic_of(port), direction);
    way->loss = either(way->loss, own->loss);
    way->reorder = either(way->reorder, own->reorder);
    way->duplicate = either(way->duplicate, own->duplicate);
    way->delay += own->delay;
}

struct ir_way sim_way(const struct sim_port *from, const struct sim_port *to)
{
    struct ir_way way = {0};

    add_end(&way, from, IR_OUTGOING);
    add_end(&way, to, IR_INCOMING);
    return way;
}

struct ir_way sim_way_of(const struct sim_piece *piece)
{
    return piece->is_answer ? sim_way(piece->target, piece->source)
                            : sim_way(piece->source, piece->target);
}

bool sim_fault_chance(uint32_t per_million)
{
    return per_million && sim_random() % IR_CERTAIN < per_million;
}

/* Each halving of `most`, down to a thousandth, is as likely as the next. */
static uint64_t some_time(uint64_t most)
{
    uint64_t scale = most >> sim_random() % 11;

    return scale / 2 + sim_random() % (scale / 2);
}

static struct sim_nic_state *blocker_of(const struct sim_piece *piece)
{
    const struct sim_port *from = piece->is_answer ? piece->target : piece->source;
    const struct sim_port *to = piece->is_answer ? piece->source : piece->target;

    if (from && blocks(sim_nic_of(from), IR_OUTGOING))
        return sim_nic_of(from);
    return to && blocks(sim_nic_of(to), IR_INCOMING) ? sim_nic_of(to) : NULL;
}

bool sim_stall(struct sim_piece *piece)
{
    struct sim_transfer *transfer = piece->transfer;

    if (sim.profile.caps.connections)
        return sim_connection_stalls(piece);

    struct sim_nic_state *nic = blocker_of(piece);
    if (!nic)
        return false;
    if (!transfer) {
        sim_free_piece(piece);
        return true;
    }
    if (!transfer->has_stalled && sim.profile.reports_errors && sim_chance(GIVE_UP_CHANCE))
        sim_give_up_at(sim.now + some_time(LONGEST_TRY), transfer);
    if (!transfer->has_stalled && sim.profile.longest_try)
        sim_give_up_at(sim.now + sim.profile.longest_try, transfer);
    transfer->has_stalled = true;
    sim_record(SIM_STALLED, piece->source, piece->target, piece->length, NULL);
    TAILQ_INSERT_TAIL(&nic->stalled, piece, in_queue);
    return true;
}

static void retry_stalled(struct sim_nic_state *nic)
{
    struct sim_piece *piece, *next;

    TAILQ_FOREACH_SAFE(piece, &nic->stalled, in_queue, next) {
        bool late = sim.profile.reports_errors && sim_chance(LATE_CHANCE);
        uint64_t arrival = sim.now + sim_flight_time() + (late ? some_time(LATEST) : 0);
        sim.last_straggler = ir_max(sim.last_straggler, arrival);
        sim_at(arrival, sim_arrive, piece);
    }
    TAILQ_INIT(&nic->stalled);
}

void sim_set_condition(struct sim_nic_state *nic, bool cut, const struct ir_condition *condition)
{
    const bool blocked[IR_DIRECTIONS] = {blocks(nic, IR_OUTGOING), blocks(nic, IR_INCOMING)};

    nic->cut = cut;
    nic->condition = *condition;
    for (int direction = 0; direction < IR_DIRECTIONS; direction++)
        if (blocked[direction] && !blocks(nic, direction)) {
            nic->mended_at = sim.now;
            retry_stalled(nic);
        }
}

bool sim_holds_live_write(const struct sim_pieces *pieces)
{
    const struct sim_piece *piece;

    TAILQ_FOREACH(piece, pieces, in_queue)
        if (piece->transfer && !piece->is_answer && sim_port_works(piece->target))
            return true;
    return false;
}

bool sim_has_late_writes(void)
{
    for (unsigned number = 0; number < sim.rank_count; number++)
        for (size_t nic = 0; nic < sim.ranks[number].nic_count; nic++)
            if (sim_holds_live_write(&sim.ranks[number].nic_states[nic].stalled))
                return true;
    return sim.now < sim.last_straggler || sim_connections_hold_live_write();
}
