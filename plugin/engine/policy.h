/* SPDX-License-Identifier: Apache-2.0 */
/* The engine's limits, and the values that tune it. Correctness depends on no tuning value. */
#ifndef IR_ENGINE_POLICY_H
#define IR_ENGINE_POLICY_H

#include <stddef.h>
#include <stdint.h>

enum {
    IR_MAX_RAILS = 8,                           /* of a device */
    IR_MAX_GROUP = 8,                           /* buffers in one receive */
    IR_MAX_RECVS = 32,                          /* open on a comm */
    IR_MAX_SENDS = IR_MAX_RECVS * IR_MAX_GROUP, /* open on a comm */
    IR_MAX_COMMS = 65536,                       /* of a device; as many listeners again */
    IR_MAX_PEERS = 16384,                       /* of a device */
    IR_MAX_MESSAGE = 1 << 30,
};

#define IR_NEVER UINT64_MAX

/* Times are in nanoseconds. */
struct ir_policy {
    uint64_t peer_timeout;  /* or IR_NEVER */
    size_t small_bytes;     /* larger messages are written, not copied */
    size_t stripe_bytes;    /* overrides the provider's stripe size, unless 0 */
    unsigned small_streak;  /* small messages in a row, after which grants are turned off */
    unsigned write_credits; /* unacknowledged stripes on a link */
    uint64_t sweep_period;  /* between polls of quiet ports, and between looks at the timers */
    uint64_t ack_delay;     /* how long an acknowledgement waits for a ride */
    uint64_t probe_after;   /* how late an acknowledgement is when the first probe goes */
    uint64_t probe_period;  /* the longest time between probes */
    uint64_t lane_rest;     /* how long a lane is passed over after its first error */
    uint64_t release_wait;  /* for the provider to let go of memory, before its port is closed */
    uint64_t drain_wait;    /* for a spent port's writes to be acknowledged */
    uint64_t idle_link;     /* how long a link outlives its last comm */
    uint64_t linger;        /* of the last finalize, for messages and acknowledgements */
    uint64_t farewell;      /* the same, when nothing could be lost */
    uint64_t keeper_busy;   /* the keeper's shortest sleep */
    uint64_t keeper_watch;  /* its sleep while NCCL is calling */
    uint64_t keeper_idle;   /* its longest sleep */
    uint64_t first_count;   /* where counters start, so that tests can reach a wrap */
    uint8_t wire_version;   /* so that tests can play another release */
};

struct ir_policy ir_default_policy(void);

#endif
