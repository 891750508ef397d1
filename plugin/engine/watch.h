/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A deadline that a stopped or overloaded peer cannot run out. It counts only time in which the
 * peer was answering probes, and a round of them that took long counts for little.
 */
#ifndef IR_ENGINE_WATCH_H
#define IR_ENGINE_WATCH_H

#include "plugin/base/containers.h"
#include "plugin/base/limits.h"

#define IR_WATCH_STEP (4500 * IR_US) /* the most that a first round counts for */

enum {
    IR_WATCH_MARGIN = 3, /* over the longest recent wait */
    IR_WATCH_DOUBLINGS = 12,
};

struct ir_watch {
    uint64_t owed;   /* counted since the last progress */
    uint64_t recent; /* the longest such wait lately */
    uint64_t faded_at;
};

/* It doubles with each attempt that came to nothing, or a slow lane would be restarted for ever. */
static inline uint64_t ir_watch_deadline(const struct ir_watch *watch, uint64_t floor,
                                         unsigned attempts)
{
    return ir_max(floor, IR_WATCH_MARGIN * watch->recent) << ir_min(attempts, IR_WATCH_DOUBLINGS);
}

/* Counts a round that took `elapsed`. Returns whether the deadline has passed. */
static inline bool ir_watch_count(struct ir_watch *watch, uint64_t elapsed, uint64_t deadline)
{
    watch->owed += ir_min(elapsed, ir_max(IR_WATCH_STEP, watch->owed / 4));
    return watch->owed >= deadline;
}

/* Long waits fade only as shorter ones are seen, so an idle lane stays known as slow. */
static inline void ir_watch_progress(struct ir_watch *watch, uint64_t now)
{
    if (now - watch->faded_at >= 2 * IR_SECOND) {
        watch->recent /= 2;
        watch->faded_at = now;
    }
    watch->recent = ir_max(watch->recent, watch->owed);
    watch->owed = 0;
}

#endif
