/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The ranks of one benchmark, joined in a star of sockets around rank 0. Handles, options and
 * results travel here, never over what is being measured. Calls sleep while they wait, and fail
 * when a rank has gone.
 */
#ifndef CONFORMANCE_BENCH_TEAM_H
#define CONFORMANCE_BENCH_TEAM_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

#include "plugin/base/status.h"

struct team {
    int rank;
    int size;
    bool spawned;         /* by this command, on one machine */
    bool bystander;       /* the failure that ends this rank is another rank's */
    struct pollfd *peers; /* by rank; -1 where there is no socket */
};

ir_status team_create(struct team *team, int rank, int size, struct ir_cause *why);
void team_destroy(struct team *team);

/* One of the two ends must be rank 0. */
ir_status team_send(struct team *team, int to, const void *data, size_t size, struct ir_cause *why);
ir_status team_receive(struct team *team, int from, void *data, size_t size, struct ir_cause *why);
ir_status team_swap(struct team *team, int peer, const void *mine, void *theirs, size_t size,
                    struct ir_cause *why);

/* Every rank calls these. */
ir_status team_broadcast(struct team *team, void *data, size_t size, struct ir_cause *why);
ir_status team_barrier(struct team *team, struct ir_cause *why);
/* Each rank gets what the next one in the ring gave. */
ir_status team_rotate(struct team *team, void *data, size_t size, struct ir_cause *why);
ir_status team_sum(struct team *team, double *value, struct ir_cause *why);
/* Fails everywhere if `status` is a failure anywhere. All but the first such rank stand by. */
ir_status team_agree(struct team *team, ir_status status, struct ir_cause *why);

/* Fails if a rank has gone. Does not wait. */
ir_status team_check(struct team *team, struct ir_cause *why);

#endif
