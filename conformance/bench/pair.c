/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Latency and bandwidth between rank 0, which leads and keeps the time, and the last rank, which is
 * the likeliest to be on another machine. The plugin and the bare provider take short turns on the
 * same buffers, so that both meet the same noise.
 */
#include <math.h>
#include <sys/param.h>

#include "conformance/bench/bare.h"
#include "conformance/bench/bench.h"
#include "conformance/bench/common.h"
#include "conformance/bench/turn.h"

#define TURN_SECONDS 0.01

enum {
    PLUGIN,
    BARE
};

struct pair {
    struct bench *bench;
    bool leads;
    int peer;
    struct buffers buffers;
    struct plugin_path plugin;
    struct bare_path *bare; /* NULL if there is no baseline */
    int sides;
    struct fifo fifos[SIDES];
};

/* Gives the follower the leader's value. */
static ir_status follow(struct pair *pair, long *value, struct ir_cause *why)
{
    if (pair->leads)
        return team_send(pair->bench->team, pair->peer, value, sizeof(*value), why);
    return team_receive(pair->bench->team, pair->peer, value, sizeof(*value), why);
}

static ir_status wait_for_peer(struct pair *pair, struct ir_cause *why)
{
    char here = 0;
    return team_swap(pair->bench->team, pair->peer, &here, &here, sizeof(here), why);
}

/* The faster of two tries counts, since either may be descheduled. */
static ir_status time_best(struct turn *turn, double *best, struct ir_cause *why)
{
    *best = INFINITY;
    for (int i = 0; i < 2; i++) {
        TRY(turn_take(turn, why));
        *best = fmin(*best, turn->seconds);
    }
    return IR_OK;
}

/* Finds how many messages fill a turn. A stream is never too short to fill the FIFO. */
static ir_status calibrate(struct pair *pair, struct turn *turn, struct ir_cause *why)
{
    long least = turn->benchmark == BENCH_BANDWIDTH ? 2L * turn->fifo->depth : 1;

    for (turn->messages = least;; turn->messages *= 4) {
        double seconds;

        TRY(time_best(turn, &seconds, why));
        long fitting = lround((double)turn->messages * TURN_SECONDS / seconds);
        TRY(follow(pair, &fitting, why));
        if (fitting <= 8 * turn->messages) {
            turn->messages = MAX(fitting, least);
            return IR_OK;
        }
    }
}

/* Uses every slot twice, and sends no fewer messages than a timed turn. */
static ir_status check(struct pair *pair, struct turn turn, uint64_t *wrong, struct ir_cause *why)
{
    turn.checked = true;
    turn.messages = MAX(turn.messages, 2L * turn.fifo->depth);
    TRY(turn_take(&turn, why));
    TRY(team_swap(pair->bench->team, pair->peer, &turn.wrong, wrong, sizeof(*wrong), why));
    *wrong += turn.wrong;
    return IR_OK;
}

/* Gives each side's time for one message. */
static ir_status time_run(const struct pair *pair, struct turn turns[SIDES], long rounds,
                          double seconds[SIDES], struct ir_cause *why)
{
    for (long round = 0; round < rounds; round++) {
        for (int side = 0; side < pair->sides; side++) {
            struct turn *turn = &turns[side];
            int legs = turn->benchmark == BENCH_LATENCY ? 2 : 1;

            TRY(turn_take(turn, why));
            seconds[side] += turn->seconds / (double)(turn->messages * legs * rounds);
        }
    }
    return IR_OK;
}

static ir_status time_runs(const struct pair *pair, struct turn turns[SIDES], struct row *row,
                           struct ir_cause *why)
{
    const struct sweep *sweep = &pair->bench->sweep;
    long rounds = MAX(sweep->turns, howmany(sweep->iterations, turns[PLUGIN].messages));
    double plugin[RUNS], bare[RUNS], ratios[RUNS], extras[RUNS];

    for (int run = 0; run < RUNS; run++) {
        double seconds[SIDES] = {0};

        TRY(time_run(pair, turns, rounds, seconds, why));
        plugin[run] = seconds[PLUGIN];
        bare[run] = seconds[BARE];
        extras[run] = plugin[run] - bare[run];
        ratios[run] =
            turns->benchmark == BENCH_LATENCY ? plugin[run] / bare[run] : bare[run] / plugin[run];
    }
    row->sides[PLUGIN].seconds = spread_of(plugin).median;
    row->sides[BARE].seconds = spread_of(bare).median;
    row->ratio = spread_of(ratios);
    row->extra_seconds = spread_of(extras);
    return IR_OK;
}

