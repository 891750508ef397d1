/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The runner forks a referee, in which libcheck forks the case, which may fork its ranks. libcheck
 * passes SIGINT and SIGTERM on to its whole process group, so the referee has a group of its own.
 */
#include "conformance/suite/runner/trial.h"

#include <check.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "plugin/fabric/fabric.h"

static pid_t referee_pid;

START_TEST(perform_case)
{
    static const int libcheck_signals[] = {SIGINT, SIGTERM, SIGALRM};

    ck_assert(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == referee_pid);
    for (size_t i = 0; i < IR_COUNT(libcheck_signals); i++)
        signal(libcheck_signals[i], SIG_DFL);

    stage_perform(stage.test);
    board_conclude(stage.board, VERDICT_PASSED, "");
}
END_TEST

/* For a case that ended badly without saying why: it crashed, hung or called exit. */
static void explain_silence(struct board *board, const char *ending)
{
    char reason[REASON_BYTES];

    snprintf(reason, sizeof(reason), "%s", ending);
    for (unsigned id = 0; id < MAX_RANKS; id++) {
        const char *call = board->ranks[id].proxy.calling;
        size_t used = strlen(reason);
        if (call && board->ranks[id].state == RANK_RUNNING)
            snprintf(reason + used, sizeof(reason) - used, "; rank %u never returned from %s", id,
                     call);
    }
    board->verdict = VERDICT_OPEN;
    board_conclude(board, VERDICT_FAILED, reason);
}

static void referee(double limit)
{
    Suite *suite = suite_create("conformance");
    TCase *tcase = tcase_create(stage.test->name);

    referee_pid = getpid();
    setpgid(0, 0);
    /* Standard output belongs to the report. */
    dup2(STDERR_FILENO, STDOUT_FILENO);

    tcase_set_timeout(tcase, limit);
    tcase_add_test(tcase, perform_case);
    suite_add_tcase(suite, tcase);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run(runner, "conformance", stage.test->name, CK_SILENT);

    enum verdict verdict = stage.board->verdict;
    bool explained = verdict == VERDICT_FAILED || verdict == VERDICT_SKIPPED;
    if (srunner_ntests_failed(runner) > 0 && !explained)
        explain_silence(stage.board, tr_msg(srunner_failures(runner)[0]));
}

/* On shm, a killed rank's files would stay until the plugin next starts on this machine. */
static void remove_shared_memory_of(pid_t pid)
{
    char pattern[64];
    glob_t found;

    snprintf(pattern, sizeof(pattern), "/dev/shm/ironrail.%d.*", (int)pid);
    if (pid <= 0 || glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
}

static sigset_t signals_to_await(void)
{
    static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action;
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    for (size_t i = 0; i < IR_COUNT(interruptions); i++)
        if (sigaction(interruptions[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, interruptions[i]);
    return set;
}

/* An interruption ends the case at once, and is left pending until the mess is cleared. */
static void await_referee(pid_t pid, const sigset_t *awaited)
{
    while (waitpid(pid, NULL, WNOHANG) == 0) {
        int received = sigwaitinfo(awaited, NULL);
        if (received < 0 || received == SIGCHLD)
            continue;
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        cli_progress_clear();
        raise(received);
    }
}

static void run_referee(double limit)
{
    sigset_t awaited = signals_to_await(), usual;

    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &usual);
    pid_t pid = cli_fork();
    if (pid == 0) {
        sigprocmask(SIG_SETMASK, &usual, NULL);
        referee(limit);
        _exit(EXIT_SUCCESS);
    }
    if (pid > 0)
        await_referee(pid, &awaited);
    else
        board_conclude(stage.board, VERDICT_FAILED, "cannot fork");
    for (unsigned id = 0; id < MAX_RANKS && stage.target.library; id++)
        remove_shared_memory_of(stage.board->ranks[id].pid);
    sigprocmask(SIG_SETMASK, &usual, NULL);
}

static struct outcome run_on_fresh_board(const struct target *target, const struct test_case *test,
                                         double limit, unsigned *versions)
{
    struct board *board =
        mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t start = real_now();

    if (board == MAP_FAILED)
        return (struct outcome){.verdict = VERDICT_FAILED, .reason = "out of memory"};
    stage = (struct stage){.target = *target, .board = board, .test = test};
    /* A wait gives up before libcheck does, because it can say what it was waiting for. */
    stage.target.patience = (uint64_t)(0.75 * limit * IR_SECOND);
    run_referee(limit);
    if (board->verdict == VERDICT_OPEN)
        explain_silence(board, "The process exited before the end of the case");

    struct outcome outcome = {board->verdict, (double)(real_now() - start) / IR_SECOND, ""};
    memcpy(outcome.reason, outcome.verdict == VERDICT_PASSED ? board->observed : board->reason,
           sizeof(outcome.reason) - 1);
    *versions = board->versions;
    munmap(board, sizeof(*board));
    return outcome;
}

struct outcome trial_run(const struct target *target, const struct test_case *test, double limit)
{
    unsigned unused;

    return run_on_fresh_board(target, test, limit, &unused);
}

static void find_versions(void)
{
    const char *library = stage.target.library;
    struct net asked, other;
    struct ir_cause why;

    stage.board->ranks[0].proxy.calling = "dlopen";
    expect(net_load(library, stage.target.version, &asked, &why) == IR_OK, "%s", why.text);
    for (int version = NET_OLDEST; version <= NET_NEWEST; version++)
        if (net_load(library, version, &other, &why) == IR_OK)
            stage.board->versions |= 1U << version;
}

struct outcome trial_find_versions(const struct target *target, double limit, unsigned *versions)
{
    static const struct test_case probe = CASE(find_versions, 1, DIRECTS);

    *versions = 0;
    return run_on_fresh_board(target, &probe, limit, versions);
}
