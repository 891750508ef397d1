/* SPDX-License-Identifier: Apache-2.0 */
/* The counters and the state of every rail and link, copied so that they can be told at leisure. */
#ifndef IR_ENGINE_SNAPSHOT_H
#define IR_ENGINE_SNAPSHOT_H

#include "plugin/engine/engine.h"

enum ir_figure {
    IR_SENT_BYTES,
    IR_RECEIVED_BYTES,
    IR_SENT_MESSAGES, /* NCCL's on a link; packets and writes on a rail */
    IR_RECEIVED_MESSAGES,
    IR_RESENDS,
    IR_FENCES,
    IR_FAILOVERS,
    IR_STALL_TIME,
    IR_LAST_FAILOVER, /* by the seam's clock, or 0 */
    IR_COUNTERS,      /* rails and links keep those above, and a snapshot works out the rest */
    IR_LANES_UP = IR_COUNTERS,
    IR_LANES_DOWN,
    IR_LANES_SILENT, /* to a peer that answers on none, so that no rail can be blamed */
    IR_UP,
    IR_FIGURES,
};

enum ir_wait {
    IR_WAIT_CONNECT,
    IR_WAIT_SEND,    /* for the peer to post one */
    IR_WAIT_RECEIVE, /* the same */
    IR_WAIT_DELIVERY,
    IR_WAIT_FLUSH,
    IR_WAITS,
};

/* Of a rail, if it has a NIC, or else of a link. */
struct ir_reading {
    int device;
    uint64_t number; /* a link's is never used again on its device */
    const char *nic; /* lasts as long as the fabric */
    struct ir_identity peer;
    uint64_t figures[IR_FIGURES];
    uint64_t waits[IR_WAITS]; /* the longest of each kind, among its comms */
};

struct ir_snapshot {
    struct ir_reading *readings; /* the caller starts with NULL, and frees them */
    size_t count;
};

/*
 * Takes each device's lock in turn. A wait is timed from the first snapshot that saw it, by `now`,
 * so that no request has to read a clock.
 */
ir_status ir_engine_snapshot(struct ir_engine *engine, uint64_t now, struct ir_snapshot *snapshot,
                             struct ir_cause *why);

#endif
