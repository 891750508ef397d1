/* SPDX-License-Identifier: Apache-2.0 */
/* Tells the results of a run: as text while it goes, or as JSON at its end, and as JUnit XML. */
#ifndef SUITE_RUNNER_REPORT_H
#define SUITE_RUNNER_REPORT_H

#include <jansson.h>
#include <stdio.h>

#include "conformance/suite/runner/trial.h"

struct report {
    bool json;
    bool quiet;  /* the text leaves out passes */
    FILE *junit; /* or NULL */
    json_t *cases;
    unsigned passed, failed, skipped;
    double seconds;
};

void report_add(struct report *report, const struct target *target, const char *name,
                const struct outcome *outcome);
/* Closes the JUnit file. False if that could not be written. */
bool report_finish(struct report *report, const struct target *target);

#endif
