/* SPDX-License-Identifier: Apache-2.0 */
/* Ranks on a real library: each in a process of its own, or all as fibers in this one. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "conformance/suite/harness/arena.h"
#include "conformance/suite/harness/fibers.h"
#include "conformance/suite/harness/stage.h"
#include "plugin/fabric/fabric.h"

#define SHORTEST_SLEEP (50 * IR_US)

uint64_t real_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * IR_SECOND + (uint64_t)now.tv_nsec;
}

/* Always gives up the core: there may be fewer of those than ranks and keepers. */
static void rest(uint64_t nanoseconds)
{
    struct timespec span = {(time_t)(nanoseconds / IR_SECOND), (long)(nanoseconds % IR_SECOND)};

    if (nanoseconds < SHORTEST_SLEEP)
        sched_yield();
    else
        while (nanosleep(&span, &span) && errno == EINTR)
            continue;
}

static void load(struct net *net)
{
    struct ir_cause why;

    expect(net_load(stage.target.library, stage.target.version, net, &why) == IR_OK, "%s",
           why.text);
}

static void set_variable(const char *name, const char *value)
{
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

static void start_process(struct rank *rank)
{
    pid_t pid = cli_fork();

    expect(pid >= 0, "cannot fork: %s", strerror(errno));
    if (pid > 0) {
        rank->pid = pid;
        return;
    }
    this_rank = rank;
    rank_main();
    arenas_leave_quarantine();
    gpu_finish();
    exit(EXIT_SUCCESS);
}

static void judge_ending(const struct rank *rank, int status)
{
    const char *call = rank->proxy.calling;
    const char *where = call ? call : "the suite, or in a thread of the plugin";

    if (WIFSIGNALED(status))
        expect(rank->state == RANK_KILLED, "rank %u crashed in %s: %s", rank->id, where,
               strsignal(WTERMSIG(status)));
    else
        expect(rank->state == RANK_FINISHED && WEXITSTATUS(status) == 0,
               "rank %u exited with status %d in %s", rank->id, WEXITSTATUS(status), where);
}

static void perform_in_processes(void)
{
    struct rank *ranks = stage.board->ranks;

    for (unsigned id = 0; id < stage.test->ranks; id++)
        start_process(&ranks[id]);
    for (unsigned left = stage.test->ranks; left > 0; left--) {
        int status;
        pid_t ended = wait(&status);
        expect(ended > 0, "cannot wait for the ranks: %s", strerror(errno));
        for (unsigned id = 0; id < stage.test->ranks; id++)
            if (ranks[id].pid == ended)
                judge_ending(&ranks[id], status);
    }
}

static void die(void)
{
    raise(SIGKILL);
}

static void suspend(void)
{
    raise(SIGSTOP);
}

static void resume(struct rank *other)
{
    kill(other->pid, SIGCONT);
}

const struct stage_ops process_stage = {
    .perform = perform_in_processes,
    .load = load,
    .unload = net_unload,
    .set_variable = set_variable,
    .now = real_now,
    .pause = rest,
    .die = die,
    .suspend = suspend,
    .resume = resume,
};

static void rest_until(unsigned rank, uint64_t when)
{
    uint64_t now = real_now();

    (void)rank;
    rest(when > now ? when - now : 0);
}

static void perform_in_fibers(void)
{
    fibers_run(rest_until);
    arenas_leave_quarantine();
    gpu_finish();
}

static void pause_fiber_or_thread(uint64_t nanoseconds)
{
    if (in_fiber())
        fiber_pause(nanoseconds);
    else
        rest(nanoseconds);
}

/* Cases that kill or suspend a rank are APART, and so never come here. */
const struct stage_ops one_process_stage = {
    .perform = perform_in_fibers,
    .load = load,
    .unload = net_unload,
    .set_variable = set_variable,
    .now = real_now,
    .pause = pause_fiber_or_thread,
};
