/* SPDX-License-Identifier: Apache-2.0 */
/* What mpirun, srun and their like tell a process through its environment. */
#ifndef CONFORMANCE_BENCH_LAUNCHER_H
#define CONFORMANCE_BENCH_LAUNCHER_H

#include <stdbool.h>

struct launch {
    long rank;
    long size;      /* 1 without a launcher */
    char host[256]; /* where rank 0 waits for the others */
    long port;
};

/* `rendezvous` is the user's HOST[:PORT], or NULL. Says on standard error what is wrong. */
bool launcher_detect(const char *rendezvous, struct launch *launch);

#endif
