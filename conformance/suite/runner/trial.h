/* SPDX-License-Identifier: Apache-2.0 */
/* Runs one case under libcheck, in processes of its own, so that nothing it does ends the run. */
#ifndef SUITE_RUNNER_TRIAL_H
#define SUITE_RUNNER_TRIAL_H

#include "conformance/suite/harness/stage.h"

struct outcome {
    enum verdict verdict;
    double seconds;
    char reason[REASON_BYTES]; /* after a pass, what the case observed, if anything */
};

struct outcome trial_run(const struct target *target, const struct test_case *test, double limit);

/* Loads the library as a trial, and gives a bit for each net version that it exports. */
struct outcome trial_find_versions(const struct target *target, double limit, unsigned *versions);

#endif
