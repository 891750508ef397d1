/* SPDX-License-Identifier: Apache-2.0 */
/* All that decides a run, as plain data. Seeds draw it, case files hold it, and shrinking edits it.
 */
#ifndef CAMPAIGN_SCENARIO_H
#define CAMPAIGN_SCENARIO_H

#include "plugin/base/containers.h"
#include "plugin/faults/script.h"

enum {
    SCENARIO_MAX_RANKS = 4096,
    SCENARIO_MAX_STREAMS = 65536,
};

enum side {
    SENDER,
    RECEIVER,
    SIDES,
};

/* How NICs reach a GPU's memory. */
enum gpu_access {
    BY_EITHER,
    BY_DMABUF,
    BY_PEER_MEMORY,
};

/* Every number is a uint64_t, so that one table can read, write and shrink them all. */

struct settings {
    uint64_t profile; /* an index into sim_profile_names */
    uint64_t seed;    /* of the simulator, and of the messages */
    uint64_t peer_timeout;
    uint64_t poll;        /* between a busy rank's calls */
    uint64_t close_delay; /* in an abort, between deregistering and closing */
    /* 0 leaves these as the plugin or the profile has them. */
    uint64_t small_bytes, stripe_bytes, split_bytes, write_credits, small_streak;
    uint64_t mtu, mbps, write_queue;
    uint64_t late_release; /* a write keeps its source until it has landed */
    uint64_t gpu_access;   /* an enum gpu_access */
};

struct rank_plan {
    uint64_t rails;
    uint64_t fused; /* its device is made by makeVDevice, from version 9 */
    uint64_t version;
    uint64_t first_count;
    uint64_t leaves_early; /* it finalizes as soon as its own streams have ended */
};

/* One connection and its traffic: `beats` times, `period` apart, come `burst` receives. */
struct stream_plan {
    uint64_t from, to;
    uint64_t start;
    uint64_t chained; /* it also waits for the stream before it to end */
    uint64_t beats, burst, period;
    uint64_t depth;            /* receives in flight */
    uint64_t group;            /* the most buffers in a receive */
    uint64_t least, most;      /* bytes in a message */
    uint64_t salt;             /* picks the sizes */
    uint64_t eager;            /* receives are posted ahead of their beat */
    uint64_t shared;           /* its buffers come from the pools that its ranks' streams share */
    uint64_t encore;           /* it goes on until each mended rail has carried data */
    uint64_t on_gpu;           /* a set of sides, whose buffers are a GPU's */
    uint64_t aborts, abort_at; /* a set of sides */
    uint64_t stops, stop_at, stop_for; /* a set of sides, which make no call for a while */
};

/* After `skip` calls of one kind by one rank, the next `count` fail. */
struct sabotage {
    uint64_t rank, call, skip, count;
};

struct scenario {
    struct settings settings;
    struct sabotage sabotage;
    struct rank_plan *ranks;
    struct stream_plan *streams;
    size_t rank_count, stream_count;
    struct ir_script script;
};

/* These end the program when memory runs out. */
void *campaign_alloc(size_t count, size_t each);
void scenario_add_rank(struct scenario *scenario, struct rank_plan rank);
void scenario_add_stream(struct scenario *scenario, struct stream_plan stream);
void scenario_add_fault(struct scenario *scenario, struct ir_fault fault);
void scenario_set_script(struct scenario *scenario, const struct ir_script *script);
struct scenario scenario_copy(const struct scenario *scenario);
void scenario_free(struct scenario *scenario);

bool scenario_has_gpus(const struct scenario *scenario);

static inline unsigned stream_rank(const struct stream_plan *plan, enum side side)
{
    return (unsigned)(side == SENDER ? plan->from : plan->to);
}

#endif
