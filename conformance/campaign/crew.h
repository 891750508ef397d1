/* SPDX-License-Identifier: Apache-2.0 */
/* Runs scenarios in other processes, so that a crash or an endless loop is one more verdict. */
#ifndef CAMPAIGN_CREW_H
#define CAMPAIGN_CREW_H

#include "conformance/campaign/verdict.h"

/* Scenarios, numbered from 0. */
struct batch {
    uint64_t count;
    struct scenario (*make)(const struct batch *batch, uint64_t index);
    const void *source;
};

struct crew {
    unsigned workers;
    unsigned replay_every; /* so many runs bring one that is made twice, and compared; or 0 */
    struct witness witness;
    /* Hears of every run, in no order. Once it returns false, no further run begins. */
    bool (*hear)(void *listener, uint64_t index, const struct verdict *verdict);
    void *listener;
};

void crew_run(const struct crew *crew, const struct batch *batch);
struct verdict crew_run_one(const struct scenario *scenario, struct witness witness, bool twice);

/* Zeroed memory that forked processes share. munmap frees it. */
void *crew_share(size_t bytes);

#endif
