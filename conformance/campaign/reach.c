/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/campaign/reach.h"

#include "simfabric/sim.h"

/* A rail that is worse than this does not count as joining anybody. */
#define USABLE_LOSS (IR_CERTAIN / 20)
#define USABLE_DELAY (100 * IR_MS)
#define USABLE_SLOWNESS 100

#define HANDLE_RAILS 2
/* A handle that is made this soon after a change of address may still name the old one. */
#define ADDRESS_LAG (100 * IR_MS)

static bool is_usable(const struct ir_condition *condition)
{
    for (int direction = 0; direction < IR_DIRECTIONS; direction++) {
        const struct ir_way *way = &condition->ways[direction];
        if (way->blocked || way->loss > USABLE_LOSS || way->delay > USABLE_DELAY ||
            way->slowness > USABLE_SLOWNESS)
            return false;
    }
    return true;
}

static bool handle_names(const struct route *route, unsigned rail, const struct ir_condition *now)
{
    uint64_t then = route->handle_made_at - ir_min(route->handle_made_at, ADDRESS_LAG);

    return rail < HANDLE_RAILS &&
           ir_script_condition(&route->scenario->script, route->ranks[RECEIVER], rail, then)
                   .addresses == now->addresses;
}

static bool has_usable_rail(const struct route *route, enum side side, uint64_t time)
{
    unsigned rank = route->ranks[side];
    bool by_handle = side == RECEIVER && route->handle_made_at != IR_NEVER;

    for (unsigned rail = 0; rail < route->scenario->ranks[rank].rails; rail++) {
        struct ir_condition now = ir_script_condition(&route->scenario->script, rank, rail, time);
        if (is_usable(&now) && (!by_handle || handle_names(route, rail, &now)))
            return true;
    }
    return false;
}

static bool both_run(const struct route *route, uint64_t time)
{
    return ir_script_fate(&route->scenario->script, route->ranks[SENDER], time) == IR_RUNS &&
           ir_script_fate(&route->scenario->script, route->ranks[RECEIVER], time) == IR_RUNS;
}

/* Any NIC reaches any other, so two ranks are joined if each has one. */
bool route_is_troubled(const struct route *route, uint64_t time)
{
    return !both_run(route, time) || !has_usable_rail(route, SENDER, time) ||
           !has_usable_rail(route, RECEIVER, time);
}

static bool has_both_ways(const struct scenario *scenario, unsigned rank, uint64_t time)
{
    bool out = false, in = false;

    for (unsigned rail = 0; rail < scenario->ranks[rank].rails; rail++) {
        struct ir_condition now = ir_script_condition(&scenario->script, rank, rail, time);
        out |= !now.ways[IR_OUTGOING].blocked;
        in |= !now.ways[IR_INCOMING].blocked;
    }
    return out && in;
}

bool route_is_passable(const struct route *route, uint64_t time)
{
    return both_run(route, time) && has_both_ways(route->scenario, route->ranks[SENDER], time) &&
           has_both_ways(route->scenario, route->ranks[RECEIVER], time);
}

struct spell route_spell(const struct route *route, route_test *test, uint64_t from, uint64_t to)
{
    struct spell spell = {.last = from};

    for (uint64_t time = from, next; time < to; time = next) {
        next = to;
        for (int side = 0; side < SIDES; side++)
            next = ir_min(
                next, ir_script_next_change(&route->scenario->script, route->ranks[side], time));
        if (test(route, time))
            spell = (struct spell){spell.total + next - time, next};
    }
    return spell;
}

#define EACH_FAULT(fault, scenario)                                                                \
    for (const struct ir_fault *fault = (scenario)->script.faults;                                 \
         (fault) && (fault) < (scenario)->script.faults + (scenario)->script.count; (fault)++)

static bool lasts(const struct ir_fault *fault)
{
    return fault->duration == IR_NEVER || fault->kind == IR_FAULT_DIE;
}

bool route_lacks_address(const struct route *route, uint64_t time)
{
    for (int side = 0; side < SIDES; side++) {
        unsigned rank = route->ranks[side], rails = route->scenario->ranks[rank].rails, away = 0;
        while (away < rails && sim_is_away(&route->scenario->script, rank, away, time))
            away++;
        if (away == rails)
            return true;
    }
    return false;
}

uint64_t reach_gone_at(const struct scenario *scenario, unsigned rank)
{
    uint64_t time = IR_NEVER;

    EACH_FAULT(fault, scenario)
        if (fault_hits_rank(fault, rank) && ir_fault_is_of_rank(fault) && lasts(fault))
            time = ir_min(time, fault->at);
    return time;
}

uint64_t reach_calm_at(const struct scenario *scenario, unsigned rank)
{
    uint64_t time = 0;

    EACH_FAULT(fault, scenario)
        if (fault_hits_rank(fault, rank))
            time = ir_max(time, fault->at + (lasts(fault) ? 0 : fault->duration));
    return time;
}

uint64_t reach_first_rail_fault(const struct scenario *scenario, unsigned rank)
{
    uint64_t time = IR_NEVER;

    EACH_FAULT(fault, scenario)
        if (fault_hits_rank(fault, rank) && !ir_fault_is_of_rank(fault))
            time = ir_min(time, fault->at);
    return time;
}

bool reach_ends_sound(const struct scenario *scenario, unsigned rank, unsigned rail)
{
    EACH_FAULT(fault, scenario)
        if (fault_hits_rank(fault, rank) && lasts(fault) &&
            (fault->rail == IR_EVERY || fault->rail == (int)rail))
            return false;
    return true;
}

uint64_t reach_longest_delay(const struct scenario *scenario)
{
    uint64_t delay = 0;

    EACH_FAULT(fault, scenario)
        if (fault->kind == IR_FAULT_DELAY)
            delay = ir_max(delay, 4 * fault->time); /* at both ends, in both directions */
    return delay;
}
