/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the plugin costs a process: memory, time to connect, CPU when idle, and how they grow. Rank
 * 0 and the last rank do the same things in step.
 */
#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "conformance/bench/bench.h"
#include "conformance/bench/common.h"
#include "conformance/bench/turn.h"
#include "conformance/bench/usage.h"

#define SETTLE_SECONDS 2.5 /* for a plugin to notice that it is idle */

enum {
    SMALL_BYTES = 8,
    REGISTERED_BYTES = 4096,
    REGISTRATIONS_PER_PAIR = 10,
    BATCH = 20, /* pairs that listen together, as a communicator's channels do */
    SPARE_DESCRIPTORS = 128,
};

struct survey {
    struct bench *bench;
    int peer;
    struct fifo fifo; /* serves every path in turn, so that no two messages have one pattern */
    struct buffers slots;
    struct plugin_path first;
    /* The items that are being measured: */
    struct plugin_path *paths;
    struct buffers buffers;

    struct footprint found;
};

/* How to have many of an item. `use` checks that they work, and is not timed. */
struct handling {
    ir_status (*make)(struct survey *survey, size_t amount, double *seconds, struct ir_cause *why);
    ir_status (*use)(struct survey *survey, size_t amount, struct ir_cause *why);
    ir_status (*destroy)(struct survey *survey, size_t amount, struct ir_cause *why);
};

static ir_status swap(struct survey *survey, void *data, size_t size, struct ir_cause *why)
{
    return team_swap(survey->bench->team, survey->peer, data, data, size, why);
}

static ir_status meet(struct survey *survey, struct ir_cause *why)
{
    return swap(survey, &(char){0}, 1, why);
}

/* Gives both ranks the same choice of their two values. */
static ir_status agree(struct survey *survey, double (*choose)(double, double), double *value,
                       struct ir_cause *why)
{
    double theirs = *value;

    TRY(swap(survey, &theirs, sizeof(theirs), why));
    *value = choose(*value, theirs);
    return IR_OK;
}

/* One message each way. */
static ir_status bounce(struct survey *survey, struct plugin_path *path,
                        const struct buffers *buffers, struct turn *turn, struct ir_cause *why)
{
    struct fifo *fifo = &survey->fifo;

    fifo->path = &path->path;
    fifo->buffers = buffers;
    fifo->slot_bytes = buffers->bytes;
    turn->fifo = fifo;
    turn->benchmark = BENCH_FOOTPRINT;
    turn->leads = survey->bench->team->rank == 0;
    turn->messages = 1;
    return turn_take(turn, why);
}

static ir_status check(struct survey *survey, struct plugin_path *path,
                       const struct buffers *buffers, size_t size, struct ir_cause *why)
{
    struct turn turn = {.size = size, .checked = true};

    TRY(bounce(survey, path, buffers, &turn, why));
    survey->found.wrong += turn.wrong;
    return IR_OK;
}

static ir_status swap_handles(struct survey *survey, struct plugin_path *paths, size_t count,
                              struct ir_cause *why)
{
    for (size_t i = 0; i < count; i++)
        TRY(swap(survey, paths[i].handle, sizeof(paths[i].handle), why));
    return IR_OK;
}

/* The rank that gets its handles first waits for the other, so the shorter time is the true one. */
static ir_status connect_batch(struct survey *survey, struct plugin_path *paths, size_t count,
                               double *total, struct ir_cause *why)
{
    double start = seconds_now();

    for (size_t i = 0; i < count; i++)
        TRY(plugin_path_listen(&paths[i], &survey->bench->plugin, why));
    double seconds = seconds_now() - start;

    TRY(swap_handles(survey, paths, count, why));
    start = seconds_now();
    for (size_t i = 0; i < count; i++)
        TRY(plugin_path_join(&paths[i], &survey->fifo.watch, why));
    seconds += seconds_now() - start;

    TRY(agree(survey, fmin, &seconds, why));
    *total += seconds;
    return IR_OK;
}

static ir_status connect_pairs(struct survey *survey, size_t amount, double *seconds,
                               struct ir_cause *why)
{
    for (size_t i = 0; i < amount; i += BATCH)
        TRY(connect_batch(survey, &survey->paths[i], MIN(amount - i, (size_t)BATCH), seconds, why));
    return IR_OK;
}

/* This also makes a plugin allocate whatever it has put off. */
static ir_status use_pairs(struct survey *survey, size_t amount, struct ir_cause *why)
{
    for (size_t i = 0; i < amount; i++) {
        TRY(plugin_path_register(&survey->paths[i], &survey->slots, why));
        TRY(check(survey, &survey->paths[i], &survey->slots, SMALL_BYTES, why));
    }
    return IR_OK;
}

