/* SPDX-License-Identifier: Apache-2.0 */
/* What every part of the benchmark uses. */
#ifndef CONFORMANCE_BENCH_COMMON_H
#define CONFORMANCE_BENCH_COMMON_H

#include <stdint.h>
#include <time.h>

#include "plugin/base/status.h"

/*
 * Returns a failure to the caller. A rank that fails reports it and exits without unwinding:
 * closing its comms first would make its peers fail too, and bury the cause.
 */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        ir_status tried = (call);                                                                  \
        if (tried)                                                                                 \
            return tried;                                                                          \
    } while (0)

static inline double seconds_on(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double seconds_now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

/* Test data: each seed gives another sequence, so that stale or misplaced data never passes. */
static inline uint32_t pattern(uint64_t seed, uint64_t index)
{
    uint64_t mixed = ((seed << 40) + index + 1) * 0x9e3779b97f4a7c15;
    return (uint32_t)((mixed ^ mixed >> 29) * 0x9e3779b97f4a7c15 >> 32);
}

#endif
