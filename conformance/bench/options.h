/* SPDX-License-Identifier: Apache-2.0 */
/* The command line of `ironrail bench`. */
#ifndef CONFORMANCE_BENCH_OPTIONS_H
#define CONFORMANCE_BENCH_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

enum {
    MOST_PROCESSES = 256,
    SCALE_UP = 10, /* from footprint's usual amounts to its large ones */
};

enum benchmark {
    BENCH_LATENCY,
    BENCH_BANDWIDTH,
    BENCH_ALLREDUCE,
    BENCH_FOOTPRINT,
    BENCH_THREADS,
    BENCHMARKS,
};

extern const char *const benchmark_names[BENCHMARKS];

/* What to measure. Every rank follows rank 0's sweep. */
struct sweep {
    bool wanted[BENCHMARKS];
    size_t min_bytes;
    size_t max_bytes;
    long factor;
    long iterations;
    long turns;
    double timeline; /* seconds; 0 unless asked for */
    long pairs;
    double idle; /* seconds */
};

struct options {
    struct sweep sweep;
    const char *plugin;     /* NULL for the one beside this program */
    const char *rendezvous; /* NULL to ask the environment */
    long processes;         /* 0 unless given */
    long device;
    long timeout; /* seconds */
    bool json;
    bool help;
};

/* Says on standard error what is wrong, if anything. */
bool options_parse(int argc, char **argv, struct options *options);
void options_print_help(void);

/* The size that follows `bytes`, or 0 after the last. */
size_t sweep_next_size(const struct sweep *sweep, size_t bytes);
size_t sweep_last_size(const struct sweep *sweep);

#endif
