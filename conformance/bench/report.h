/* SPDX-License-Identifier: Apache-2.0 */
/* The results: tables in nccl-tests' columns, printed as they come, or one JSON document. */
#ifndef CONFORMANCE_BENCH_REPORT_H
#define CONFORMANCE_BENCH_REPORT_H

#include <jansson.h>
#include <stdint.h>

#include "conformance/bench/log.h"
#include "conformance/bench/options.h"
#include "conformance/bench/plugin.h"

enum report_style {
    REPORT_NOTHING,
    REPORT_TABLES,
    REPORT_JSON,
};

struct report {
    enum report_style style;
    json_t *document;
    json_t *rows; /* of the current table */
    enum benchmark benchmark;
    int sides;
    uint64_t wrong;
};

/* A row has two sides: the plugin and the bare provider, or out-of-place and in-place. */
enum {
    SIDES = 2
};

struct spread {
    double median, min, max;
};

struct row {
    size_t bytes;
    size_t count;      /* of elements */
    double bus_factor; /* how many times each byte crosses a link */
    struct side {
        double seconds; /* for one operation */
        uint64_t wrong;
    } sides[SIDES];
    struct spread ratio; /* of the plugin to the bare provider */
};

void report_open(struct report *report, enum report_style style);
/* `failure` is NULL after a success. */
void report_close(struct report *report, const char *failure);

/* `bytes` is left out if 0. */
void report_progress(const struct report *report, const char *activity, size_t bytes);

void report_plugin(struct report *report, const struct plugin *plugin, int ranks);
void report_baseline(struct report *report, const char *provider, const char *nic);
void report_no_baseline(struct report *report, const char *reason);
void report_table(struct report *report, enum benchmark benchmark, int sides, int ranks);
void report_row(struct report *report, const struct row *row);
void report_rails(struct report *report, const struct rail_tally *tally);
void report_verdict(struct report *report);

#endif
