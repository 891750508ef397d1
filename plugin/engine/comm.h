/* SPDX-License-Identifier: Apache-2.0 */
/* Comms and their requests: NCCL's two-sided messages, on top of a link. */
#ifndef IR_ENGINE_COMM_H
#define IR_ENGINE_COMM_H

#include "plugin/engine/match.h"
#include "plugin/engine/transfer.h"

struct ir_listener {
    const void *owner;
    struct ir_device *device;
    uint64_t id;
    bool used;            /* it yields one comm at most */
    struct ir_comm *comm; /* made, and not yet accepted */
    ir_status failure;
    struct ir_cause cause;
};

/* What the snapshots have found a comm doing. */
struct ir_seen {
    uint64_t since, messages;
    enum ir_wait wait;
};

struct ir_comm {
    const void *owner; /* NULL while its listener has it */
    struct ir_device *device;
    struct ir_link *link; /* NULL once the comm has failed */
    TAILQ_ENTRY(ir_comm) in_link;
    enum ir_role role;       /* IR_OUT sends and IR_IN receives */
    uint64_t id, peer_id;    /* peer_id is 0 until it is connected */
    struct ir_identity peer; /* for errors that come after the link has gone */
    uint64_t listener;       /* that it is connecting to; 0 once NCCL has the comm */
    uint64_t connect_began, connect_waited;
    bool retry; /* its link was lost while it was connecting, and a new one may do better */

    TAILQ_HEAD(, ir_memory) memories; /* under memory_lock */
    uint64_t stamp;                   /* the device's, when they were last all registered */
    TAILQ_HEAD(, ir_request) requests;
    unsigned request_count;
    TAILQ_HEAD(, ir_request) flushes;

    size_t max_message;
    size_t small_bytes; /* the most that may be copied; a sender's falls to 0 when told that ... */
    bool writes_only; /* ... the receiver has a GPU's memory, which no copy can be placed in cheaply
                       */
    struct ir_match_queue placings; /* its buffers whose copies came all the same */
    struct ir_lock loopback_lock;   /* taken before the device's two */
    struct ir_loopback *loopback;

    bool grants_wanted;
    unsigned small_streak;
    union {
        struct ir_send_matcher sender;
        struct ir_receive_matcher receiver;
    };

    ir_status failure;
    struct ir_cause cause;

    uint64_t grants_used;
    struct ir_seen seen;
};

struct ir_request {
    TAILQ_ENTRY(ir_request) in_comm;
    struct ir_comm *comm;
    enum ir_role role; /* its comm's, or IR_CONTROL for a flush, which reads through those ports */
    unsigned passes;   /* tests that found the lock taken; only their thread uses it */
    struct ir_trace_span trace[IR_TRACING];
};

struct ir_flush {
    struct ir_request request;
    struct ir_unflushed unflushed;
    uint64_t began, ticket; /* the time, and the flusher's count then */
    bool probed, runtime_asked;
};

struct ir_grant {
    struct ir_match match;
    uint64_t room;
    struct ir_target target;
};

enum ir_send_state {
    IR_SEND_WAITING, /* for a grant or a credit */
    IR_SEND_COPIED,  /* and done once its packet has left */
    IR_SEND_WRITING,
    IR_SEND_DONE,
    IR_SEND_FAILED,
};

struct ir_send {
    struct ir_request request;
    enum ir_send_state state;
    struct ir_span span;
    struct ir_match match;
    uint64_t packet;
    struct ir_grant *grant;
    struct ir_outbound outbound;
};

struct ir_buffer {
    struct ir_match match;
    struct ir_receive *receive;
    struct ir_span span;       /* NCCL's */
    struct ir_memory *stage;   /* where writes go instead, or NULL */
    size_t bytes;              /* of its message, once it is filled */
    struct ir_inbound inbound; /* from its grant on */
    struct ir_early *copy;     /* while it is among the comm's placings */
};

struct ir_receive {
    struct ir_request request;
    unsigned count, unfilled;
    unsigned placing; /* of the unfilled buffers */
    struct ir_buffer buffers[IR_MAX_GROUP];
};

