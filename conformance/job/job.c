/* SPDX-License-Identifier: Apache-2.0 */
/* Starts the ranks, watches their logs, and gives the verdict. */
#include "conformance/job/job.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "conformance/guest/guest.h"

enum {
    FIRST_NCCL_WITH_TUNER = 22105,
    LOG_TAIL = 6000,
};

static const char *const settings[][2] = {
    {"NCCL_NET", "ironrail"},
    {"NCCL_SOCKET_IFNAME", "lo"},
    {"IRONRAIL_PROVIDER", "tcp"},
    {"IRONRAIL_NICS", "lo"},
    {"IRONRAIL_RAILS", "2"},
    {"NCCL_DEBUG", "INFO"},
    {"NCCL_DEBUG_SUBSYS", "INIT,NET"},
    {"NCCL_CONF_FILE", "/dev/null"},
    /* Every other way between the ranks is closed. */
    {"NCCL_IB_DISABLE", "1"},
    {"NCCL_P2P_DISABLE", "1"},
    {"NCCL_SHM_DISABLE", "1"},
    {"NCCL_MNNVL_ENABLE", "0"},
    {"NCCL_NVLS_ENABLE", "0"},
    {"NCCL_RAS_ENABLE", "0"}, /* which would listen on a fixed port */
    {"NCCL_MAX_CTAS", "2"},
};

struct process {
    pid_t pid; /* 0 once it has ended */
    int log;
    int status;
};

/* NCCL refuses two ranks on one GPU only if they are on one host. */
static _Noreturn void become_rank(const struct job *job, struct job_board *board, int rank, int log)
{
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    setvbuf(stdout, NULL, _IONBF, 0);
    for (size_t i = 0; i < IR_COUNT(settings); i++)
        setenv(settings[i][0], settings[i][1], 1);
    setenv("NCCL_NET_PLUGIN", cli_sibling(CLI_OWN_PLUGIN), 1);
    setenv("NCCL_HOSTID", rank ? "second" : "first", 1);
    setenv("RANK", rank ? "1" : "0", 1);
    if (job->drill)
        setenv("IRONRAIL_FAULTS", job->drill, 1);
    job_be_rank(job, board, rank);
}

/* The caller frees it. */
static char *read_log(const struct process *process)
{
    struct stat file;

    if (fstat(process->log, &file))
        ck_abort_msg("cannot read a rank's log");
    char *text = calloc(1, (size_t)file.st_size + 1);
    if (!text || pread(process->log, text, (size_t)file.st_size, 0) < 0)
        ck_abort_msg("cannot read a rank's log");
    return text;
}

static bool has_said(const struct process *process, const char *words)
{
    char *log = read_log(process);
    bool found = strstr(log, words);

    free(log);
    return found;
}

static bool a_rail_is_down(const struct process *ranks)
{
    return has_said(&ranks[0], "rail down") || has_said(&ranks[1], "rail down");
}

/* Gives the first rank to fail, or -1. The other would wait for it, and so is killed. */
static int watch(const struct job *job, struct job_board *board, struct process *ranks)
{
    time_t start = time(NULL);
    int failed = -1;

    while (ranks[0].pid || ranks[1].pid) {
        usleep(20000);
        if (!board->enough)
            board->enough = a_rail_is_down(ranks) || time(NULL) - start >= job->patience;
        for (int i = 0; i < JOB_RANKS; i++) {
            if (ranks[i].pid && failed >= 0)
                kill(ranks[i].pid, SIGKILL);
            if (!ranks[i].pid || waitpid(ranks[i].pid, &ranks[i].status, WNOHANG) == 0)
                continue;
            ranks[i].pid = 0;
            if (ranks[i].status && failed < 0)
                failed = i;
        }
    }
    return failed;
}

static ir_status explain_failure(const struct process *process, int rank, struct ir_cause *why)
{
    char *log = read_log(process);
    const char *last_words = strstr(log, "FAILED: ");

    if (last_words)
        ir_cause_set(why, "rank %d %.*s", rank, (int)strcspn(last_words, "\n"), last_words);
    else
        ir_cause_set(why, "rank %d ended with wait status %#x", rank, (unsigned)process->status);
    free(log);
    return IR_REMOTE;
}

static ir_status judge(const struct job *job, const struct process *ranks, struct ir_cause *why)
{
    int version = 0;

    job->nccl.ncclGetVersion(&version);
    for (int i = 0; i < JOB_RANKS; i++) {
        if (!has_said(&ranks[i], "[send] via NET/ironrail/") ||
            !has_said(&ranks[i], "[receive] via NET/ironrail/"))
            return ir_fail(why, IR_MISUSE, "rank %d did not use the plugin", i);
        if (version >= FIRST_NCCL_WITH_TUNER && !has_said(&ranks[i], "LL and LL128 are ruled out"))
            return ir_fail(why, IR_MISUSE, "rank %d did not use the tuner", i);
    }
    if (job->drill && !a_rail_is_down(ranks))
        return ir_fail(why, IR_MISUSE, "the drill drew no 'rail down'");
    return IR_OK;
}

static void show_log(const struct process *process, int rank)
{
    char *log = read_log(process);
    size_t length = strlen(log);

    printf("--- the end of rank %d's log\n%s\n", rank, log + length - ir_min(length, LOG_TAIL));
    fflush(stdout);
    free(log);
}

ir_status job_run(const struct job *job, struct ir_cause *why)
{
    struct job_board *board =
        mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct process ranks[JOB_RANKS];

    ck_assert_ptr_ne(board, MAP_FAILED);
    board->enough = !job->drill;
    for (int i = 0; i < JOB_RANKS; i++) {
        ranks[i].log = open_scratch();
        ranks[i].pid = cli_fork();
        if (ranks[i].pid == 0)
            become_rank(job, board, i, ranks[i].log);
        ck_assert_int_gt(ranks[i].pid, 0);
    }
    int failed = watch(job, board, ranks);
    ir_status status =
        failed < 0 ? judge(job, ranks, why) : explain_failure(&ranks[failed], failed, why);
    for (int i = 0; i < JOB_RANKS && status; i++)
        show_log(&ranks[i], i);
    munmap(board, sizeof(*board));
    return status;
}
