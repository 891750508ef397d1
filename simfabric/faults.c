/* SPDX-License-Identifier: Apache-2.0 */
/* What tests may do to the world. */
#include "simfabric/world.h"

bool sim_count_down(struct sim_countdown *countdown)
{
    if (!countdown->count)
        return false;
    if (countdown->skip) {
        countdown->skip--;
        return false;
    }
    if (countdown->count != SIM_ALL)
        countdown->count--;
    return true;
}

ir_status sim_call_status(struct sim_rank *rank, enum sim_call call, struct ir_cause *why)
{
    rank->census.calls[call]++;
    if (!sim_count_down(&rank->failing[call]))
        return IR_OK;
    return ir_fail(why, rank->failures[call], "a failure that the test planted");
}

void sim_fail(unsigned rank, enum sim_call call, uint32_t skip, uint32_t count, ir_status status)
{
    sim.ranks[rank].failing[call] = (struct sim_countdown){skip, count};
    sim.ranks[rank].failures[call] = status;
}

void sim_kill(unsigned rank)
{
    sim.ranks[rank].killed = true;
}

void sim_suspend(unsigned rank, bool suspended)
{
    sim.ranks[rank].suspended = suspended;
    if (suspended)
        return;
    sim_wake_keeper(&sim.ranks[rank], 0);
    sim_rouse(&sim.ranks[rank]);
}

void sim_unmap(unsigned rank, const void *base, size_t length)
{
    struct sim_region *region, *next;
    struct sim_port *port;

    TAILQ_FOREACH(port, &sim.ranks[rank].ports, in_rank)
        HASH_ITER(hh, port->regions, region, next)
            if ((uintptr_t)region->start < (uintptr_t)base + length &&
                (uintptr_t)base < (uintptr_t)region->start + region->length)
                region->unmapped = true;
}

void sim_cut_nic(unsigned rank, size_t nic, bool cut)
{
    struct sim_nic_state *state = &sim.ranks[rank].nic_states[nic];

    sim_set_condition(state, cut, &state->condition);
}

void sim_block_writes(unsigned rank, size_t nic, bool blocked)
{
    sim.ranks[rank].nic_states[nic].loses_writes = blocked;
}

void sim_refuse_memory(unsigned rank, size_t nic, bool refused)
{
    sim.ranks[rank].nic_states[nic].refuses_memory = refused;
}

void sim_slow_nic(unsigned rank, size_t nic, unsigned factor)
{
    sim.ranks[rank].nic_states[nic].slowness = factor;
}

void sim_hold(unsigned rank, enum sim_traffic kind, uint32_t skip, uint32_t count)
{
    sim.ranks[rank].holding[kind] = (struct sim_countdown){skip, count};
}

size_t sim_held(unsigned rank)
{
    const struct sim_piece *piece;
    size_t count = 0;

    TAILQ_FOREACH(piece, &sim.ranks[rank].held, in_queue)
        count++;
    return count;
}

void sim_release(unsigned number)
{
    struct sim_rank *rank = &sim.ranks[number];
    struct sim_piece *piece, *next;

    memset(rank->holding, 0, sizeof(rank->holding));
    TAILQ_FOREACH_SAFE(piece, &rank->held, in_queue, next)
        sim_launch(piece);
    TAILQ_INIT(&rank->held);
}

void sim_wear_ports(unsigned rank, enum ir_role role, enum ir_port_health health)
{
    struct sim_port *port;

    TAILQ_FOREACH(port, &sim.ranks[rank].ports, in_rank)
        if (port->role == role && port->base.health != IR_PORT_BROKEN)
            port->base.health = health;
}

void sim_set_tap(sim_tap *tap, void *argument)
{
    sim.tap = tap;
    sim.tap_argument = argument;
}

void sim_inject(unsigned rank, const void *packet, size_t length)
{
    struct ir_event event = {.kind = IR_EVENT_PACKET,
                             .bytes = packet,
                             .length = ir_min(length, sim.profile.caps.max_packet)};
    struct sim_port *port;

    TAILQ_FOREACH(port, &sim.ranks[rank].ports, in_rank)
        if (port->role == IR_CONTROL)
            sim_notify(port, event);
}
