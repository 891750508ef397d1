/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/case.h"

#include <check.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conformance/suite/harness/stage.h"
#include "conformance/suite/harness/warnings.h"
#include "simfabric/sim.h"

bool board_conclude(struct board *board, enum verdict verdict, const char *reason)
{
    static atomic_flag concluding = ATOMIC_FLAG_INIT;
    enum verdict open = VERDICT_OPEN;

    /* A second thread that fails must not end the process before the first has given its reason. */
    while (atomic_flag_test_and_set(&concluding))
        continue;
    bool first = atomic_compare_exchange_strong(&board->verdict, &open, verdict);
    if (first)
        snprintf(board->reason, sizeof(board->reason), "%s", reason);
    atomic_flag_clear(&concluding);
    return first;
}

static _Noreturn void end_case(enum verdict verdict, const char *reason)
{
    board_conclude(stage.board, verdict, reason);
    ck_abort_msg("%s", reason);
    abort();
}

void case_fail_at(const char *file, int line, const char *format, ...)
{
    char who[16] = "", what[600], warning[WARNING_BYTES], reason[REASON_BYTES];
    const char *violation = stage.target.profile ? sim_violation() : NULL;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);
    if (this_rank)
        snprintf(who, sizeof(who), "rank %u: ", this_rank->id);
    bool warned = warnings_latest(warning);
    snprintf(reason, sizeof(reason), "%s%s (%s:%d)%s%.200s%s%s", who, what, basename(file), line,
             violation ? "; violation: " : "", violation ? violation : "",
             warned ? "; last warning: " : "", warned ? warning : "");
    end_case(VERDICT_FAILED, reason);
}

void case_not_offered(const char *reason)
{
    expect(stage.target.foreign, "%s", reason);
    end_case(VERDICT_SKIPPED, reason);
}

void case_observe(const char *text)
{
    snprintf(stage.board->observed, sizeof(stage.board->observed), "%s", text);
}

void case_skip(const char *reason)
{
    end_case(VERDICT_SKIPPED, reason);
}

static const char *result_name(nccl_result result)
{
    static const char *const names[] = {
        "success",          "CUDA error",    "system error", "internal error",
        "invalid argument", "invalid usage", "remote error", "in progress",
    };

    return (unsigned)result < IR_COUNT(names) ? names[result] : "unknown";
}

void expect_result_at(const char *file, int line, const char *call, nccl_result result,
                      nccl_result expected)
{
    if (result != expected)
        case_fail_at(file, line, "%s gave %d (%s), not %d (%s)", call, result, result_name(result),
                     expected, result_name(expected));
}
