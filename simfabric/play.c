/* SPDX-License-Identifier: Apache-2.0 */
/* Plays a script of faults. Each rank has one appointment, at its next change. */
#include "simfabric/world.h"

static const struct ir_script no_faults;

bool sim_is_away(const struct ir_script *script, unsigned rank, unsigned rail, uint64_t time)
{
    for (size_t i = 0; i < script->count; i++) {
        const struct ir_fault *fault = &script->faults[i];
        if (fault->new_address && time >= fault->at && time - fault->at < fault->duration &&
            (fault->rank == IR_EVERY || fault->rank == (int)rank) &&
            (fault->rail == IR_EVERY || fault->rail == (int)rail))
            return true;
    }
    return false;
}

static void change_address(struct sim_rank *rank, size_t nic)
{
    struct sim_port *port;

    rank->nic_states[nic].addresses++;
    TAILQ_FOREACH(port, &rank->ports, in_rank)
        if (port->nic == nic)
            port->base.health = IR_PORT_BROKEN;
}

static void update_nic(struct sim_rank *rank, size_t nic, uint64_t time)
{
    struct sim_nic_state *state = &rank->nic_states[nic];
    struct ir_condition condition = ir_script_condition(sim.script, rank->number, nic, time);

    if (condition.addresses > state->condition.addresses)
        change_address(rank, nic);
    /* Some hosts keep the old address to the end, and ports open on it in vain. */
    state->away =
        sim_is_away(sim.script, rank->number, nic, time) && (state->away || sim_chance(500));
    sim_set_condition(state, state->cut, &condition);
}

static void update_when_due(void *argument);

static void update_rank(struct sim_rank *rank)
{
    uint64_t time = sim.now - sim.script_start;
    uint64_t next = ir_script_next_change(sim.script, rank->number, time);
    enum ir_fate fate = ir_script_fate(sim.script, rank->number, time);

    for (size_t nic = 0; nic < rank->nic_count; nic++)
        update_nic(rank, nic, time);
    if (fate == IR_DEAD)
        sim_kill(rank->number);
    else if (fate != rank->fate)
        sim_suspend(rank->number, fate == IR_PAUSED);
    rank->fate = fate;
    rank->script_due = next == IR_NEVER ? IR_NEVER : sim.script_start + next;
    if (next != IR_NEVER)
        sim_at(rank->script_due, update_when_due, rank);
}

static void update_when_due(void *argument)
{
    struct sim_rank *rank = argument;

    if (rank->script_due == sim.now)
        update_rank(rank);
}

void sim_play(const struct ir_script *script)
{
    sim.script = script ? script : &no_faults;
    sim.script_start = sim.now;
    for (unsigned number = 0; number < sim.rank_count; number++)
        update_rank(&sim.ranks[number]);
}
