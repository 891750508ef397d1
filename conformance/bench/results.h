/* SPDX-License-Identifier: Apache-2.0 */
/* The results: tables in nccl-tests' columns, printed as they come, or one JSON document. */
#ifndef CONFORMANCE_BENCH_RESULTS_H
#define CONFORMANCE_BENCH_RESULTS_H

#include <jansson.h>
#include <stdint.h>

#include "conformance/bench/log.h"
#include "conformance/bench/options.h"
#include "conformance/bench/plugin.h"
#include "conformance/bench/spread.h"

enum results_style {
    RESULTS_NOTHING,
    RESULTS_TABLES,
    RESULTS_JSON,
};

struct results {
    enum results_style style;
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

struct row {
    size_t bytes;
    size_t count;      /* of elements */
    double bus_factor; /* how many times each byte crosses a link */
    struct side {
        double seconds; /* for one operation */
        uint64_t wrong;
    } sides[SIDES];
    struct spread ratio;         /* of the plugin to the bare provider */
    struct spread extra_seconds; /* the plugin's time less the bare provider's */
};

/* What a plugin may have many of. */
enum item {
    ITEM_PAIR,
    ITEM_REGISTRATION,
    ITEM_BYTE,
    ITEMS,
};

enum {
    USUAL,
    TENFOLD,
    AMOUNTS
};

struct footprint {
    double before_plugin, with_first_pair; /* resident bytes */
    long idle_pairs;
    double idle_seconds, idle_share; /* of one core */
    struct cost {
        size_t amount;
        double seconds, teardown_seconds, bytes; /* for each item */
    } costs[ITEMS][AMOUNTS];
    uint64_t wrong;
};

enum arrangement {
    ONE_THREAD,
    SHARED_DEVICE,
    OWN_DEVICES,
    ARRANGEMENTS,
};

struct thread_rates {
    size_t bytes;
    const struct plugin *other; /* on the second device; NULL if there is none, and then: */
    struct ir_cause why_no_other;
    int arrangements;
    struct thread_rate {
        double messages_per_second;
        struct spread ratio; /* to one thread */
        uint64_t wrong;
    } rates[ARRANGEMENTS];
};

void results_open(struct results *results, enum results_style style);
/* `failure` is NULL after a success. */
void results_close(struct results *results, const char *failure);

/* `bytes` is left out if 0. */
void results_progress(const struct results *results, const char *activity, size_t bytes);

void results_plugin(struct results *results, const struct plugin *plugin, int ranks);
void results_baseline(struct results *results, const char *provider, const char *nic);
void results_no_baseline(struct results *results, const char *reason);
void results_table(struct results *results, enum benchmark benchmark, int sides, int ranks);
void results_row(struct results *results, const struct row *row);
void results_footprint(struct results *results, const struct footprint *footprint);
void results_threads(struct results *results, const struct thread_rates *threads);
void results_timeline(struct results *results, const struct timeline *timeline);
void results_rails(struct results *results, const struct rail_tally *tally);
void results_verdict(struct results *results);

#endif
