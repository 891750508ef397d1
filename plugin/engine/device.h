/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A device: its rails and their ports, and the tables and pools of everything that runs on them.
 *
 * `lock` guards all of it. Opening a data port and registering memory are slow, so they happen
 * under `memory_lock` alone and are then published under both. Closing a data port takes both,
 * memory_lock first. The data path, which already holds `lock`, only tries for it, and otherwise
 * leaves the work to whoever has it.
 */
#ifndef IR_ENGINE_DEVICE_H
#define IR_ENGINE_DEVICE_H

#include "plugin/base/containers.h"
#include "plugin/base/ids.h"
#include "plugin/base/lock.h"
#include "plugin/base/pool.h"
#include "plugin/engine/snapshot.h"
#include "plugin/engine/wire.h"

struct ir_engine {
    struct ir_fabric *fabric;
    struct ir_gpus *gpus; /* or NULL */
    const struct ir_nic *nics;
    const struct ir_log *log;
    struct ir_policy policy;
    struct ir_identity identity;
    size_t max_message;
    struct ir_device *devices[IR_MAX_DEVICES];
    atomic_uint device_count;
};

enum {
    IR_SPARE = IR_ROLES, /* a second control port, for lanes whose connection is stuck */
    IR_PORTS,
};

struct ir_rail {
    size_t nic;
    struct ir_port *ports[IR_PORTS]; /* any may be NULL: data ports open on demand */
    uint64_t epochs[IR_ROLES];       /* every earlier one is closed; this one may not be open yet */
    TAILQ_HEAD(, ir_write) writes;   /* that the out port holds */
    struct ir_region *scratch[IR_ROLES];
    bool scratch_asked[IR_ROLES]; /* of whoever has memory_lock */
    struct ir_peer *self;         /* the control port, as it knows itself */
    bool shut[IR_ROLES];          /* a data port would not open, and it is too soon to try again */
    bool shut_told[IR_ROLES];     /* under the lock that its port is opened under */
    bool fence_asked;
    uint64_t spent_since;   /* of the out port, or 0 */
    uint64_t jammed_at;     /* when it last refused a write, having long refused a live peer's */
    uint64_t released_at;   /* when it last finished one */
    uint64_t warm_until;    /* see ir_warm_rail */
    uint64_t replace_after; /* for a control port whose successor would not open */
    uint64_t spare_tried;   /* when a spare port was last opened, or would not be */
    unsigned spare_users;   /* lanes that ping from it */
    uint64_t spare_heard;   /* when a packet last came to one */
    uint64_t quota;         /* of warnings */
    uint64_t landed;        /* stripes, ever */
    uint64_t bytes_sent, bytes_received;
    uint64_t counts[IR_COUNTERS]; /* but for what the last two lines count */
};

enum ir_pool_kind {
    IR_POOL_PACKETS,
    IR_POOL_SENDS,
    IR_POOL_RECEIVES,
    IR_POOL_GRANTS,
    IR_POOL_EARLY,
    IR_POOL_WRITES,
    IR_POOL_FLUSHES,
    IR_POOL_READS,
    IR_POOLS,
};

TAILQ_HEAD(ir_links, ir_link);

struct ir_device {
    struct ir_lock lock;
    struct ir_lock memory_lock;
    struct ir_engine *engine;
    struct ir_fabric *fabric;
    const struct ir_fabric_ops *ops;
    const struct ir_policy *policy;
    uint64_t token;
    int number;

    unsigned rail_count;
    unsigned all_rails, standbys; /* sets */
    struct ir_rail rails[IR_MAX_RAILS];
    uint64_t roster;    /* changes with any control port */
    uint64_t stamp;     /* changes when data ports need opening again; see ir_memory_renew */
    uint64_t reopen_at; /* when to change it for a port that would not open, or 0 */
    uint64_t openings;  /* of data ports, ever */
    bool tending;       /* some port is to be closed as soon as it can be */

