/* SPDX-License-Identifier: Apache-2.0 */
/* Greedy: each edit is tried on a copy, and kept if the failure stays. */
#include "conformance/campaign/shrink.h"

#include "conformance/campaign/crew.h"
#include "conformance/campaign/fields.h"
#include "conformance/cli/cli.h"

enum {
    MOST_TRIES = 4000,
    ENDLESS_TRIES = 6, /* each may take half a minute */
    /* Any edit changes the simulator's luck, so a large one is tried with a few seeds. */
    SEEDS_FOR_A_CUT = 4,
};

struct shrinking {
    struct scenario *best;
    struct verdict *verdict;
    shrink_judge *judge;
    unsigned tries_left, gains;
};

struct verdict shrink_by_running(const struct scenario *scenario, enum oracle broken)
{
    return crew_run_one(scenario, (struct witness){0}, broken == ORACLE_REPLAY);
}

/* Takes over the candidate. */
static bool try_candidate(struct shrinking *state, struct scenario candidate, unsigned seeds)
{
    struct ir_cause why;

    for (; seeds && state->tries_left && !scenario_check(&candidate, &why); seeds--) {
        state->tries_left--;
        cli_progress("shrinking: %zu streams, %zu faults", state->best->stream_count,
                     state->best->script.count);
        struct verdict verdict = state->judge(&candidate, state->verdict->broken);
        if (verdict.broken == state->verdict->broken) {
            scenario_free(state->best);
            *state->best = candidate;
            *state->verdict = verdict;
            state->gains++;
            return true;
        }
        candidate.settings.seed = (candidate.settings.seed + 1) & INT64_MAX;
    }
    scenario_free(&candidate);
    return false;
}

#define CUT(array, count, first, length)                                                           \
    memmove(&(array)[first], &(array)[(first) + (length)],                                         \
            (((count) -= (length)) - (first)) * sizeof(*(array)))

static void cut_streams(struct shrinking *state)
{
    for (size_t length = state->best->stream_count / 2; length; length /= 2)
        for (size_t first = 0; first + length <= state->best->stream_count;) {
            struct scenario candidate = scenario_copy(state->best);
            CUT(candidate.streams, candidate.stream_count, first, length);
            if (!try_candidate(state, candidate, SEEDS_FOR_A_CUT))
                first += length;
        }
}

static void cut_faults(struct shrinking *state)
{
    for (size_t length = state->best->script.count; length; length /= 2)
        for (size_t first = 0; first + length <= state->best->script.count;) {
            struct scenario candidate = scenario_copy(state->best);
            CUT(candidate.script.faults, candidate.script.count, first, length);
            if (!try_candidate(state, candidate, SEEDS_FOR_A_CUT))
                first += length;
        }
}

static bool is_used(const struct scenario *scenario, size_t rank)
{
    for (size_t i = 0; i < scenario->stream_count; i++)
        if (scenario->streams[i].from == rank || scenario->streams[i].to == rank)
            return true;
    return false;
}

static void cut_rank(struct scenario *scenario, size_t rank)
{
    CUT(scenario->ranks, scenario->rank_count, rank, 1);
    scenario->sabotage.rank -= scenario->sabotage.rank > rank;
    for (size_t i = 0; i < scenario->stream_count; i++) {
        scenario->streams[i].from -= scenario->streams[i].from > rank;
        scenario->streams[i].to -= scenario->streams[i].to > rank;
    }
    for (size_t i = scenario->script.count; i--;) {
        struct ir_fault *fault = &scenario->script.faults[i];
        if (fault->rank == (int)rank)
            CUT(scenario->script.faults, scenario->script.count, i, 1);
        else if (fault->rank > (int)rank)
            fault->rank--;
    }
}

