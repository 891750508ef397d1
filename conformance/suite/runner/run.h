/* SPDX-License-Identifier: Apache-2.0 */
/* Picks the cases that belong to a target, and runs each on every version and seed asked for. */
#ifndef SUITE_RUNNER_RUN_H
#define SUITE_RUNNER_RUN_H

#include "conformance/suite/runner/report.h"

struct run {
    struct target target; /* its version may be NET_ANY_VERSION, and its seed is the first */
    uint64_t last_seed;
    bool every_version;
    const char *only; /* patterns with commas between them, or NULL */
    double limit;     /* seconds for each case, or 0 to let the runner choose */
};

bool run_is_empty(const struct run *run);
json_t *run_case_names(const struct run *run);
void run_cases(const struct run *run, struct report *report);

#endif
