/* SPDX-License-Identifier: Apache-2.0 */
/* The values that tune the engine. Correctness depends on none but `whole_lines`. */
#ifndef IR_ENGINE_POLICY_H
#define IR_ENGINE_POLICY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "plugin/base/limits.h"

/* Times are in nanoseconds. */
struct ir_policy {
    uint64_t peer_timeout;   /* or IR_NEVER */
    size_t small_bytes;      /* larger messages are written, not copied */
    size_t stripe_bytes;     /* overrides the provider's stripe size, unless 0 */
    unsigned small_streak;   /* small messages in a row, after which grants are turned off */
    unsigned write_credits;  /* unacknowledged stripes on a link */
    uint64_t sweep_period;   /* between polls of quiet ports */
    uint64_t warm_period;    /* how long traffic keeps a control port from counting as quiet */
    uint64_t tick_period;    /* between looks at the timers */
    uint64_t clock_step;     /* a longer gap between looks at the clock is a suspension */
    uint64_t retry_period;   /* the longest wait before posting again after IR_AGAIN */
    uint64_t ack_delay;      /* how long an acknowledgement waits for a ride */
    uint64_t gather_wait;    /* how long one of a write waits for the next few ... */
    unsigned gather_reserve; /* ... while the sender has more grants left than this */
    uint64_t probe_after;    /* how late progress is when the first probe goes */
    uint64_t probe_gap;      /* the shortest time between probes */
    uint64_t probe_period;   /* the longest */
    uint64_t mute_after;     /* how long a lane may be silent while another answers */
    uint64_t stall_after; /* how long its writes may stall or fail while another could take them */
    uint64_t patience;    /* the same when none could, or it is congested; also a trial's time */
    uint64_t longest_watch; /* that the first two of those grow to */
    uint64_t scout_after;   /* silence on every lane, before crosswise ones are tried */
    uint64_t stuck_after;   /* silence on a lane, before it is given a new connection */
    uint64_t longest_dial;  /* that a new connection is given to bring an answer */
    uint64_t search_after;  /* the shortest time between probes of a lane that is down */
    uint64_t search_period; /* the longest */
    uint64_t hold;          /* the shortest time that a lane stays down */
    uint64_t longest_hold;
    uint64_t mute_grace;    /* how late an answer may come, and show that a lane was only slow */
    uint64_t warn_after;    /* silence on every lane, before a warning */
    uint64_t lane_rest;     /* how long a lane is not used after an error */
    uint64_t rate_memory;   /* how long an unused lane's measured rate is believed */
    uint64_t reopen_period; /* between tries to bring back a port that would not open */
    uint64_t refusal;       /* how long a peer of another wire version is told so */
    uint64_t release_wait;  /* for the provider to let go of memory, before its port is closed */
    uint64_t drain_wait;    /* for a spent port's writes to be acknowledged */
    uint64_t idle_link;     /* how long a link outlives its last comm */
    uint64_t linger;        /* of the last finalize, for messages and acknowledgements */
    uint64_t farewell;      /* the same, when nothing could be lost */
    uint64_t keeper_busy;   /* the keeper's shortest sleep */
    uint64_t keeper_watch;  /* its sleep while NCCL is calling */
    uint64_t keeper_idle;   /* its longest while a timer runs */
    uint64_t doze_after;    /* quiet, with no timer running, before it sleeps for ... */
    uint64_t keeper_doze;   /* ... this long */
    uint64_t flush_wait;    /* for a NIC's read of the GPU, before the runtime is asked to flush */
    bool whole_lines;       /* each aligned 128 bytes of a write are known to appear together */
    uint64_t first_count;   /* where counters start, so that tests can reach a wrap */
    uint8_t wire_version;   /* so that tests can play another release */
};

struct ir_policy ir_default_policy(void);
/* Sets the peer timeout, and shortens the times that must stay well below it. */
void ir_policy_set_timeout(struct ir_policy *policy, uint64_t peer_timeout);

#endif
