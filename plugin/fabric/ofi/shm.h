/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What libfabric's shm provider needs before it can keep the seam's promises. Left alone, it
 *
 *  - spins for ever on a lock, or jams a queue, that a killed process left held;
 *  - copies from a write's source when the target polls, even if the sender has closed by then;
 *  - crashes on a first message whose sender has gone, or on a closed endpoint of the same process;
 *  - cannot forget a peer, and holds 256; and
 *  - leaves its files behind unless it may take over the host's signal handlers.
 *
 * So each port has a guard, a page of our own in /dev/shm. Whoever lets the provider touch a port's
 * memory holds that port's robust lock, and only ever tries for it.
 */
#ifndef IR_FABRIC_OFI_SHM_H
#define IR_FABRIC_OFI_SHM_H

#include <pthread.h>
#include <stdatomic.h>

#include "plugin/base/containers.h"
#include "plugin/base/status.h"

enum {
    SHM_PEERS = 250,
    SHM_LINE = 128,
};

/* A port's address. The first two fields name the process, even among containers. */
struct shm_name {
    uint32_t pid;
    uint32_t nonce;
    uint32_t serial;
};

struct shm_path {
    char text[64];
};

struct shm_guard {
    /* The lock, the doorbell and the rest each have a cache line, or the owner's looks at one would
     * take it from the peer that is about to write another. */
    _Alignas(SHM_LINE) pthread_mutex_t lock;
    _Alignas(SHM_LINE) atomic_uint doorbell; /* rung for anything that the owner should poll for */
    _Alignas(SHM_LINE) atomic_bool closed;   /* for good; set before the port's files go */
    atomic_bool jammed;                      /* a process died holding the lock */
    atomic_uint locals; /* open ports of the owner's process that point into this one */
    /* A peer takes a seat, and posts nothing until the owner has mapped it and admitted it. */
    atomic_uint seats_taken;
    struct shm_seat {
        struct shm_name visitor;
        atomic_bool admitted;
    } seats[SHM_PEERS];
};

struct ofi_fabric;
struct ofi_port;
struct ofi_peer;

struct shm_home {
    bool open;
    struct shm_name name;
    int mark; /* a file that stays locked while this process lives */
    atomic_uint last_serial;
    pthread_mutex_t retired_lock;
    TAILQ_HEAD(, ofi_port) retired;
};

struct shm_port {
    struct shm_guard *guard; /* NULL on every other provider */
    struct shm_name name;
    TAILQ_ENTRY(ofi_port) in_retired;
    TAILQ_HEAD(, ofi_peer) busy_peers; /* with operations posted */
    unsigned rung, answered;           /* the doorbell, as this poll found it and as last emptied */
    unsigned met;                      /* peers in the provider's table */
    unsigned polls;
    unsigned shut_out; /* checks in a row at which somebody else had the lock */
    uint64_t next_check;
    unsigned seats_settled;
    struct ofi_peer *visitors[SHM_PEERS];
};

struct shm_peer {
    struct shm_guard *guard;
    TAILQ_ENTRY(ofi_peer) in_busy;
    uint32_t seat; /* ours at the peer, counted from 1 */
    bool held;     /* its lock, by the poll in progress */
};

/* shm_files.c: names, guards, and clearing up after the dead. Errors are negated errnos. */
struct shm_path ir_shm_endpoint_name(const struct shm_name *name);
int ir_shm_mark_process(struct shm_home *home);
bool ir_shm_process_lives(const struct shm_name *name);
int ir_shm_create_guard(const struct shm_name *name, struct shm_guard **guard);
int ir_shm_map_guard(const struct shm_name *name, struct shm_guard **guard);
void ir_shm_unmap_guard(struct shm_guard *guard);
bool ir_shm_try_guard(struct shm_guard *guard);
void ir_shm_release_padding(const struct shm_name *name); /* before any peer knows the port */
void ir_shm_remove_port_files(const struct shm_name *name);
void ir_shm_remove_own_files(const struct shm_home *home);
void ir_shm_remove_dead_files(void);

/* shm.c */
ir_status ir_shm_open(struct ofi_fabric *fabric, struct ir_cause *why);
void ir_shm_close(struct ofi_fabric *fabric);
ir_status ir_shm_name_port(struct ofi_port *port, struct ir_cause *why);
void ir_shm_retire_port(struct ofi_port *port); /* the fence; frees the port once that is safe */
void ir_shm_free_port(struct ofi_port *port);
ir_status ir_shm_find_peer(struct ofi_port *port, struct ofi_peer *peer, struct ir_cause *why);
void ir_shm_assess(struct ofi_port *port); /* updates its health */

/* An end call follows each begin call that succeeds. */
ir_status ir_shm_begin_post(struct ofi_port *port, struct ofi_peer *peer, struct ir_cause *why);
void ir_shm_end_post(struct ofi_peer *peer);
bool ir_shm_begin_poll(struct ofi_port *port);
void ir_shm_end_poll(struct ofi_port *port, bool emptied);

/* Asked after a copy: a write counts only if its source port was open all through it. */
bool ir_shm_still_open(const struct ofi_port *port, uint32_t seat);

#endif
