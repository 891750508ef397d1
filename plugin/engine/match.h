/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Matching: on a comm, the k-th send with a tag goes into the k-th posted buffer with that tag.
 *
 * The receiver numbers its buffers and grants them in order. A small send need not wait for a
 * grant: it goes blind, and may cross the grant for its own buffer on the wire. So each grant says
 * how many blind messages had arrived, and the sender sets it aside if a later one will take it.
 * Neither side keeps anything for each tag. Both rely on records arriving in order.
 */
#ifndef IR_ENGINE_MATCH_H
#define IR_ENGINE_MATCH_H

#include "plugin/base/containers.h"
#include "plugin/engine/wire.h"

/* A buffer, a grant, a send or a message. Only the first two have an index. */
struct ir_match {
    TAILQ_ENTRY(ir_match) in_queue;
    uint64_t index;
    uint32_t tag;
    bool small; /* a send that may go blind */
};
TAILQ_HEAD(ir_match_queue, ir_match);

struct ir_send_matcher {
    struct ir_match_queue grants;  /* that no send has claimed */
    struct ir_match_queue waiting; /* sends, for a grant or a credit */
    uint64_t next_index;           /* one past the last grant */
    uint64_t blind_sent, blind_taken;
    uint64_t blind_placed; /* bit n % 64: the grant for blind message n has been set aside */
    uint32_t blind_tags[IR_BLIND_CREDITS];
};

void ir_send_matcher_init(struct ir_send_matcher *matcher, uint64_t first_blind,
                          uint64_t first_index);

enum ir_verdict {
    IR_MATCH_PAIRED, /* *partner is out of its queue, and is the other half */
    IR_MATCH_BLIND,  /* the send goes now, from next_index; or the grant is one such send's */
    IR_MATCH_QUEUED,
    IR_MATCH_INVALID,
};

/* Takes a credit for a small send, if nothing is queued. Failing that, ir_match_send decides. */
bool ir_match_at_once(struct ir_send_matcher *matcher, uint32_t tag);
enum ir_verdict ir_match_send(struct ir_send_matcher *matcher, struct ir_match *send,
                              struct ir_match **partner);
enum ir_verdict ir_match_grant(struct ir_send_matcher *matcher, struct ir_match *grant,
                               uint64_t blind_seen, struct ir_match **partner);
bool ir_match_credits_run_low(const struct ir_send_matcher *matcher);
/* False if no receiver could have counted so. */
bool ir_match_credit(struct ir_send_matcher *matcher, uint64_t blind_taken);
/* After a grant or a credit: the next waiting send that may now go blind, or NULL. */
struct ir_match *ir_match_unblocked(struct ir_send_matcher *matcher);

struct ir_receive_matcher {
    struct ir_match_queue unfilled; /* buffers */
    struct ir_match_queue early;    /* blind messages that came before their buffers */
    struct ir_match *ungranted;     /* the first of `unfilled` that has no grant */
    uint64_t next_index;
    uint64_t blind_seen, blind_taken, blind_credited;
};

void ir_receive_matcher_init(struct ir_receive_matcher *matcher, uint64_t first_blind,
                             uint64_t first_index);

/* Numbers a buffer. Returns the early message that fills it, or queues it and returns NULL. */
struct ir_match *ir_match_buffer(struct ir_receive_matcher *matcher, struct ir_match *buffer);
/* Finds a small message's buffer. On IR_MATCH_QUEUED the caller adds a copy to `early`. */
enum ir_verdict ir_match_message(struct ir_receive_matcher *matcher, uint32_t tag, uint64_t from,
                                 bool blind, struct ir_match **buffer);
/* Takes out a buffer that writes have filled. */
void ir_match_remove(struct ir_receive_matcher *matcher, struct ir_match *buffer);

/*
 * The next buffer to grant, or NULL. Grants go when the sender wants them, and also while early
 * messages hold its credits, or a send with another tag could wait for ever.
 */
struct ir_match *ir_match_next_grant(struct ir_receive_matcher *matcher, bool wanted);
/* True when it is time to tell the sender blind_taken. */
bool ir_match_credit_due(struct ir_receive_matcher *matcher);

/* The queued item with this index, or NULL. */
struct ir_match *ir_match_at(struct ir_match_queue *queue, uint64_t index);

#endif
