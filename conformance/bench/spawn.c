/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/spawn.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/bench/bench.h"
#include "conformance/cli/cli.h"

/* Exit statuses that a plugin which calls exit() is unlikely to use. */
enum {
    EXIT_EXPLAINED = 101,
    EXIT_BYSTANDER = 102,
};

/* After a failure, the other ranks get this long to notice and to remove their files. */
enum {
    GRACE_MS = 2000
};

struct brood {
    int size;
    pid_t pids[MOST_PROCESSES]; /* 0 once reaped */
    int running;
    bool failed;
    bool explained;
};

static _Noreturn void become_rank(const struct options *options, struct team *team)
{
    struct ir_cause why;

    team->spawned = true;
    ir_status status = bench_run(options, team, &why);
    if (status && !team->bystander)
        cli_error("rank %d: %s", team->rank, why.text);
    team_destroy(team);
    if (status)
        exit(team->bystander ? EXIT_BYSTANDER : EXIT_EXPLAINED);
    exit(CLI_OK);
}

/* Takes over rank 0's sockets as they stand, and keeps only the new one to rank 0. */
static void leave_hub(struct team *team, int rank, int to_hub)
{
    for (int i = rank; i < team->size; i++) {
        close(team->peers[i].fd);
        team->peers[i].fd = -1;
    }
    team->rank = rank;
    team->peers[0].fd = to_hub;
}

static ir_status start_rank(const struct options *options, struct team *hub, int rank,
                            struct brood *brood, struct ir_cause *why)
{
    int ends[2] = {-1, -1};

    if (rank != 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return ir_fail(why, IR_EXHAUSTED, "cannot make a socket for rank %d: %m", rank);
    hub->peers[rank].fd = ends[0];

    pid_t pid = cli_fork();
    if (pid == 0) {
        if (rank != 0)
            leave_hub(hub, rank, ends[1]);
        become_rank(options, hub);
    }
    if (rank != 0)
        close(ends[1]);
    if (pid < 0)
        return ir_fail(why, IR_EXHAUSTED, "cannot start rank %d: %m", rank);
    brood->pids[rank] = pid;
    brood->running++;
    return IR_OK;
}

/* Rank 0 comes last, since it inherits a socket to each of the others. */
static ir_status start_all(const struct options *options, struct brood *brood, struct ir_cause *why)
{
    struct team hub;

    ir_status status = team_create(&hub, 0, brood->size, why);
    for (int rank = brood->size - 1; rank >= 0 && !status; rank--)
        status = start_rank(options, &hub, rank, brood, why);
    team_destroy(&hub);
    return status;
}

static void note_end(struct brood *brood, int rank, int status)
{
    brood->pids[rank] = 0;
    brood->running--;
    if (status == 0)
        return;
    brood->failed = true;
    if (WIFSIGNALED(status))
        cli_error("rank %d died: %s", rank, strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) == EXIT_BYSTANDER)
        return;
    else if (WEXITSTATUS(status) != EXIT_EXPLAINED)
        cli_error("rank %d exited with status %d", rank, WEXITSTATUS(status));
    brood->explained = true;
}

static void reap_one(struct brood *brood, int flags)
{
    int status;

    pid_t pid = waitpid(-1, &status, flags);
    for (int rank = 0; pid > 0 && rank < brood->size; rank++)
        if (brood->pids[rank] == pid)
            note_end(brood, rank, status);
}

static void reap_all(struct brood *brood)
{
    while (brood->running && !brood->failed)
        reap_one(brood, 0);
    for (int waited = 0; brood->running && waited < GRACE_MS; waited++) {
        usleep(1000);
        reap_one(brood, WNOHANG);
    }
    for (int rank = 0; rank < brood->size; rank++)
        if (brood->pids[rank] && kill(brood->pids[rank], SIGKILL) == 0)
            waitpid(brood->pids[rank], NULL, 0);
}

bool spawn_ranks(const struct options *options, int size)
{
    struct brood brood = {.size = size};
    struct ir_cause why;

    signal(SIGCHLD, SIG_DFL); /* if it came ignored, there would be no statuses to collect */
    if (start_all(options, &brood, &why)) {
        cli_error("%s", why.text);
        brood.failed = brood.explained = true;
    }
    reap_all(&brood);
    if (brood.failed && !brood.explained)
        cli_error("a rank exited before the end");
    return !brood.failed;
}
