/* SPDX-License-Identifier: Apache-2.0 */
/* A scenario as it runs: each rank is a state machine that calls the plugin as NCCL's proxy does.
 */
#ifndef CAMPAIGN_JOB_H
#define CAMPAIGN_JOB_H

#include "conformance/campaign/verdict.h"
#include "conformance/nccl/proxy.h"

#define SLOWEST_POLL (40 * IR_MS)

/* A range of buffers, registered as a whole. The last one given back is the next one taken. */
struct pool {
    size_t first, count;
    struct buffer *spare;
    bool on_gpu;
};

struct buffer {
    uint8_t *bytes;
    struct buffer *next;
    const struct end *posted_by; /* while the plugin may touch it */
};

/* A receive, or the send of one of its messages. */
struct request {
    void *handle;
    uint64_t receive;
    unsigned first, count; /* members of the receive's group */
    struct buffer *buffers[NET_MAX_GROUP];
    int sizes[NET_MAX_GROUP]; /* as test reported them */
    bool flushing;            /* the handle is now the flush's */
};

enum phase {
    UNBORN,
    OPENING,
    OPEN,
    FINISHED, /* this and those below have deregistered, and make no call but close */
    ABORTED,
    FAILED,
};

/* One side of a stream. */
struct end {
    struct stream *stream;
    struct job_rank *rank;
    struct end *next; /* of its rank */
    enum side side;
    enum phase phase;
    void *listener, *comm, *memory;
    struct pool *pool, own_pool;
    struct request *requests; /* a ring */
    size_t room;
    uint64_t posted, done; /* requests */
    uint64_t receives;     /* those of which it has posted every part */
    unsigned member;       /* the sender's next, of the one after those */
    uint64_t opened_at, stepped_at;
    uint64_t close_due;     /* IR_NEVER once it has closed */
    uint64_t waiting_since; /* for anything, from a peer that may be gone */
    uint64_t owed_since;    /* for what only the plugin holds up */
};

struct stream {
    const struct stream_plan *plan;
    struct end ends[SIDES];
    uint8_t handle[NCCL_HANDLE_BYTES];
    bool listened, connected, has_encore;
    bool sealed;      /* `total` is final */
    uint64_t total;   /* receives */
    uint64_t born_at; /* when the receiver listened */
    uint64_t moved_at;
    uint64_t disturbed_at; /* when an end last came back from making no calls */
    uint64_t calm_at;      /* when its ranks' faults last change */
    uint64_t encore_since, encore_due;
    uint64_t unused_nics[SIDES]; /* sound ones that have carried no data since the calm */
};

struct job_rank {
    unsigned number;
    const struct rank_plan *plan;
    struct proxy proxy;
    struct end *ends;
    size_t open_ends, degree;
    bool has_opened_port;
    struct pool shared_pools[SIDES][2]; /* on the host, on a GPU */
    uint64_t active_at, alarm;
    uint64_t gone_at;             /* dead or stopped for good; or IR_NEVER */
    uint64_t leaving_at, left_at; /* around its finalize; or IR_NEVER */
    uint64_t warnings;            /* other than those of failed calls */
    struct ir_cause last_failure; /* as the plugin logged it */
};

struct job {
    const struct scenario *scenario;
    const struct witness *witness;
    struct verdict *verdict;
    struct job_rank *ranks;
    struct stream *streams;
    size_t open_ends;
    uint64_t busy_until; /* the last progress, or the latest that is planned */
};

extern struct job job;

/* job.c */
_Noreturn void job_fail(enum oracle oracle, const char *format, ...) IR_PRINTF(2);
/* Makes a rank poll quickly again, as one that spins would see news at once. */
void job_nudge(struct job_rank *rank);

/* stream.c */
void stream_prepare(struct stream *stream, const struct stream_plan *plan);
/* Makes the calls that are due. Returns when it next has something planned, or IR_NEVER. */
uint64_t end_step(struct end *end);
struct end_name {
    char text[80];
};
struct end_name end_name(const struct end *end);

/* traffic.c */
/* These return what the plugin did, and say whether a request was posted or done. */
nccl_result traffic_post(struct end *end, bool *moved);
nccl_result traffic_test(struct end *end, bool *moved, const char **call);
/* After its memory is deregistered. */
void traffic_abandon(struct end *end);

/* buffers.c */
void buffers_open(void);
void buffers_close(void);
nccl_result buffers_register(struct end *end);
struct buffer *buffer_take(const struct end *end);
void buffer_give_back(const struct end *end, struct buffer *buffer);
void buffer_write(struct buffer *buffer, const uint8_t *message, size_t size);
const uint8_t *message_bytes(uint64_t name);
void buffer_expect_message(const struct buffer *buffer, const uint8_t *message, size_t size);
/* Fails unless a write may land there now. NULL for the plugin's own memory. */
const struct end *buffers_expect_posted(const struct sim_event *placed);
void buffers_expect_untouched(void);

/* oracles.c */
/* Before and after an end's calls. */
void oracles_note_step(struct end *end);
void oracles_watch(struct end *end);
/* What a kernel delivers for a peer that is gone is a sign of life all the same. */
void oracles_note_late_word(struct job_rank *rank, unsigned peer);
bool names_a_nic(const struct job_rank *rank, const char *text);
void oracles_judge_error(const struct end *end, const char *call);
void oracles_time_teardown(const struct job_rank *rank, const char *call, uint64_t since,
                           uint64_t limit);
void oracles_expect_nothing_left(const struct job_rank *rank);

/* rejoin.c */
void rejoin_prepare(struct stream *stream);
void rejoin_note_write(const struct end *receiver, const struct sim_event *placed);
/* Once the planned receives are sent: adds more, or seals the stream. Returns when to ask again. */
uint64_t rejoin_extend(struct stream *stream);

/* noise.c */
void noise_log(int level, unsigned long subsystems, const char *file, int line, const char *format,
               ...) IR_PRINTF(5);
void noise_expect_bounded(void);

static inline struct end *other_end(const struct end *end)
{
    return &end->stream->ends[!end->side];
}

static inline bool end_has_concluded(const struct end *end)
{
    return end->phase >= FINISHED;
}

static inline bool end_is_over(const struct end *end)
{
    return end_has_concluded(end) || sim_now() >= end->rank->gone_at;
}

static inline uint64_t planned_receives(const struct stream *stream)
{
    return stream->plan->beats * stream->plan->burst;
}

#endif
