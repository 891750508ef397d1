/* SPDX-License-Identifier: Apache-2.0 */
/* An NCCL job of two processes on one GPU, which NCCL takes for two hosts that loopback joins. */
#ifndef CONFORMANCE_JOB_JOB_H
#define CONFORMANCE_JOB_JOB_H

#include <stdatomic.h>

#include "conformance/job/runtime.h"

enum {
    JOB_RANKS = 2
};

struct job {
    struct job_nccl nccl;
    struct job_cuda cuda;
    const char *drill; /* or NULL. The job then goes on until a rail is down, and a round longer */
    unsigned patience; /* seconds to wait for that */
};

/* Fails unless each result was right, the plugin carried it, and any drill took a rail down. */
ir_status job_run(const struct job *job, struct ir_cause *why);

/* What the processes share. */
struct job_board {
    struct job_id id;
    atomic_bool has_id;
    atomic_bool enough;
};

/* One process's part. It ends with a line on standard output and a status of 1 if it fails. */
_Noreturn void job_be_rank(const struct job *job, struct job_board *board, int rank);

#endif
