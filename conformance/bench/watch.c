/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/watch.h"

#include <sched.h>

#include "conformance/bench/common.h"

/* The timeout counts ticks, so that time spent suspended is only one of them. */
enum {
    TICKS_PER_SECOND = 10
};

ir_status watch_idle(struct watch *watch, struct ir_cause *why)
{
    if (watch->idle_passes < watch->spins) {
        watch->idle_passes++;
        return IR_OK;
    }
    sched_yield();

    double now = seconds_now();
    if (now < watch->next_tick)
        return IR_OK;
    watch->next_tick = now + 1.0 / TICKS_PER_SECOND;
    if (watch->idle_ticks++ > watch->timeout * TICKS_PER_SECOND)
        return ir_fail(why, IR_REMOTE, "no progress for %ld s (see --timeout)", watch->timeout);
    return team_check(watch->team, why);
}
