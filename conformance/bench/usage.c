/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/usage.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <sys/resource.h>

#include "conformance/bench/common.h"

/* This file counts the pages. Those of /proc/self/status come from counters that lag. */
#define MEMORY_FILE "/proc/self/smaps_rollup"

ir_status usage_resident(double *bytes, struct ir_cause *why)
{
    FILE *file = fopen(MEMORY_FILE, "re");
    double kib = 0;

    if (!file)
        return ir_fail(why, IR_EXHAUSTED, "cannot open " MEMORY_FILE ": %m");
    int fields = fscanf(file, "%*[^\n] Rss: %lf", &kib);
    fclose(file);
    *bytes = kib * 1024;
    return fields == 1 ? IR_OK : ir_fail(why, IR_INVALID, MEMORY_FILE " has no Rss line");
}

static double cpu_seconds(void)
{
    return seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

double usage_while_asleep(double seconds)
{
    struct timespec left = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    double start = seconds_now(), used = cpu_seconds();

    while (nanosleep(&left, &left) && errno == EINTR)
        continue;
    return (cpu_seconds() - used) / (seconds_now() - start);
}

ir_status usage_allow_descriptors(long needed, struct ir_cause *why)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    if (limit.rlim_max < (rlim_t)needed)
        return ir_fail(why, IR_EXHAUSTED,
                       "a plugin may need %ld descriptors, and `ulimit -Hn` allows %ju: raise "
                       "that, or lower --pairs",
                       needed, (uintmax_t)limit.rlim_max);
    if (setrlimit(RLIMIT_NOFILE, &limit))
        return ir_fail(why, IR_EXHAUSTED, "cannot raise the limit on descriptors: %m");
    return IR_OK;
}
