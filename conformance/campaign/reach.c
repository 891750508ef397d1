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
/* How long two ranks must be joined for one to be sure of the other's new address. */
#define TIME_TO_TELL IR_SECOND

#define EACH_FAULT(fault, scenario)                                                                \
    for (const struct ir_fault *(fault) = (scenario)->script.faults;                               \
         (fault) && (fault) < (scenario)->script.faults + (scenario)->script.count; (fault)++)

static bool fault_hits_rail(const struct ir_fault *fault, unsigned rank, unsigned rail)
{
    return fault_hits_rank(fault, rank) && (fault->rail == IR_EVERY || fault->rail == (int)rail);
}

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

/* When a rail got the address that it has at `time`. 0 for its first. */
static uint64_t addressed_at(const struct scenario *scenario, unsigned rank, unsigned rail,
                             uint64_t time)
{
    uint64_t last = 0;

    EACH_FAULT(fault, scenario)
        if (fault->new_address && fault_hits_rail(fault, rank, rail) &&
            fault->at + fault->duration <= time)
            last = ir_max(last, fault->at + fault->duration);
    return last;
}

/* The same, for the oldest address of an end's usable rails. IR_NEVER if it has none. */
static uint64_t oldest_address(const struct route *route, enum side side, uint64_t time)
{
    unsigned rank = route->ranks[side], rails = route->scenario->ranks[rank].rails;
    uint64_t oldest = IR_NEVER;

    if (side == RECEIVER && route->needs_handle)
        rails = ir_min(rails, HANDLE_RAILS);
    for (unsigned rail = 0; rail < rails; rail++) {
        struct ir_condition now = ir_script_condition(&route->scenario->script, rank, rail, time);
        if (is_usable(&now))
            oldest = ir_min(oldest, addressed_at(route->scenario, rank, rail, time));
    }
    return oldest;
}

static bool is_in_handle(const struct route *route, uint64_t addressed)
{
    return !addressed || addressed + ADDRESS_LAG <= route->handle_made_at;
}

static bool runs(const struct route *route, enum side side, uint64_t time)
{
    return ir_script_fate(&route->scenario->script, route->ranks[side], time) == IR_RUNS;
}

static bool both_run(const struct route *route, uint64_t time)
{
    return runs(route, SENDER, time) && runs(route, RECEIVER, time);
}

/* Any NIC reaches any other, so two ranks are joined if each has one. */
static bool is_joined(const struct route *route, uint64_t time)
{
    return both_run(route, time) && oldest_address(route, SENDER, time) != IR_NEVER &&
           oldest_address(route, RECEIVER, time) != IR_NEVER;
}

static bool is_in_touch(const struct route *route, uint64_t time)
{
    return !route_is_troubled(route, time);
}

/* One of the two must also know where the other is. Both may have moved at once. */
bool route_is_troubled(const struct route *route, uint64_t time)
{
    if (!is_joined(route, time))
        return true;

    uint64_t sender = oldest_address(route, SENDER, time);
    uint64_t receiver = oldest_address(route, RECEIVER, time);
    if (is_in_handle(route, receiver))
        return false;
    if (route->needs_handle)
        return true;
    return !is_in_handle(route, sender) &&
           route_spell(route, is_in_touch, ir_min(sender, receiver), ir_max(sender, receiver))
                   .total < TIME_TO_TELL;
}

bool route_is_strained(const struct route *route, uint64_t time)
{
    return (runs(route, SENDER, time) || runs(route, RECEIVER, time)) &&
           route_is_troubled(route, time);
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

/* What reaches a paused rank is answered when it runs again. */
static bool has_run_since(const struct route *route, enum side side, uint64_t time)
{
    while (time <= route->now && !runs(route, side, time))
        time = ir_script_next_change(&route->scenario->script, route->ranks[side], time);
    return time <= route->now;
}

bool route_is_passable(const struct route *route, uint64_t time)
{
    return has_run_since(route, SENDER, time) && has_run_since(route, RECEIVER, time) &&
           has_both_ways(route->scenario, route->ranks[SENDER], time) &&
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

static bool lasts(const struct ir_fault *fault)
{
    return fault->duration == IR_NEVER || fault->kind == IR_FAULT_DIE;
}

bool reach_lacks_address(const struct scenario *scenario, unsigned rank, uint64_t time)
{
    for (unsigned rail = 0; rail < scenario->ranks[rank].rails; rail++)
        if (!sim_is_away(&scenario->script, rank, rail, time))
            return false;
    return true;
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
        if (fault_hits_rail(fault, rank, rail) && lasts(fault))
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
