/* SPDX-License-Identifier: Apache-2.0 */
/* Rounds of all-reduce, all-gather and send and receive, with every word checked. */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "conformance/job/job.h"
#include "plugin/base/containers.h"

enum {
    MOST_WORDS = 1200007, /* more than the 4 MiB that NCCL buffers on a connection */
    OUT_WORDS = JOB_RANKS * MOST_WORDS + 1,
};

enum operation {
    ALL_REDUCE,
    ALL_GATHER,
    SEND_RECEIVE,
    OPERATIONS,
};

static const char *const names[] = {"all-reduce", "all-gather", "send and receive"};

struct rank {
    const struct job_nccl *nccl;
    const struct job_cuda *cuda;
    int number;
    uint32_t step; /* makes each operation's data its own */
    void *comm, *stream;
    void *in, *out; /* on the GPU */
};

static uint32_t words[OUT_WORDS];

/* Not exit, whose handlers may wait for a kernel that will never end. */
IR_PRINTF(1) static _Noreturn void give_up(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("\nFAILED: ", stdout);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    _exit(EXIT_FAILURE);
}

static void must(int result, const char *call)
{
    if (result)
        give_up("%s gave %d", call, result);
}

#define MUST(call) must(call, #call)

static uint32_t word_of(int rank, uint32_t step, size_t index)
{
    return ((uint32_t)index + 1) * 2654435761U ^ (step * JOB_RANKS + (uint32_t)rank) * 2246822519U;
}

static uint32_t expected(const struct rank *rank, enum operation operation, size_t count,
                         size_t index)
{
    if (operation == ALL_REDUCE)
        return word_of(0, rank->step, index) + word_of(1, rank->step, index);
    if (operation == ALL_GATHER)
        return word_of((int)(index / count), rank->step, index % count);
    return word_of(!rank->number, rank->step, index);
}

/* A copy from pageable memory may return before it has reached the GPU. */
static void upload(const struct rank *rank, void *to, size_t count)
{
    MUST(rank->cuda->cuMemcpyHtoD_v2(to, words, count * sizeof(*words)));
    MUST(rank->cuda->cuCtxSynchronize());
}

static void launch(const struct rank *rank, enum operation operation, size_t count)
{
    const struct job_nccl *nccl = rank->nccl;
    void *comm = rank->comm, *stream = rank->stream;

    if (operation == ALL_REDUCE) {
        MUST(nccl->ncclAllReduce(rank->in, rank->out, count, JOB_NCCL_UINT32, JOB_NCCL_SUM, comm,
                                 stream));
    } else if (operation == ALL_GATHER) {
        MUST(nccl->ncclAllGather(rank->in, rank->out, count, JOB_NCCL_UINT32, comm, stream));
    } else {
        MUST(nccl->ncclGroupStart());
        MUST(nccl->ncclSend(rank->in, count, JOB_NCCL_UINT32, !rank->number, comm, stream));
        MUST(nccl->ncclRecv(rank->out, count, JOB_NCCL_UINT32, !rank->number, comm, stream));
        MUST(nccl->ncclGroupEnd());
    }
}

/* After a network error the kernel spins for ever, and only the communicator tells of it. */
static void download(const struct rank *rank, size_t count)
{
    int result, error;

    while ((result = rank->cuda->cuStreamQuery(rank->stream)) == JOB_CUDA_NOT_READY) {
        MUST(rank->nccl->ncclCommGetAsyncError(rank->comm, &error));
        must(error, "NCCL's proxy");
        usleep(100);
    }
    must(result, "the stream");
    MUST(rank->cuda->cuMemcpyDtoH_v2(words, rank->out, count * sizeof(*words)));
}

/* The output starts wrong in every word, and the word after it must stay as it is. */
static void perform(struct rank *rank, enum operation operation, size_t count)
{
    const uint32_t guard = 0x600d600d;
    size_t results = operation == ALL_GATHER ? JOB_RANKS * count : count;

    rank->step++;
    for (size_t i = 0; i < count; i++)
        words[i] = word_of(rank->number, rank->step, i);
    upload(rank, rank->in, count);
    for (size_t i = 0; i < results; i++)
        words[i] = ~expected(rank, operation, count, i);
    words[results] = guard;
    upload(rank, rank->out, results + 1);

    launch(rank, operation, count);
    download(rank, results + 1);
    for (size_t i = 0; i <= results; i++) {
        uint32_t right = i < results ? expected(rank, operation, count, i) : guard;
        if (words[i] != right)
            give_up("%s of %zu words: word %zu is %#x, not %#x", names[operation], count, i,
                    words[i], right);
    }
}

static void perform_round(struct rank *rank)
{
    static const size_t counts[] = {1, 1021, 65536, MOST_WORDS};

    for (size_t i = 0; i < IR_COUNT(counts); i++)
        for (enum operation operation = 0; operation < OPERATIONS; operation++)
            perform(rank, operation, counts[i]);
}

/* So that both ranks stop after the same round. */
static bool anybody_says(const struct rank *rank, bool yes)
{
    words[0] = yes;
    upload(rank, rank->in, 1);
    launch(rank, ALL_REDUCE, 1);
    download(rank, 1);
    return words[0];
}

/* NCCL's own copy of CUDA's runtime takes up the primary context that is current. */
static void take_gpu(struct rank *rank)
{
    const struct job_cuda *cuda = rank->cuda;
    void *context;
    int device;

    MUST(cuda->cuInit(0));
    MUST(cuda->cuDeviceGet(&device, 0));
    MUST(cuda->cuDevicePrimaryCtxRetain(&context, device));
    MUST(cuda->cuCtxSetCurrent(context));
    MUST(cuda->cuStreamCreate(&rank->stream, 0));
    MUST(cuda->cuMemAlloc_v2(&rank->in, MOST_WORDS * sizeof(*words)));
    MUST(cuda->cuMemAlloc_v2(&rank->out, OUT_WORDS * sizeof(*words)));
}

static void join(struct rank *rank, struct job_board *board)
{
    if (rank->number == 0) {
        MUST(rank->nccl->ncclGetUniqueId(&board->id));
        board->has_id = true;
    }
    while (!board->has_id)
        usleep(1000);
    MUST(rank->nccl->ncclCommInitRank(&rank->comm, JOB_RANKS, board->id, rank->number));
}

void job_be_rank(const struct job *job, struct job_board *board, int number)
{
    struct rank rank = {&job->nccl, &job->cuda, .number = number};

    take_gpu(&rank);
    join(&rank, board);
    do
        perform_round(&rank);
    while (!anybody_says(&rank, board->enough));
    perform_round(&rank);
    MUST(job->nccl.ncclCommDestroy(rank.comm));
    exit(EXIT_SUCCESS);
}
