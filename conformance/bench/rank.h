/* SPDX-License-Identifier: Apache-2.0 */
/* One rank's part in the benchmarks, from loading the plugin to the last line of the report. */
#ifndef CONFORMANCE_BENCH_RANK_H
#define CONFORMANCE_BENCH_RANK_H

#include "conformance/bench/options.h"
#include "conformance/bench/plugin.h"
#include "conformance/bench/report.h"
#include "conformance/bench/team.h"

struct rank {
    struct team *team;
    struct plan plan;
    long timeout;
    struct plugin plugin;
    struct report report;
};

/* On rank 0, a wrong byte anywhere is a failure too. */
ir_status rank_run(const struct options *options, struct team *team, struct ir_cause *why);

/* The benchmarks. Every rank calls each, and each runs what the plan wants of it. */
ir_status pair_run(struct rank *rank, struct ir_cause *why);
ir_status allreduce_run(struct rank *rank, struct ir_cause *why);

#endif