static void cut_idle_ranks(struct shrinking *state)
{
    struct scenario candidate = scenario_copy(state->best);

    for (size_t rank = candidate.rank_count; rank--;)
        if (!is_used(&candidate, rank))
            cut_rank(&candidate, rank);
    try_candidate(state, candidate,
                  candidate.rank_count < state->best->rank_count ? 4 * SEEDS_FOR_A_CUT : 0);
}

typedef void *record_finder(struct scenario *scenario, size_t index);

static void *settings_of(struct scenario *scenario, size_t index)
{
    return index ? NULL : &scenario->settings;
}

static void *rank_of(struct scenario *scenario, size_t index)
{
    return index < scenario->rank_count ? &scenario->ranks[index] : NULL;
}

static void *stream_of(struct scenario *scenario, size_t index)
{
    return index < scenario->stream_count ? &scenario->streams[index] : NULL;
}

static bool try_value(struct shrinking *state, record_finder *find, size_t index,
                      const struct field *field, uint64_t value)
{
    if (field_value(field, find(state->best, index)) == value)
        return false;

    struct scenario candidate = scenario_copy(state->best);
    *field_in(field, find(&candidate, index)) = value;
    return try_candidate(state, candidate, 1);
}

/* Halving is for sizes and counts of the workload: a smaller setting is no simpler. */
static void simplify(struct shrinking *state, record_finder *find, const struct field *fields)
{
    for (size_t index = 0; find(state->best, index); index++)
        for (const struct field *field = fields; field->name; field++) {
            if (field->fixed || try_value(state, find, index, field, field->plain))
                continue;
            uint64_t value = field_value(field, find(state->best, index));
            bool halves = fields == stream_fields || field->plain == 1;
            while (halves && field->kind == FIELD_COUNT && (value /= 2) > field->plain &&
                   try_value(state, find, index, field, value))
                continue;
        }
}

/* Keeps one more leading digit each time, so that times end up as round as they can be. */
static void round_time(struct shrinking *state, size_t index, size_t offset)
{
    const struct field field = {.offset = offset};

    for (uint64_t unit = 1000 * IR_SECOND, tried = IR_NEVER; unit > IR_US; unit /= 10) {
        uint64_t time = field_value(&field, &state->best->script.faults[index]);
        uint64_t rounded = time - time % unit;
        if (time == IR_NEVER || rounded == time)
            return;
        if (rounded == tried || (!rounded && offset != offsetof(struct ir_fault, at)))
            continue;
        struct scenario candidate = scenario_copy(state->best);
        *field_in(&field, &candidate.script.faults[index]) = tried = rounded;
        try_candidate(state, candidate, 1);
    }
}

static void simplify_fault(struct shrinking *state, size_t index)
{
    if (state->best->script.faults[index].new_address) {
        struct scenario candidate = scenario_copy(state->best);
        candidate.script.faults[index].new_address = false;
        try_candidate(state, candidate, 1);
    }
    if (state->best->script.faults[index].direction != IR_DIRECTIONS) {
        struct scenario candidate = scenario_copy(state->best);
        candidate.script.faults[index].direction = IR_DIRECTIONS;
        try_candidate(state, candidate, 1);
    }
    round_time(state, index, offsetof(struct ir_fault, at));
    round_time(state, index, offsetof(struct ir_fault, duration));
    round_time(state, index, offsetof(struct ir_fault, time));
}

void shrink(struct scenario *scenario, struct verdict *verdict, shrink_judge *judge)
{
    bool spins = verdict->broken == ORACLE_ENDLESS && !verdict->time;
    struct shrinking state = {scenario, verdict, judge, spins ? ENDLESS_TRIES : MOST_TRIES, 0};

    do {
        state.gains = 0;
        cut_streams(&state);
        cut_idle_ranks(&state);
        cut_faults(&state);
        simplify(&state, stream_of, stream_fields);
        simplify(&state, rank_of, rank_fields);
        simplify(&state, settings_of, settings_fields);
        for (size_t i = 0; i < scenario->script.count; i++)
            simplify_fault(&state, i);
    } while (state.gains && state.tries_left);
}
