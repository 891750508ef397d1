/* SPDX-License-Identifier: Apache-2.0 */
/* Describes the traffic on a connection, so that both ends can work out every message alone. */
#ifndef SUITE_HARNESS_PLAN_H
#define SUITE_HARNESS_PLAN_H

#include <limits.h>

#include "conformance/suite/harness/case.h"

enum {
    PLAN_SIZES_MAX = 32,
};

#define ENDLESS UINT_MAX
#define SIZES(...) .sizes = {__VA_ARGS__}, .size_count = IR_COUNT(((size_t[]){__VA_ARGS__}))

/* A field that is left out gets the default in brackets. */
struct plan {
    size_t sizes[PLAN_SIZES_MAX]; /* of the messages, in turn */
    unsigned size_count;
    unsigned receives;       /* or ENDLESS [one for each size] */
    unsigned group;          /* buffers in each receive [1] */
    unsigned depth;          /* receives in flight; the sender keeps `group` times as many [8] */
    const int *tags;         /* one for each place in a group [1, 2, 3 and so on] */
    bool varied;             /* sizes are drawn at random, and groups have any size up to `group` */
    bool exact;              /* each buffer just fits its message, rather than the largest one */
    bool optional;           /* single receives are marked as NCCL marks LL and LL128 ones */
    bool from_host, to_host; /* that side's buffers are the host's even in a run on GPUs */
};

/* One receive and the sends that fill it. */
struct step {
    int count;
    size_t sizes[NET_MAX_GROUP];
    int tags[NET_MAX_GROUP];
    uint64_t identities[NET_MAX_GROUP];
    int send_order[NET_MAX_GROUP]; /* places in the group */
};

struct plan plan_with_defaults(const struct plan *plan);
size_t plan_largest(const struct plan *plan);
struct step plan_step(const struct plan *plan, uint64_t identity, uint64_t index);

#endif
