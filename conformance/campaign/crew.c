/* SPDX-License-Identifier: Apache-2.0 */
/* A worker takes scenarios until one fails, and sends each verdict down a pipe of its own. */
#include "conformance/campaign/crew.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/cli/cli.h"

enum {
    /* Processor time, so that a busy machine fails nothing. */
    SECONDS_FOR_A_RUN = 30,
    STREAMS_A_SECOND = 10,
    KEPT_HEAP = 32 << 20,
};

struct result {
    uint64_t index;
    struct verdict verdict;
};
_Static_assert(sizeof(struct result) <= PIPE_BUF, "a result is written at once");

struct board {
    _Atomic uint64_t next;
    struct result current[]; /* of each worker */
};

struct shift {
    const struct crew *crew;
    const struct batch *batch;
    struct board *board;
    struct pollfd *pipes;
    pid_t *workers;
};

static _Noreturn void give_up(const char *call)
{
    cli_error("%s: %s", call, strerror(errno));
    exit(CLI_FAILED);
}

void *crew_share(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        give_up("mmap");
    return memory;
}

static void run_limited(const struct scenario *scenario, const struct witness *witness,
                        struct verdict *verdict)
{
    time_t limit = SECONDS_FOR_A_RUN + (time_t)(scenario->stream_count / STREAMS_A_SECOND);

    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = limit}, NULL);
    job_run(scenario, witness, verdict);
}

static void expect_same_again(const struct scenario *scenario, struct verdict *verdict)
{
    uint64_t digest = verdict->digest;

    run_limited(scenario, &(struct witness){0}, verdict);
    if (verdict->digest == digest)
        return;
    verdict->broken = ORACLE_REPLAY;
    snprintf(verdict->reason, sizeof(verdict->reason),
             "the digest was %016" PRIx64 ", and on a second run %016" PRIx64, digest,
             verdict->digest);
}

static _Noreturn void work(const struct shift *shift, struct result *result, int output)
{
    const struct crew *crew = shift->crew;

    /* Otherwise each run hands its heap back, and the next one faults it in again. */
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP);
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP);
    while ((result->index = shift->board->next++) < shift->batch->count) {
        result->verdict = (struct verdict){0};
        struct scenario scenario = shift->batch->make(shift->batch, result->index);
        run_limited(&scenario, &crew->witness, &result->verdict);
        if (crew->replay_every && result->index % crew->replay_every == 0)
            expect_same_again(&scenario, &result->verdict);
        scenario_free(&scenario);
        if (write(output, result, sizeof(*result)) != sizeof(*result))
            give_up("write");
    }
    exit(CLI_OK);
}

static void hire(struct shift *shift, unsigned seat)
{
    int ends[2];

    shift->board->current[seat] = (struct result){.index = UINT64_MAX};
    if (pipe(ends))
        give_up("pipe");
    shift->workers[seat] = cli_fork();
    if (shift->workers[seat] < 0)
        give_up("fork");
    if (!shift->workers[seat])
        work(shift, &shift->board->current[seat], ends[1]);
    close(ends[1]);
    shift->pipes[seat] = (struct pollfd){.fd = ends[0], .events = POLLIN};
}

static void announce(const struct shift *shift, const struct result *result)
{
    if (!shift->crew->hear(shift->crew->listener, result->index, &result->verdict))
        shift->board->next = shift->batch->count;
}

static void explain_death(struct verdict *verdict, int status)
{
    bool endless = WIFSIGNALED(status) && WTERMSIG(status) == SIGVTALRM;

    verdict->broken = endless ? ORACLE_ENDLESS : ORACLE_CRASH;
    if (endless)
        snprintf(verdict->reason, sizeof(verdict->reason), "the run used up its processor time");
    else if (WIFSIGNALED(status))
        snprintf(verdict->reason, sizeof(verdict->reason), "the run ended by signal %d (%s)",
                 WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        snprintf(verdict->reason, sizeof(verdict->reason), "the run exited with status %d",
                 WEXITSTATUS(status));
}

/* Returns whether the seat is still taken. */
static bool attend(struct shift *shift, unsigned seat)
{
    struct result result;
    int status;

    if (read(shift->pipes[seat].fd, &result, sizeof(result)) == sizeof(result)) {
        announce(shift, &result);
        return true;
    }
    close(shift->pipes[seat].fd);
    shift->pipes[seat].fd = -1;
    if (waitpid(shift->workers[seat], &status, 0) < 0)
        give_up("waitpid");
    result = shift->board->current[seat];
    if (result.index >= shift->batch->count) {
        if (!status)
            return false;
        cli_error("a worker failed outside any run, with wait status %d", status);
        exit(CLI_FAILED);
    }
    if (!result.verdict.broken)
        explain_death(&result.verdict, status);
    announce(shift, &result);
    if (shift->board->next >= shift->batch->count)
        return false;
    hire(shift, seat);
    return true;
}

void crew_run(const struct crew *crew, const struct batch *batch)
{
    unsigned seats = (unsigned)ir_min(crew->workers, batch->count);
    size_t board_bytes = sizeof(struct board) + seats * sizeof(struct result);
    struct shift shift = {.crew = crew,
                          .batch = batch,
                          .board = crew_share(board_bytes),
                          .pipes = campaign_alloc(seats, sizeof(*shift.pipes)),
                          .workers = campaign_alloc(seats, sizeof(*shift.workers))};

    for (unsigned seat = 0; seat < seats; seat++)
        hire(&shift, seat);
    for (unsigned taken = seats; taken;) {
        if (poll(shift.pipes, seats, -1) < 0)
            give_up("poll");
        for (unsigned seat = 0; seat < seats; seat++)
            if (shift.pipes[seat].revents && !attend(&shift, seat))
                taken--;
    }
    munmap(shift.board, board_bytes);
    free(shift.pipes);
    free(shift.workers);
}

static struct scenario copy_source(const struct batch *batch, uint64_t index)
{
    (void)index;
    return scenario_copy(batch->source);
}

static bool keep_verdict(void *kept, uint64_t index, const struct verdict *verdict)
{
    (void)index;
    *(struct verdict *)kept = *verdict;
    return true;
}

struct verdict crew_run_one(const struct scenario *scenario, struct witness witness, bool twice)
{
    struct verdict verdict = {0};
    struct crew crew = {.workers = 1,
                        .replay_every = twice,
                        .witness = witness,
                        .hear = keep_verdict,
                        .listener = &verdict};

    crew_run(&crew, &(struct batch){.count = 1, .make = copy_source, .source = scenario});
    return verdict;
}