/* A small message that came before its buffer. */
struct ir_early {
    struct ir_match match;
    size_t size;
    char bytes[];
};

/* comm.c */
ir_status ir_comm_create(struct ir_link *link, enum ir_role role, const void *owner,
                         struct ir_comm **comm, struct ir_cause *why);
void ir_comm_connected(struct ir_comm *comm, uint64_t peer_id);
/* Tells the peer, and frees its requests. It must have no memory. */
void ir_comm_free(struct ir_comm *comm);
/* Ends the comm at both ends. What is already done, or has arrived early, can still be had. */
IR_RARE void ir_comm_fail(struct ir_comm *comm, ir_status status, const struct ir_cause *why);
/* The same for a receiver, even one that has failed already, and with nothing more to be had. */
IR_RARE void ir_comm_abort(struct ir_comm *comm, ir_status status, const struct ir_cause *why);
IR_RARE void ir_comm_fail_too_large(struct ir_comm *comm, size_t size, size_t room);
IR_RARE void ir_comm_fail_protocol(struct ir_comm *comm, const char *what);
IR_RARE void ir_put_close(struct ir_link *link, uint64_t peer_id, enum ir_close_reason reason);
IR_RARE ir_status ir_comm_failure(const struct ir_comm *comm, struct ir_cause *why);

/* connect.c */
void ir_on_connect(struct ir_link *link, const struct ir_value_record *record);
IR_RARE void ir_on_refusal(struct ir_device *device, const struct ir_refusal *refusal);

/* registration.c: registers a comm's memory again after a fence. Called with no lock. */
IR_RARE void ir_memory_renew(struct ir_comm *comm);

/* flush.c */
ir_status ir_flush_test(struct ir_request *request, struct ir_cause *why);
void ir_flush_free(struct ir_request *request);

/* lines.c */
void ir_copy_lines(char *to, const char *from, size_t size);
/* Where a polled buffer's writes must go first, or NULL. Called with no lock; it is then busy. */
ir_status ir_stage_for(struct ir_comm *comm, const struct ir_span *span, struct ir_memory **stage,
                       struct ir_cause *why);

/* loopback.c. Both are called with no lock. The second drops the comm's placings. */
IR_RARE void ir_loopback_advance(struct ir_comm *comm);
void ir_loopback_close(struct ir_comm *comm);

/* snapshot.c: adds its messages so far to a link's counts. */
void ir_count_messages(const struct ir_comm *comm, uint64_t *counts);
uint64_t ir_comm_messages(const struct ir_comm *comm);

/* request.c */
void ir_request_free(struct ir_request *request, enum ir_role role);

/* send.c */
void ir_send_start(struct ir_comm *comm, struct ir_send *send, const struct ir_span *span);
bool ir_send_is_done(const struct ir_send *send);
void ir_send_on_record(struct ir_comm *comm, const struct ir_record *record);
bool ir_sends_need(const struct ir_comm *comm, const struct ir_memory *memory);
void ir_sends_resume(struct ir_comm *comm);
void ir_sends_stop(struct ir_comm *comm);

/* receive.c */
/* Only a receive of one buffer can have a stage. */
void ir_receive_start(struct ir_comm *comm, struct ir_receive *receive, const struct ir_span *spans,
                      unsigned count, struct ir_memory *stage);
/* Takes a buffer off its comm's placings. */
void ir_placing_end(struct ir_buffer *buffer, bool placed);
bool ir_placings_need(const struct ir_comm *comm, const struct ir_memory *memory);
void ir_receive_on_record(struct ir_comm *comm, const struct ir_record *record);
bool ir_receives_need(const struct ir_comm *comm, const struct ir_memory *memory);
void ir_receives_resume(struct ir_comm *comm);
void ir_receives_stop(struct ir_comm *comm);
/* For a failed comm: fences its unfilled buffers and forgets them. That needs both locks if
 * any has memory. */
void ir_receives_revoke(struct ir_comm *comm);
void ir_receives_drop_early(struct ir_comm *comm);

#endif
