/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/watch.h"

#include <sched.h>

#include "conformance/bench/common.h"

enum {
    PASSES_PER_LOOK = 16,  /* at the clock while spinning, which can cost as much as a pass */
    TICKS_PER_SECOND = 10, /* the timeout counts these, so that time spent suspended is only one */
};

ir_status watch_idle(struct watch *watch, struct ir_cause *why)
{
    if (watch->spin > 0 && ++watch->idle_passes % PASSES_PER_LOOK)
        return IR_OK;

    double now = seconds_now();
    if (watch->idle_passes == PASSES_PER_LOOK)
        watch->idle_since = now;
    if (now - watch->idle_since >= watch->spin)
        sched_yield();
    if (now < watch->next_tick)
        return IR_OK;
    watch->next_tick = now + 1.0 / TICKS_PER_SECOND;
    if (watch->idle_ticks++ > watch->timeout * TICKS_PER_SECOND)
        return ir_fail(why, IR_REMOTE, "no progress for %ld s (see --timeout)", watch->timeout);
    return watch->team ? team_check(watch->team, why) : IR_OK;
}