static ir_status close_pairs(struct survey *survey, size_t amount, struct ir_cause *why)
{
    for (size_t i = 0; i < amount; i++)
        TRY(plugin_path_close(&survey->paths[i], why));
    return IR_OK;
}

/* Registrations come in twos: a page on each of the first pair's comms. */
static struct buffers pages_at(const struct survey *survey, size_t index)
{
    char *const *base = survey->buffers.base;
    size_t offset = index * REGISTERED_BYTES;

    return (struct buffers){{base[SENDING] + offset, base[RECEIVING] + offset}, REGISTERED_BYTES};
}

static ir_status register_pages(struct survey *survey, size_t amount, double *seconds,
                                struct ir_cause *why)
{
    double start = seconds_now();

    for (size_t i = 0; i < amount / DIRECTIONS; i++) {
        struct buffers pages = pages_at(survey, i);
        TRY(plugin_path_register(&survey->paths[i], &pages, why));
    }
    *seconds = seconds_now() - start;
    return IR_OK;
}

static ir_status use_last_pages(struct survey *survey, size_t amount, struct ir_cause *why)
{
    size_t last = amount / DIRECTIONS - 1;
    struct buffers pages = pages_at(survey, last);

    return check(survey, &survey->paths[last], &pages, pages.bytes, why);
}

static ir_status deregister_pages(struct survey *survey, size_t amount, struct ir_cause *why)
{
    for (size_t i = 0; i < amount / DIRECTIONS; i++)
        TRY(plugin_path_deregister(&survey->paths[i], why));
    return IR_OK;
}

static struct buffers cut_to(const struct survey *survey, size_t bytes)
{
    struct buffers cut = survey->buffers;

    cut.bytes = bytes;
    return cut;
}

static ir_status carry_message(struct survey *survey, size_t bytes, double *seconds,
                               struct ir_cause *why)
{
    struct buffers buffers = cut_to(survey, bytes);
    struct turn turn = {.size = bytes};

    TRY(plugin_path_register(survey->paths, &buffers, why));
    TRY(meet(survey, why));
    TRY(bounce(survey, survey->paths, &buffers, &turn, why));
    *seconds = turn.seconds / 2;
    return IR_OK;
}

static ir_status check_message(struct survey *survey, size_t bytes, struct ir_cause *why)
{
    struct buffers buffers = cut_to(survey, bytes);

    return check(survey, survey->paths, &buffers, bytes, why);
}

static ir_status deregister_message(struct survey *survey, size_t bytes, struct ir_cause *why)
{
    (void)bytes;
    return plugin_path_deregister(survey->paths, why);
}

static const struct handling handlings[ITEMS] = {
    [ITEM_PAIR] = {connect_pairs, use_pairs, close_pairs},
    [ITEM_REGISTRATION] = {register_pages, use_last_pages, deregister_pages},
    [ITEM_BYTE] = {carry_message, check_message, deregister_message},
};

/* Gives the totals of one life of these items, and the resident bytes at its height. */
static ir_status live(struct survey *survey, const struct handling *handling, struct cost *total,
                      struct ir_cause *why)
{
    malloc_trim(0); /* or only the larger amount would pay for fresh pages */
    TRY(meet(survey, why));
    TRY(handling->make(survey, total->amount, &total->seconds, why));
    TRY(handling->use(survey, total->amount, why));
    TRY(usage_resident(&total->bytes, why));
    TRY(meet(survey, why));

    double start = seconds_now();
    TRY(handling->destroy(survey, total->amount, why));
    total->teardown_seconds = seconds_now() - start;
    return IR_OK;
}

/* Memory is that of the first run. Later ones would find the plugin's pools already grown. */
static ir_status measure_costs(struct survey *survey, enum item item, size_t usual,
                               struct ir_cause *why)
{
    struct cost *costs = survey->found.costs[item];
    double before, seconds[AMOUNTS][RUNS], teardowns[AMOUNTS][RUNS];

    costs[USUAL].amount = usual;
    costs[TENFOLD].amount = usual * SCALE_UP;
    malloc_trim(0); /* or growth would hide in what has been freed */
    TRY(usage_resident(&before, why));
    for (int run = 0; run < RUNS; run++) {
        for (int i = 0; i < AMOUNTS; i++) {
            struct cost total = {.amount = costs[i].amount};
            double amount = (double)total.amount;

            TRY(live(survey, &handlings[item], &total, why));
            seconds[i][run] = total.seconds / amount;
            teardowns[i][run] = total.teardown_seconds / amount;
            if (run == 0)
                costs[i].bytes = (total.bytes - before) / amount;
        }
    }
    for (int i = 0; i < AMOUNTS; i++) {
        costs[i].seconds = spread_of(seconds[i]).median;
        costs[i].teardown_seconds = spread_of(teardowns[i]).median;
        TRY(agree(survey, fmax, &costs[i].bytes, why));
    }
    return IR_OK;
}

