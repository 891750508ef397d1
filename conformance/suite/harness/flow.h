/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Carries out a plan on one end of a channel, as NCCL's progress thread would: slots of one
 * registered pool are used in turn, and only the oldest request is tested. A receive into a GPU's
 * memory is then flushed. As each is done its size, its bytes and the guards round it are checked,
 * and the slot is poisoned.
 */
#ifndef SUITE_HARNESS_FLOW_H
#define SUITE_HARNESS_FLOW_H

#include "conformance/suite/harness/channel.h"
#include "conformance/suite/harness/plan.h"

struct flow {
    struct channel *channel;
    struct plan plan;
    uint64_t identity;
    struct arena pool;
    void *memory;
    size_t room, stride; /* of a slot, without and with its guards */
    struct proxy_queue queue;
    struct sent {
        size_t size;
        uint64_t identity;
    } sent[PROXY_QUEUE_MAX];  /* what the sender has in each slot */
    uint64_t steps;           /* how many are wholly posted */
    int sends;                /* how many of the next step's are posted */
    bool staged;              /* the next send is in its slot already */
    bool credulous;           /* the wire is being tampered with, so only guards are checked */
    void *flush;              /* of the oldest receive, which stays in the queue meanwhile */
    int sizes[NET_MAX_GROUP]; /* that it reported */
    nccl_result result;       /* after an error, no more calls are made */
};

struct flow *flow_start(struct channel *channel, const struct plan *plan);
struct flow *flow_open(unsigned sender, unsigned receiver, const struct plan *plan);
/* Deregisters and poisons the pool, with or without requests outstanding. */
void flow_stop(struct flow *flow);
/* The same, then closes the channel: the order of NCCL's teardown, and of its abort. */
void flow_close(struct flow *flow);

/* These do not wait, and say whether anything was posted or done. */
bool flow_post(struct flow *flow);
bool flow_test(struct flow *flow);
bool flow_advance(struct flow *flow);
bool flow_is_over(const struct flow *flow); /* finished or failed */

/* These wait, and all but flow_try_finish fail the case on an error. */
void flow_fill(struct flow *flow); /* posts until no slot is free, and tests nothing */
void flow_reach(struct flow *flow, uint64_t requests_done);
void flow_run_for(struct flow *flow, uint64_t nanoseconds);
nccl_result flow_try_finish(struct flow *flow);
void flow_finish(struct flow *flow);
void flows_finish(struct flow *const *flows, size_t count);

/* A whole plan: on an open channel; on all of several at once; on a new one from SENDER. */
void carry(struct channel *channel, const struct plan *plan);
void carry_on_all(struct channel *const *channels, size_t count, const struct plan *plan);
void carry_on_all_and_close(struct channel *const *channels, size_t count, const struct plan *plan);
void connect_and_carry(const struct plan *plan);

/* A few messages, small and large: enough to show that a connection works. */
extern const struct plan sampler;

#endif
