/* SPDX-License-Identifier: Apache-2.0 */
/*
 * NCCL's ring all-reduce, on the CPU. The array is taken in rounds, and a round is cut into one
 * chunk for each rank. A chunk goes once around the ring to be summed and once more to be copied,
 * in slices, so that one slice travels while the next is being added.
 *
 * The elements are integers because a floating-point sum could round a flipped bit away.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "conformance/bench/bench.h"
#include "conformance/bench/common.h"
#include "conformance/bench/fifo.h"

typedef uint32_t element;

enum {
    MOST_SLICES = IN_FLIGHT / 2, /* of a chunk; the ring would jam if they filled every slot */
    LARGEST_SLICE = SLOT_BYTES / sizeof(element),
    WORTHWHILE_SLICE = LARGEST_SLICE / 4,
};

enum {
    OUT_OF_PLACE,
    IN_PLACE
};

struct ring {
    struct team *team;
    struct fifo fifo;
    element *input;
    element *output; /* may be the input */
    size_t count;
    uint64_t seed;
    double wrong_bytes;
};

static void add(element *restrict sum, const element *restrict a, const element *restrict b,
                size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] = a[i] + b[i];
}

/* A slice's steps: 0 sends, those up to size - 1 add, the rest copy, and the last sends nothing. */
static ir_status pass_slice(struct ring *ring, int step, size_t first, size_t count,
                            struct ir_cause *why)
{
    struct fifo *fifo = &ring->fifo;
    int summed_at = ring->team->size - 1;
    bool receives = step > 0, sends = step < 2 * summed_at;
    size_t bytes = count * sizeof(element);
    void *in = ring->input + first, *out = ring->output + first;

    if (receives)
        TRY(fifo_receive(fifo, bytes, &in, why));
    if (sends)
        TRY(fifo_claim(fifo, &out, why));

    if (receives && step <= summed_at)
        add(out, in, ring->input + first, count);
    else
        memcpy(out, in, bytes);
    if (sends && step >= summed_at)
        memcpy(ring->output + first, out, bytes);

    if (receives)
        fifo_release(fifo);
    return sends ? fifo_send(fifo, bytes, why) : IR_OK;
}

static ir_status reduce_round(struct ring *ring, size_t first, size_t count, struct ir_cause *why)
{
    int ranks = ring->team->size, steps = 2 * ranks - 1;
    size_t chunk = howmany(count, (size_t)ranks);
    size_t slices = MIN(howmany(chunk, (size_t)WORTHWHILE_SLICE), (size_t)MOST_SLICES);
    size_t slice = howmany(chunk, slices);

    fifo_expect(&ring->fifo, (steps - 1) * slices);
    for (int step = 0; step < steps; step++) {
        size_t chunk_index = (ring->team->rank + 2 * ranks - step) % ranks;

        /* Slices past the end are sent all the same, empty, as NCCL does. */
        for (size_t i = 0; i < slices; i++) {
            size_t start = MIN((chunk_index * slices + i) * slice, count);
            TRY(pass_slice(ring, step, first + start, MIN(slice, count - start), why));
        }
    }
    return IR_OK;
}

static ir_status allreduce(struct ring *ring, struct ir_cause *why)
{
    size_t round = (size_t)ring->team->size * MOST_SLICES * LARGEST_SLICE;

    for (size_t first = 0; first < ring->count; first += round)
        TRY(reduce_round(ring, first, MIN(round, ring->count - first), why));
    return fifo_drain(&ring->fifo, why);
}

/* Rank r gives r + 1 times the pattern. */
static ir_status checked_allreduce(struct ring *ring, double *wrong, struct ir_cause *why)
{
    uint64_t seed = ++ring->seed, ranks = ring->team->size;
    element own_weight = ring->team->rank + 1, all_weights = ranks * (ranks + 1) / 2;

    for (size_t i = 0; i < ring->count; i++) {
        element value = pattern(seed, i);

        ring->output[i] = ~(value * all_weights);
        ring->input[i] = value * own_weight;
    }
    TRY(allreduce(ring, why));
    for (size_t i = 0; i < ring->count; i++) {
        element difference = ring->output[i] ^ pattern(seed, i) * all_weights;

        if (difference)
            ++*wrong;
        for (; difference; difference >>= CHAR_BIT)
            ring->wrong_bytes += !!(difference & UCHAR_MAX);
    }
    return IR_OK;
}

/* The first check also warms up. The time is the ranks' average, as in nccl-tests. */
static ir_status measure(struct ring *ring, long iterations, struct side *side,
                         struct ir_cause *why)
{
    double wrong = 0;

