/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/stage.h"

#include <unistd.h>

struct stage stage;
_Thread_local struct rank *this_rank;

static void fail_on_breach(const char *call, const char *what)
{
    case_fail("%s %s", call, what);
}

void stage_perform(const struct test_case *test)
{
    stage.test = test;
    if (stage.target.profile)
        stage.ops = &simulated_stage;
    else
        stage.ops = stage.target.one_process ? &one_process_stage : &process_stage;

    for (unsigned id = 0; id < test->ranks; id++) {
        stage.board->ranks[id] =
            (struct rank){.id = id, .pid = getpid(), .proxy.breach = fail_on_breach};
        for (unsigned to = 0; to < test->ranks; to++)
            stage.board->mail[id][to].written = stage.board->mail[id][to].read = 0;
    }
    if (test->traits & DIRECTS)
        test->run();
    else
        stage.ops->perform();
}
