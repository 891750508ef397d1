/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps a polling loop from hogging a core, and from outliving a rank or the timeout. */
#ifndef CONFORMANCE_BENCH_WATCH_H
#define CONFORMANCE_BENCH_WATCH_H

#include "conformance/bench/team.h"

#define SPIN_SECONDS 20e-6 /* a yield is lost in any wait longer than this */

struct watch {
    struct team *team; /* NULL where no other rank takes part */
    long timeout;      /* seconds */
    double spin;       /* idle seconds before the first yield */

    unsigned long idle_passes;
    double idle_since;
    long idle_ticks;
    double next_tick;
};

static inline void watch_reset(struct watch *watch)
{
    watch->idle_passes = 0;
    watch->idle_ticks = 0;
}

/* To be called after each pass that got nothing done. */
ir_status watch_idle(struct watch *watch, struct ir_cause *why);

#endif
