/* SPDX-License-Identifier: Apache-2.0 */
/* One rank's part in the benchmarks, from loading the plugin to the last line of the results. */
#ifndef CONFORMANCE_BENCH_BENCH_H
#define CONFORMANCE_BENCH_BENCH_H

#include "conformance/bench/options.h"
#include "conformance/bench/plugin.h"
#include "conformance/bench/results.h"
#include "conformance/bench/team.h"

struct bench {
    struct team *team;
    struct sweep sweep;
    long timeout;
    double resident_before_plugin; /* bytes; only for footprint */
    struct plugin plugin;
    struct results results;
    struct timeline timeline;
};

/* On rank 0, a wrong byte anywhere is a failure too. */
ir_status bench_run(const struct options *options, struct team *team, struct ir_cause *why);

/* The benchmarks. Every rank calls each, and each runs what the sweep wants of it. */
ir_status footprint_run(struct bench *bench, struct ir_cause *why);
ir_status threads_run(struct bench *bench, struct ir_cause *why);
ir_status pair_run(struct bench *bench, struct ir_cause *why);
ir_status allreduce_run(struct bench *bench, struct ir_cause *why);

#endif
