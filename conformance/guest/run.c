/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/guest/run.h"

#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static int unfinished; /* commands */

static _Noreturn void become(const char *command, const struct run *run)
{
    const char *path = getenv("PATH");
    char *search, *script;

    if (asprintf(&search, "%s:%s", cli_sibling(""), path ? path : "/usr/bin:/bin") < 0 ||
        asprintf(&script, "exec env %s </dev/null", command) < 0)
        _exit(EXIT_FAILURE);
    setenv("PATH", search, 1);
    setenv("BUILD", cli_sibling(""), 1);
    signal(SIGINT, SIG_DFL);
    dup2(run->out_fd, STDOUT_FILENO);
    dup2(run->err_fd, STDERR_FILENO);
    execl("/bin/sh", "sh", "-c", script, NULL);
    _exit(EXIT_FAILURE);
}

struct run run_start(const char *format, ...)
{
    struct run run = {.out_fd = open_scratch(), .err_fd = open_scratch()};
    char command[PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(command, sizeof(command), format, arguments);
    va_end(arguments);

    /* Orphans become our children, so that none can go unseen. */
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    run.pid = cli_fork();
    if (run.pid == 0)
        become(command, &run);
    unfinished++;
    return run;
}

static bool no_child_is_left(void)
{
    pid_t reaped;

    do
        reaped = waitpid(-1, NULL, WNOHANG);
    while (reaped > 0);
    return reaped < 0;
}

void run_finish(struct run *run, int status)
{
    int actual = await_exit(run->pid);

    run->out = read_scratch(run->out_fd);
    run->err = read_scratch(run->err_fd);
    ck_assert_msg(actual == status, "status %d, not %d: %.1500s%.1500s", actual, status, run->err,
                  run->out);
    if (--unfinished == 0)
        ck_assert_msg(EVENTUALLY(no_child_is_left()), "the command left a process behind");
}

json_t *run_json(const struct run *run)
{
    json_error_t error;
    json_t *document = json_loads(run->out, JSON_REJECT_DUPLICATES, &error);

    ck_assert_msg(json_is_object(document), "%s in: %.1500s", error.text, run->out);
    return document;
}