static ir_status measure(struct pair *pair, enum benchmark benchmark, size_t size,
                         struct ir_cause *why)
{
    struct row row = {.bytes = size, .count = size, .bus_factor = 1};
    struct turn turns[SIDES];

    results_progress(&pair->bench->results, benchmark_names[benchmark], size);
    for (int side = 0; side < SIDES; side++)
        turns[side] =
            (struct turn){&pair->fifos[side], benchmark, pair->leads, size, .messages = 1};
    for (int side = 0; side < pair->sides; side++) {
        fifo_shape(turns[side].fifo, size);
        TRY(calibrate(pair, &turns[side], why));
        TRY(check(pair, turns[side], &row.sides[side].wrong, why));
    }
    TRY(time_runs(pair, turns, &row, why));
    results_row(&pair->bench->results, &row);
    return IR_OK;
}

static ir_status measure_sizes(struct pair *pair, enum benchmark benchmark, struct ir_cause *why)
{
    const struct sweep *sweep = &pair->bench->sweep;

    if (!sweep->wanted[benchmark])
        return IR_OK;
    results_table(&pair->bench->results, benchmark, pair->sides, 2);
    for (size_t size = sweep->min_bytes; size; size = sweep_next_size(sweep, size))
        TRY(measure(pair, benchmark, size, why));
    return IR_OK;
}

static struct fifo *add_side(struct pair *pair, struct path *path)
{
    struct fifo *fifo = &pair->fifos[pair->sides++];

    *fifo = (struct fifo){
        .path = path,
        .buffers = &pair->buffers,
        .watch = {.team = pair->bench->team, .timeout = pair->bench->timeout, .spin = SPIN_SECONDS},
    };
    fifo_shape(fifo, 1);
    return fifo;
}

static ir_status connect_plugin(struct pair *pair, struct ir_cause *why)
{
    struct plugin_path *path = &pair->plugin;

    TRY(plugin_path_listen(path, &pair->bench->plugin, why));
    TRY(team_swap(pair->bench->team, pair->peer, path->handle, path->handle, sizeof(path->handle),
                  why));
    return plugin_path_connect(path, &pair->buffers, &add_side(pair, &path->path)->watch, why);
}

/* Without a baseline at both ends, the benchmark says why and goes on. */
static ir_status connect_bare(struct pair *pair, struct ir_cause *why)
{
    struct bench *bench = pair->bench;
    struct offer {
        struct bare_card card;
        ir_status status;
        struct ir_cause why;
    } mine = {0}, theirs;

    mine.status =
        bare_open(bench->plugin.device_name, &pair->buffers, &pair->bare, &mine.card, &mine.why);
    TRY(team_swap(bench->team, pair->peer, &mine, &theirs, sizeof(mine), why));
    if (mine.status || theirs.status) {
        results_no_baseline(&bench->results, mine.status ? mine.why.text : theirs.why.text);
        return IR_OK;
    }
    results_baseline(&bench->results, mine.card.provider, mine.card.nic);
    TRY(bare_connect(pair->bare, &theirs.card, why));
    TRY(wait_for_peer(pair, why));

    struct turn first = {add_side(pair, bare_as_path(pair->bare)), BENCH_LATENCY, pair->leads,
                         .size = 1, .messages = 2};
    TRY(turn_take(&first, why));
    bare_unlink(&mine.card);
    return IR_OK;
}

static ir_status run_pair(struct pair *pair, struct ir_cause *why)
{
    TRY(buffers_map(&pair->buffers, sweep_last_size(&pair->bench->sweep), why));
    TRY(connect_plugin(pair, why));
    TRY(connect_bare(pair, why));
    TRY(measure_sizes(pair, BENCH_LATENCY, why));
    TRY(measure_sizes(pair, BENCH_BANDWIDTH, why));
    TRY(wait_for_peer(pair, why));
    bare_close(pair->bare);
    TRY(plugin_path_close(&pair->plugin, why));
    buffers_unmap(&pair->buffers);
    return IR_OK;
}

ir_status pair_run(struct bench *bench, struct ir_cause *why)
{
    struct team *team = bench->team;
    int last = team->size - 1;
    struct pair pair = {.bench = bench, .leads = team->rank == 0, .peer = last - team->rank};

    if (!bench->sweep.wanted[BENCH_LATENCY] && !bench->sweep.wanted[BENCH_BANDWIDTH])
        return IR_OK;
    if (team->rank == 0 || team->rank == last)
        TRY(run_pair(&pair, why));
    return team_barrier(team, why);
}
