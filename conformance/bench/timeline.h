/* SPDX-License-Identifier: Apache-2.0 */
/* What each rail carried when, and when it was given up or taken back, from the plugin's log. */
#ifndef CONFORMANCE_BENCH_TIMELINE_H
#define CONFORMANCE_BENCH_TIMELINE_H

#include <stdint.h>

#include "conformance/bench/team.h"
#include "plugin/base/limits.h"

enum {
    TIMELINE_STEPS = 60,
    TIMELINE_EVENTS = 256,
};

/* A `rail down` or `rail up` warning. */
struct rail_event {
    double time;
    int rank, rail;
    bool up;
    char text[320];
};

/* Times are in seconds from a rank's first connection, as a drill's are. */
struct timeline {
    double seconds;
    size_t size; /* of each all-reduce */
    uint64_t allreduces, wrong, wrong_bytes;

    int rails;
    double bytes[IR_MAX_RAILS][TIMELINE_STEPS];
    int event_count, events_left_out;
    struct rail_event events[TIMELINE_EVENTS];

    /* The drill's last report, and when it came. */
    double reported_at, heard_at;
    uint64_t totals[IR_MAX_RAILS];
};

/* Takes any line of the plugin's log. */
void timeline_note(struct timeline *timeline, const char *text);
/* Every rank calls this after finalize. Rank 0 gets the sums, and all events in order. */
ir_status timeline_gather(struct timeline *timeline, struct team *team, struct ir_cause *why);

static inline double timeline_step(const struct timeline *timeline)
{
    return timeline->seconds / TIMELINE_STEPS;
}

/* In GB/s. */
static inline double timeline_rate(const struct timeline *timeline, int rail, int step)
{
    return timeline->bytes[rail][step] / timeline_step(timeline) / 1e9;
}

#endif
