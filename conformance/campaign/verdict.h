/* SPDX-License-Identifier: Apache-2.0 */
/* What a run comes to. It lives in shared memory, since the run's process may not survive. */
#ifndef CAMPAIGN_VERDICT_H
#define CAMPAIGN_VERDICT_H

#include <stdio.h>

#include "conformance/campaign/scenario.h"
#include "simfabric/sim.h"

enum oracle {
    ORACLE_NONE,
    ORACLE_INTACT,
    ORACLE_HANDS_OFF,
    ORACLE_NO_ERROR,
    ORACLE_DEADLINE,
    ORACLE_REJOIN,
    ORACLE_FALSE_ALARM,
    ORACLE_WARNINGS,
    ORACLE_FENCES,
    ORACLE_TIMEOUT,
    ORACLE_CAUSE,
    ORACLE_TEARDOWN,
    ORACLE_LEAK,
    ORACLE_REPLAY,
    ORACLE_SEAM,
    ORACLE_CONTRACT,
    ORACLE_CRASH,
    ORACLE_ENDLESS,
    ORACLES,
};

struct verdict {
    enum oracle broken;
    char reason[800];
    uint64_t digest, time;
    uint64_t messages, bytes, errors, fences, warnings;
    uint64_t sabotaged_calls; /* how many of the sabotaged kind its rank made */
};

/* What to show of a run as it goes. */
struct witness {
    bool verbose;
    FILE *trace;
    sim_observer *observer;
};

const char *oracle_name(enum oracle oracle);
const char *oracle_subject(enum oracle oracle); /* the promise, or what else it guards */

/* Returns only if every oracle is content. Otherwise the world is past saving: the process ends. */
void job_run(const struct scenario *scenario, const struct witness *witness,
             struct verdict *verdict);

#endif
