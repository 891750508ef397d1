/* SPDX-License-Identifier: Apache-2.0 */
/* Every timed figure is the median of a few runs. */
#ifndef CONFORMANCE_BENCH_SPREAD_H
#define CONFORMANCE_BENCH_SPREAD_H

enum {
    RUNS = 5
};

struct spread {
    double median, min, max;
};

/* Sorts the runs. */
struct spread spread_of(double runs[RUNS]);

#endif
