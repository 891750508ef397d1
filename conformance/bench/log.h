/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The logger that the plugin is given. It shows warnings, and the rest with NCCL_DEBUG=INFO, and
 * picks out what Ironrail says about its rails. NCCL's logger has no context, so neither has this.
 */
#ifndef CONFORMANCE_BENCH_LOG_H
#define CONFORMANCE_BENCH_LOG_H

#include <stdint.h>

#include "conformance/bench/team.h"
#include "conformance/bench/timeline.h"

enum {
    MOST_RAILS = 64
};

struct rail_bytes {
    int device;
    int rail;
    char nic[64];
    uint64_t sent;
    uint64_t received;
};

struct rail_tally {
    int count;
    struct rail_bytes rails[MOST_RAILS];
};

void log_message(int level, unsigned long subsystems, const char *file, int line,
                 const char *format, ...) IR_PRINTF(5);

/* Every rank calls both, around init. Warnings that only repeat rank 0's are not shown. */
void log_hold_warnings(int rank);
ir_status log_show_held_warnings(struct team *team, struct ir_cause *why);

/* Passes what is logged from now on to a timeline, or with NULL no longer. */
void log_feed_timeline(struct timeline *timeline);

/* Every rank calls this after finalize. Rank 0 gets the sums. */
ir_status log_sum_rails(struct team *team, struct rail_tally *sums, struct ir_cause *why);

#endif