    /* Sets of rails whose ports are polled on every call, and not only in a sweep. */
    unsigned writing; /* the out port holds writes, or has refused one */
    unsigned warm;    /* the control port has had traffic lately */
    unsigned usual;   /* the last records came in there */

    uint64_t now;        /* leaves out time that the process spent suspended; never 0 */
    uint64_t clock_read; /* the seam's time at `now` */
    uint64_t next_sweep, next_tick, last_activity;
    atomic_uint polls;   /* by NCCL's threads */
    unsigned polls_seen; /* by the keeper */
    bool dozing;         /* the keeper may be in its longest sleep */
    bool batching;       /* a small send was copied since the last test */
    bool refusing;       /* the last new peer could not be given a link */
    uint64_t events;     /* polls that have brought any, ever */
    uint64_t malformed;  /* packets dropped */

    struct ir_ids link_ids, comm_ids, listener_ids, slots;
    uint64_t last_serial;
    struct ir_link *links_by_token;
    struct ir_links links;
    struct ir_links dirty_links; /* with something to post */
    struct ir_links timed_links; /* with a timer running */
    TAILQ_HEAD(, ir_inbound) inbounds;
    size_t flying;       /* stripes admitted, on all links */
    bool draining;       /* an out port is spent, so no more are admitted */
    atomic_bool errands; /* work has been left to whoever has memory_lock */
    struct ir_cached *cache;
    bool refusal_told;           /* of a registration; under memory_lock, as the cache is */
    char *scratch;               /* a page whose bytes never matter */
    struct ir_flusher *flushers; /* one for each GPU; added to under both locks */
    struct ir_pool pools[IR_POOLS];
};

static inline const char *ir_rail_name(const struct ir_device *device, unsigned rail)
{
    return device->engine->nics[device->rails[rail].nic].name;
}

/* Empty unless that port is open. */
static inline struct ir_address ir_port_address(const struct ir_device *device, unsigned rail,
                                                unsigned which)
{
    const struct ir_port *port = device->rails[rail].ports[which];

    return port ? port->address : (struct ir_address){0};
}

/* For traffic on its control port, which more is likely to follow. */
static inline void ir_warm_rail(struct ir_device *device, unsigned rail)
{
    device->warm |= 1U << rail;
    device->rails[rail].warm_until = device->now + device->policy->warm_period;
}

/* For a data port, or a step of setting one up, that has failed. */
static inline void ir_reopen_later(struct ir_device *device)
{
    if (!device->reopen_at)
        device->reopen_at = device->now + device->policy->reopen_period;
}

/* device.c */
void ir_device_close(struct ir_device *device);
ir_status ir_open_port(struct ir_device *device, unsigned rail, enum ir_role role,
                       struct ir_port **port, struct ir_cause *why);
/* Warns once of a port that keeps failing to open. */
void ir_note_opening(struct ir_device *device, unsigned rail, enum ir_role role, ir_status status,
                     const struct ir_cause *why);

/* engine.c: for a timer that starts while the keeper dozes. */
IR_RARE void ir_end_doze(struct ir_device *device);
/* Given the engine. Returns how long the keeper may sleep. */
uint64_t ir_keep_devices(void *argument);

/* fence.c. The first three need both locks. */
void ir_close_in_port(struct ir_device *device, unsigned rail);
void ir_close_out_port(struct ir_device *device, unsigned rail);
void ir_tend_ports_locked(struct ir_device *device);
/* Closes the ports that peers have asked to be fenced, and those that have worn out. */
void ir_tend_ports(struct ir_device *device);

/* progress.c */
void ir_read_clock(struct ir_device *device);
void ir_poll_port(struct ir_device *device, unsigned rail, unsigned which);
/* Posts what is ready. */
void ir_device_flush(struct ir_device *device);
/* For NCCL's threads: flushes, then polls the ports with work. What that brings is left to flush.
 */
void ir_progress(struct ir_device *device);
/* Polls every port and flushes. */
void ir_progress_all(struct ir_device *device);

#endif
