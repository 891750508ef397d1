/* SPDX-License-Identifier: Apache-2.0 */
/* What a case is, and how it passes judgement. */
#ifndef SUITE_HARNESS_CASE_H
#define SUITE_HARNESS_CASE_H

#include "conformance/nccl/net.h"
#include "plugin/base/containers.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

enum case_trait {
    ANY_PLUGIN = 1 << 0, /* demands only what NCCL itself relies on */
    SIMULATED = 1 << 1,  /* needs the simulator's hooks */
    REAL = 1 << 2,       /* needs threads, descriptors or other things of a real process */
    APART = 1 << 3,      /* its ranks cannot share a process */
    LONG = 1 << 4,       /* when every net version is asked for, runs on the newest alone */
    UNSTARTED = 1 << 5,  /* loads and initialises the plugin itself */
    IMPATIENT = 1 << 6,  /* runs with SHORT_TIMEOUT as the peer timeout */
    DIRECTS = 1 << 7,    /* is called once, and stages other cases itself */
    GPU = 1 << 8,        /* is about GPU memory, and runs only with that */
    HOST = 1 << 9,       /* is about host memory, and runs only with that */

    /* What the simulator can always be made to do, and a fake machine may not. */
    TUNED = 1 << 10,       /* sets the engine's policy, or the seam's NICs or limits */
    WHOLE_LINES = 1 << 11, /* needs NICs that promise not to tear a line */
    TORN_LINES = 1 << 12,  /* needs NICs that can be made to withdraw that promise */
    LONE_NICS = 1 << 13,   /* needs devices of one NIC */
};

/* Every rank runs the same function, and branches on rank_id(). */
struct test_case {
    const char *name;
    void (*run)(void);
    unsigned ranks;
    unsigned traits;
    int since;      /* the first net version that has what it needs, or 0 */
    unsigned rails; /* overrides IRONRAIL_RAILS, unless 0 */
};

/* The arguments after the number of ranks are the traits, then any other fields by name. */
#define CASE(function, rank_count, ...)                                                            \
    {                                                                                              \
        .name = #function, .run = function, .ranks = rank_count, .traits = __VA_ARGS__             \
    }

struct case_group {
    const char *name;
    const struct test_case *cases;
    size_t count;
};

#define CASE_GROUP(name, cases)                                                                    \
    const struct case_group name##_cases = {#name, cases, IR_COUNT(cases)}

/*
 * These end the whole case, from any rank or thread. Unlike ck_assert, `expect` costs nothing when
 * it holds, so it can stand in a polling loop.
 */
_Noreturn void case_fail_at(const char *file, int line, const char *format, ...) IR_PRINTF(3);
#define case_fail(...) case_fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define expect(condition, ...) ((condition) ? (void)0 : case_fail(__VA_ARGS__))

/* The plugin lacks something optional. That skips the case, unless the plugin is our own. */
_Noreturn void case_not_offered(const char *reason);

/* What a case saw, for the report to show should it pass. */
void case_observe(const char *text);
/* The machine lacks something that the case needs. */
_Noreturn void case_skip(const char *reason);

void expect_result_at(const char *file, int line, const char *call, nccl_result result,
                      nccl_result expected);
#define expect_result(call, result, expected)                                                      \
    expect_result_at(__FILE__, __LINE__, call, result, expected)
#define expect_success(call, result) expect_result(call, result, NCCL_SUCCESS)

#endif