static ir_status measure_idling(struct survey *survey, struct ir_cause *why)
{
    const struct sweep *sweep = &survey->bench->sweep;
    struct footprint *found = &survey->found;

    TRY(connect_pairs(survey, sweep->pairs, &(double){0}, why));
    TRY(use_pairs(survey, sweep->pairs, why));
    TRY(meet(survey, why));
    usage_while_asleep(fmin(sweep->idle, SETTLE_SECONDS));
    found->idle_share = usage_while_asleep(sweep->idle);
    found->idle_seconds = sweep->idle;
    found->idle_pairs = 1 + sweep->pairs;
    TRY(agree(survey, fmax, &found->idle_share, why));
    return close_pairs(survey, sweep->pairs, why);
}

static ir_status measure_on_buffers(struct survey *survey, enum item item, size_t usual,
                                    size_t bytes_each, struct ir_cause *why)
{
    TRY(buffers_map_resident(&survey->buffers, usual * SCALE_UP * bytes_each, why));
    TRY(measure_costs(survey, item, usual, why));
    buffers_unmap(&survey->buffers);
    return IR_OK;
}

/* The paths are written before anything is measured, so that they do not count as growth. */
static ir_status measure_growth(struct survey *survey, struct ir_cause *why)
{
    const struct sweep *sweep = &survey->bench->sweep;
    size_t registrations = (size_t)sweep->pairs * REGISTRATIONS_PER_PAIR;
    size_t count = registrations * SCALE_UP / DIRECTIONS;

    survey->paths = calloc(count, sizeof(*survey->paths));
    if (!survey->paths)
        return ir_no_memory(why);
    for (size_t i = 0; i < count; i++)
        survey->paths[i] = survey->first;
    TRY(measure_costs(survey, ITEM_PAIR, sweep->pairs, why));
    TRY(measure_idling(survey, why));

    for (size_t i = 0; i < count; i++)
        survey->paths[i] = survey->first;
    TRY(measure_on_buffers(survey, ITEM_REGISTRATION, registrations, REGISTERED_BYTES / DIRECTIONS,
                           why));
    return measure_on_buffers(survey, ITEM_BYTE, sweep->max_bytes, 1, why);
}

static ir_status measure_first_pair(struct survey *survey, struct ir_cause *why)
{
    struct footprint *found = &survey->found;

    TRY(buffers_map_resident(&survey->slots, SLOT_BYTES, why));
    TRY(connect_batch(survey, &survey->first, 1, &(double){0}, why));
    TRY(plugin_path_register(&survey->first, &survey->slots, why));
    TRY(check(survey, &survey->first, &survey->slots, SMALL_BYTES, why));
    TRY(check(survey, &survey->first, &survey->slots, SLOT_BYTES, why));
    TRY(usage_resident(&found->with_first_pair, why));
    found->before_plugin = survey->bench->resident_before_plugin;
    TRY(agree(survey, fmax, &found->before_plugin, why));
    return agree(survey, fmax, &found->with_first_pair, why);
}

static ir_status run_survey(struct survey *survey, struct ir_cause *why)
{
    long comms = survey->bench->sweep.pairs * SCALE_UP * DIRECTIONS;

    TRY(usage_allow_descriptors(comms + SPARE_DESCRIPTORS, why));
    results_progress(&survey->bench->results, benchmark_names[BENCH_FOOTPRINT], 0);
    TRY(measure_first_pair(survey, why));
    TRY(measure_growth(survey, why));

    uint64_t theirs = survey->found.wrong;
    TRY(swap(survey, &theirs, sizeof(theirs), why));
    survey->found.wrong += theirs;
    results_footprint(&survey->bench->results, &survey->found);
    TRY(plugin_path_close(&survey->first, why));
    buffers_unmap(&survey->slots);
    return IR_OK;
}

ir_status footprint_run(struct bench *bench, struct ir_cause *why)
{
    struct team *team = bench->team;
    int last = team->size - 1;
    struct survey survey = {
        .bench = bench,
        .peer = last - team->rank,
        .fifo = {.watch = {.team = team, .timeout = bench->timeout, .spin = SPIN_SECONDS},
                 .depth = 1},
    };

    if (!bench->sweep.wanted[BENCH_FOOTPRINT])
        return IR_OK;
    ir_status status = team->rank == 0 || team->rank == last ? run_survey(&survey, why) : IR_OK;
    free(survey.paths);
    return status ? status : team_barrier(team, why);
}
