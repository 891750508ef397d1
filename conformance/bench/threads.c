/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Whether proxy threads get in each other's way. All are rank 0's, and each drives both ends of a
 * pair of comms of its own, so that two threads need only two cores.
 */
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "conformance/bench/bench.h"
#include "conformance/bench/common.h"
#include "conformance/bench/turn.h"

#define TURN_SECONDS 0.025 /* long enough to hide the start of a thread */

struct proxy {
    _Alignas(128) struct buffers buffers; /* no cache line is shared with the next proxy */
    struct plugin_path path;
    struct fifo fifo;
    struct turn turn;
    ir_status status;
    struct ir_cause why;
};

/* The first proxy always works. Each other arrangement adds the proxy of its number. */
struct crew {
    struct bench *bench;
    struct plugin other;
    struct proxy proxies[ARRANGEMENTS];
    long messages; /* in a turn of each proxy */
    struct thread_rates found;
};

static ir_status open_proxy(struct proxy *proxy, const struct bench *bench,
                            const struct plugin *plugin, struct ir_cause *why)
{
    size_t size = bench->sweep.min_bytes;

    proxy->fifo = (struct fifo){
        .path = &proxy->path.path,
        .buffers = &proxy->buffers,
        .watch = {.timeout = bench->timeout, .spin = SPIN_SECONDS},
    };
    TRY(buffers_map(&proxy->buffers, size, why));
    fifo_shape(&proxy->fifo, size);
    TRY(plugin_path_listen(&proxy->path, plugin, why));
    return plugin_path_connect(&proxy->path, &proxy->buffers, &proxy->fifo.watch, why);
}

static void *work(void *argument)
{
    struct proxy *proxy = argument;

    proxy->status = turn_take(&proxy->turn, &proxy->why);
    return NULL;
}

static ir_status work_together(struct proxy *first, struct proxy *second, struct ir_cause *why)
{
    pthread_t thread;

    int error = pthread_create(&thread, NULL, work, second);
    if (error)
        return ir_fail(why, IR_EXHAUSTED, "cannot start a thread: %s", strerror(error));
    ir_status status = turn_take(&first->turn, why);
    pthread_join(thread, NULL);
    if (status || !second->status)
        return status;
    *why = second->why;
    return second->status;
}

/* Gives the time for each message, from the first thread's start to the last one's end. */
static ir_status take_turn(struct crew *crew, int arrangement, bool checked, double *seconds,
                           struct ir_cause *why)
{
    struct proxy *first = &crew->proxies[ONE_THREAD], *second = &crew->proxies[arrangement];
    struct turn turn = {.benchmark = BENCH_THREADS,
                        .size = crew->found.bytes,
                        .messages = crew->messages,
                        .checked = checked};
    bool alone = first == second;

    first->turn = second->turn = turn;
    first->turn.fifo = &first->fifo;
    second->turn.fifo = &second->fifo;

    double start = seconds_now();
    TRY(alone ? turn_take(&first->turn, why) : work_together(first, second, why));
    *seconds = (seconds_now() - start) / (double)(crew->messages * (alone ? 1 : 2));
    crew->found.rates[arrangement].wrong += first->turn.wrong + (alone ? 0 : second->turn.wrong);
    return IR_OK;
}

/* The faster of two tries counts, since the first may have to make connections. */
static ir_status calibrate(struct crew *crew, struct ir_cause *why)
{
    long least = 2L * IN_FLIGHT;
    double seconds[2];

    for (crew->messages = least;; crew->messages *= 4) {
        for (int i = 0; i < 2; i++)
            TRY(take_turn(crew, ONE_THREAD, false, &seconds[i], why));
        long fitting = lround(TURN_SECONDS / fmin(seconds[0], seconds[1]));
        if (fitting <= 8 * crew->messages) {
            crew->messages = MAX(fitting, least);
            return IR_OK;
        }
    }
}

static ir_status time_run(struct crew *crew, double rates[ARRANGEMENTS], struct ir_cause *why)
{
    long turns = crew->bench->sweep.turns;
    double totals[ARRANGEMENTS] = {0}, seconds;

    for (long turn = 0; turn < turns; turn++) {
        for (int i = 0; i < crew->found.arrangements; i++) {
            TRY(take_turn(crew, i, false, &seconds, why));
            totals[i] += seconds;
            rates[i] = (double)(turn + 1) / totals[i];
        }
    }
    return IR_OK;
}

static ir_status measure(struct crew *crew, struct ir_cause *why)
{
    struct thread_rates *found = &crew->found;
    double runs[RUNS][ARRANGEMENTS] = {0}, seconds;

    TRY(calibrate(crew, why));
    for (int i = 0; i < found->arrangements; i++)
        TRY(take_turn(crew, i, true, &seconds, why));
    for (int run = 0; run < RUNS; run++)
        TRY(time_run(crew, runs[run], why));

    for (int i = 0; i < found->arrangements; i++) {
        double rates[RUNS], ratios[RUNS];

        for (int run = 0; run < RUNS; run++) {
            rates[run] = runs[run][i];
            ratios[run] = runs[run][i] / runs[run][ONE_THREAD];
        }
        found->rates[i].messages_per_second = spread_of(rates).median;
        found->rates[i].ratio = spread_of(ratios);
    }
    return IR_OK;
}

/* Without a second device, the benchmark says why and goes on. */
static ir_status run_crew(struct crew *crew, struct ir_cause *why)
{
    struct bench *bench = crew->bench;
    struct thread_rates *found = &crew->found;

    results_progress(&bench->results, benchmark_names[BENCH_THREADS], found->bytes);
    if (!plugin_other_device(&bench->plugin, &crew->other, &found->why_no_other))
        found->other = &crew->other;
    found->arrangements = found->other ? ARRANGEMENTS : OWN_DEVICES;
    for (int i = 0; i < found->arrangements; i++)
        TRY(open_proxy(&crew->proxies[i], bench, i == OWN_DEVICES ? &crew->other : &bench->plugin,
                       why));
    TRY(measure(crew, why));
    results_threads(&bench->results, found);
    for (int i = 0; i < found->arrangements; i++) {
        TRY(plugin_path_close(&crew->proxies[i].path, why));
        buffers_unmap(&crew->proxies[i].buffers);
    }
    return IR_OK;
}

ir_status threads_run(struct bench *bench, struct ir_cause *why)
{
    struct crew crew = {.bench = bench, .found.bytes = bench->sweep.min_bytes};

    if (!bench->sweep.wanted[BENCH_THREADS])
        return IR_OK;
    if (bench->team->rank == 0)
        TRY(run_crew(&crew, why));
    return team_barrier(bench->team, why);
}