    TRY(checked_allreduce(ring, &wrong, why));
    TRY(team_barrier(ring->team, why));
    double start = seconds_now();
    for (long i = 0; i < iterations; i++)
        TRY(allreduce(ring, why));
    double seconds = (seconds_now() - start) / (double)iterations;
    TRY(team_sum(ring->team, &seconds, why));

    TRY(checked_allreduce(ring, &wrong, why));
    TRY(team_sum(ring->team, &wrong, why));
    *side = (struct side){.seconds = seconds / ring->team->size, .wrong = (uint64_t)wrong};
    return IR_OK;
}

static size_t elements_in(size_t bytes)
{
    return howmany(bytes, sizeof(element));
}

static ir_status measure_sizes(struct bench *bench, struct ring *ring, element *spare,
                               struct ir_cause *why)
{
    const struct sweep *sweep = &bench->sweep;
    int ranks = bench->team->size;

    results_table(&bench->results, BENCH_ALLREDUCE, SIDES, ranks);
    for (size_t size = sweep->min_bytes; size; size = sweep_next_size(sweep, size)) {
        if (elements_in(size) == ring->count)
            continue;
        ring->count = elements_in(size);
        struct row row = {.bytes = ring->count * sizeof(element),
                          .count = ring->count,
                          .bus_factor = 2.0 * (ranks - 1) / ranks};

        results_progress(&bench->results, benchmark_names[BENCH_ALLREDUCE], row.bytes);
        ring->output = spare;
        TRY(measure(ring, sweep->iterations, &row.sides[OUT_OF_PLACE], why));
        ring->output = ring->input;
        TRY(measure(ring, sweep->iterations, &row.sides[IN_PLACE], why));
        results_row(&bench->results, &row);
    }
    return IR_OK;
}

/* A fault may strike any of them, so every one is checked. */
static ir_status repeat_for_timeline(struct bench *bench, struct ring *ring, element *spare,
                                     struct ir_cause *why)
{
    struct timeline *timeline = &bench->timeline;
    double end = seconds_now() + timeline->seconds, wrong = 0;

    ring->count = elements_in(sweep_last_size(&bench->sweep));
    ring->output = spare;
    timeline->size = ring->count * sizeof(element);
    results_progress(&bench->results, "timeline", timeline->size);
    for (double unfinished = 1; unfinished; timeline->allreduces++) {
        TRY(checked_allreduce(ring, &wrong, why));
        unfinished = seconds_now() < end;
        TRY(team_sum(ring->team, &unfinished, why));
    }
    TRY(team_sum(ring->team, &wrong, why));
    TRY(team_sum(ring->team, &ring->wrong_bytes, why));
    timeline->wrong = (uint64_t)wrong;
    timeline->wrong_bytes = (uint64_t)ring->wrong_bytes;
    return IR_OK;
}

static ir_status run_ring(struct bench *bench, element *input, element *spare, struct ir_cause *why)
{
    struct buffers buffers;
    struct plugin_path path;
    /* There may be more ranks than cores, so this watch yields at once. */
    struct ring ring = {.team = bench->team,
                        .fifo = {.path = &path.path,
                                 .buffers = &buffers,
                                 .watch = {.team = bench->team, .timeout = bench->timeout}},
                        .input = input};

    TRY(buffers_map(&buffers, SLOT_BYTES, why));
    fifo_shape(&ring.fifo, SLOT_BYTES);
    TRY(plugin_path_listen(&path, &bench->plugin, why));
    TRY(team_rotate(bench->team, path.handle, sizeof(path.handle), why));
    TRY(plugin_path_connect(&path, &buffers, &ring.fifo.watch, why));
    TRY((bench->sweep.timeline ? repeat_for_timeline : measure_sizes)(bench, &ring, spare, why));
    TRY(plugin_path_close(&path, why));
    buffers_unmap(&buffers);
    return IR_OK;
}

/* The kernel would promise the memory, and later kill some process for it. */
static bool fits_machine(const struct team *team, size_t bytes)
{
    size_t ranks_here = team->spawned ? team->size : 1;
    return bytes * ranks_here / sysconf(_SC_PAGESIZE) < (size_t)sysconf(_SC_PHYS_PAGES);
}

ir_status allreduce_run(struct bench *bench, struct ir_cause *why)
{
    if (!bench->sweep.wanted[BENCH_ALLREDUCE])
        return IR_OK;

    size_t count = elements_in(sweep_last_size(&bench->sweep)), bytes = 2 * count * sizeof(element);
    element *arrays = fits_machine(bench->team, bytes) ? malloc(bytes) : NULL;
    ir_status status = IR_OK;
    if (!arrays)
        status = ir_fail(why, IR_EXHAUSTED, "no memory for %zu bytes a rank: lower -e", bytes);
    status = team_agree(bench->team, status, why);
    if (arrays && !status)
        status = run_ring(bench, arrays, arrays + count, why);
    free(arrays);
    return status;
}
