/* SPDX-License-Identifier: Apache-2.0 */
/* What a script does at a given time. Where faults of one kind overlap, the worst holds. */
#include "plugin/base/containers.h"
#include "plugin/faults/script.h"

static bool chooses(int choice, unsigned number)
{
    return choice == IR_EVERY || (unsigned)choice == number;
}

static uint64_t end_of(const struct ir_fault *fault)
{
    bool lasts = fault->kind == IR_FAULT_DIE || fault->duration >= IR_NEVER - fault->at;

    return lasts ? IR_NEVER : fault->at + fault->duration;
}

static bool holds(const struct ir_fault *fault, uint64_t time)
{
    if (time < fault->at || time >= end_of(fault))
        return false;
    return fault->kind != IR_FAULT_FLAP || (time - fault->at) % fault->time < fault->time / 2;
}

static void worsen(struct ir_way *way, const struct ir_fault *fault)
{
    switch (fault->kind) {
    case IR_FAULT_LOSS:
        way->loss = (uint32_t)ir_max(way->loss, fault->chance);
        break;
    case IR_FAULT_REORDER:
        way->reorder = (uint32_t)ir_max(way->reorder, fault->chance);
        break;
    case IR_FAULT_DUPLICATE:
        way->duplicate = (uint32_t)ir_max(way->duplicate, fault->chance);
        break;
    case IR_FAULT_DELAY:
        way->delay = ir_max(way->delay, fault->time);
        break;
    case IR_FAULT_SLOW:
        way->slowness = (uint32_t)ir_max(way->slowness, fault->factor);
        break;
    default:
        way->blocked = true;
        break;
    }
}

struct ir_condition ir_script_condition(const struct ir_script *script, unsigned rank,
                                        unsigned rail, uint64_t time)
{
    struct ir_condition condition = {0};

    for (size_t i = 0; i < script->count; i++) {
        const struct ir_fault *fault = &script->faults[i];

        if (ir_fault_is_of_rank(fault) || !chooses(fault->rank, rank) ||
            !chooses(fault->rail, rail))
            continue;
        condition.addresses += fault->new_address && time >= end_of(fault);
        if (!holds(fault, time))
            continue;

        bool down = !ir_fault_has_direction(fault);
        condition.down |= down;
        for (enum ir_direction way = 0; way < IR_DIRECTIONS; way++)
            if (down || fault->direction == way || fault->direction == IR_DIRECTIONS)
                worsen(&condition.ways[way], fault);
    }
    return condition;
}

enum ir_fate ir_script_fate(const struct ir_script *script, unsigned rank, uint64_t time)
{
    enum ir_fate fate = IR_RUNS;

    for (size_t i = 0; i < script->count && fate != IR_DEAD; i++) {
        const struct ir_fault *fault = &script->faults[i];

        if (ir_fault_is_of_rank(fault) && chooses(fault->rank, rank) && holds(fault, time))
            fate = fault->kind == IR_FAULT_DIE ? IR_DEAD : IR_PAUSED;
    }
    return fate;
}

static uint64_t next_edge(const struct ir_fault *fault, uint64_t time)
{
    if (time < fault->at)
        return fault->at;
    if (time >= end_of(fault))
        return IR_NEVER;
    if (fault->kind != IR_FAULT_FLAP)
        return end_of(fault);

    uint64_t phase = (time - fault->at) % fault->time;
    uint64_t wait = (holds(fault, time) ? fault->time / 2 : fault->time) - phase;
    return time + ir_min(wait, end_of(fault) - time);
}

uint64_t ir_script_next_change(const struct ir_script *script, unsigned rank, uint64_t time)
{
    uint64_t next = IR_NEVER;

    for (size_t i = 0; i < script->count; i++)
        if (chooses(script->faults[i].rank, rank))
            next = ir_min(next, next_edge(&script->faults[i], time));
    return next;
}
