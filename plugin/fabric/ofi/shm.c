/* SPDX-License-Identifier: Apache-2.0 */
/* The rules by which ports use each other's guards. shm.h says why. */
#include "plugin/fabric/ofi/shm.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "plugin/fabric/ofi/backend.h"

#define CHECK_PERIOD (50 * IR_MS)
enum {
    POLLS_PER_CLOCK = 16,
    MOST_SHUT_OUT = 5,
};

static struct shm_name name_of(const struct ofi_peer *peer)
{
    struct shm_name name;

    memcpy(&name, peer->base.address.bytes, sizeof(name));
    return name;
}

static struct ir_address address_of(const struct shm_name *name)
{
    struct ir_address address = {.length = sizeof(*name)};

    memcpy(address.bytes, name, sizeof(*name));
    return address;
}

static bool is_met(const struct ofi_peer *peer)
{
    return peer->entry != FI_ADDR_NOTAVAIL;
}

static bool is_local(const struct ofi_port *port, const struct ofi_peer *peer)
{
    return name_of(peer).pid == port->shm.name.pid && name_of(peer).nonce == port->shm.name.nonce;
}

static bool is_lost(const struct shm_guard *guard)
{
    return guard->closed || guard->jammed;
}

/* Takes the lock of a port that still works. */
static bool enter(struct shm_guard *guard)
{
    if (is_lost(guard) || !ir_shm_try_guard(guard))
        return false;
    if (!is_lost(guard))
        return true;
    pthread_mutex_unlock(&guard->lock);
    return false;
}

/* By the lock's holder. It rings first, so that the owner is at the door by the time it leaves. */
static void ring(struct shm_guard *guard)
{
    unsigned rung = atomic_load_explicit(&guard->doorbell, memory_order_relaxed);

    atomic_store_explicit(&guard->doorbell, rung + 1, memory_order_relaxed);
}

static void leave(struct shm_guard *guard)
{
    pthread_mutex_unlock(&guard->lock);
}

ir_status ir_shm_open(struct ofi_fabric *fabric, struct ir_cause *why)
{
    struct shm_home *home = &fabric->shm;

    ir_shm_remove_dead_files();
    home->name.pid = (uint32_t)getpid();
    home->name.nonce = (uint32_t)ir_ofi_random(&fabric->base);
    pthread_mutex_init(&home->retired_lock, NULL);
    TAILQ_INIT(&home->retired);

    int error = ir_shm_mark_process(home);
    home->open = !error;
    return ir_ofi_check(fabric, "cannot create a file in /dev/shm", error, why);
}

/* A port is safe to free once nobody is mapping it and no open port here points into it. */
static void free_retired(struct shm_home *home, bool insist)
{
    struct ofi_port *port, *next;

    pthread_mutex_lock(&home->retired_lock);
    TAILQ_FOREACH_SAFE(port, &home->retired, shm.in_retired, next) {
        bool quiet = ir_shm_try_guard(port->shm.guard);
        if (quiet)
            pthread_mutex_unlock(&port->shm.guard->lock);
        if (insist || (quiet && !port->shm.guard->locals)) {
            TAILQ_REMOVE(&home->retired, port, shm.in_retired);
            ir_ofi_free_port(port);
        }
    }
    pthread_mutex_unlock(&home->retired_lock);
}

void ir_shm_close(struct ofi_fabric *fabric)
{
    free_retired(&fabric->shm, true);
    ir_shm_remove_own_files(&fabric->shm);
    close(fabric->shm.mark);
    ir_shm_remove_dead_files();
}

ir_status ir_shm_name_port(struct ofi_port *port, struct ir_cause *why)
{
    struct shm_home *home = &port->owner->shm;

    TAILQ_INIT(&port->shm.busy_peers);
    port->shm.name = home->name;
    port->shm.name.serial = ++home->last_serial;
    port->base.address = address_of(&port->shm.name);
    port->shm.answered = UINT32_MAX; /* so that the first poll posts the receives */

    int error = ir_shm_create_guard(&port->shm.name, &port->shm.guard);
    if (error)
        return ir_ofi_check(port->owner, "cannot create a file in /dev/shm", error, why);
    struct shm_path path = ir_shm_endpoint_name(&port->shm.name);
    return ir_ofi_check(port->owner, "fi_setname",
                        fi_setname(&port->ep->fid, path.text, strlen(path.text) + 1), why);
}

/* Bytes land only when the owner polls, and count only while their source is not closed. */
void ir_shm_retire_port(struct ofi_port *port)
{
    struct shm_home *home = &port->owner->shm;
    struct ofi_peer *peer, *next;

    port->shm.guard->closed = true;
    HASH_ITER(hh, port->peers, peer, next)
        if (is_met(peer) && is_local(port, peer))
            peer->shm.guard->locals--;

    pthread_mutex_lock(&home->retired_lock);
    TAILQ_INSERT_TAIL(&home->retired, port, shm.in_retired);
    pthread_mutex_unlock(&home->retired_lock);
    free_retired(home, false);
}

void ir_shm_free_port(struct ofi_port *port)
{
    ir_shm_remove_port_files(&port->shm.name);
    ir_shm_unmap_guard(port->shm.guard);
}

ir_status ir_shm_find_peer(struct ofi_port *port, struct ofi_peer *peer, struct ir_cause *why)
{
    struct shm_name name = name_of(peer);
    int error = ir_shm_map_guard(&name, &peer->shm.guard);

    if (error == -ENOENT)
        return ir_fail(why, IR_REMOTE, "shm finds no such port of process %u on this host",
                       name.pid);
    return ir_ofi_check(port->owner, "cannot map a peer's file in /dev/shm", error, why);
}

static ir_status refuse_past_limit(struct ir_cause *why)
{
    return ir_fail(why, IR_EXHAUSTED, "past shm's limit of %d peers", SHM_PEERS);
}

/* Lets the provider map a peer, whose lock is held so that its file cannot go meanwhile. */
static ir_status meet(struct ofi_port *port, struct ofi_peer *peer, struct ir_cause *why)
{
    if (is_met(peer))
        return IR_OK;
    if (port->shm.met == SHM_PEERS)
        return refuse_past_limit(why);

    struct shm_name name = name_of(peer);
    ir_status status = ir_ofi_enter_in_table(port, peer, ir_shm_endpoint_name(&name).text, why);
    if (status)
        return status;
    port->shm.met++;
    if (is_local(port, peer))
        peer->shm.guard->locals++;
    return IR_OK;
}

static ir_status await_admission(struct ofi_port *port, struct ofi_peer *peer, struct ir_cause *why)
{
    struct shm_guard *guard = peer->shm.guard;

    if (!peer->shm.seat) {
        if (guard->seats_taken >= SHM_PEERS)
            return refuse_past_limit(why);
        guard->seats[guard->seats_taken].visitor = port->shm.name;
        peer->shm.seat = ++guard->seats_taken;
    }
    return guard->seats[peer->shm.seat - 1].admitted ? IR_OK : IR_AGAIN;
}

ir_status ir_shm_begin_post(struct ofi_port *port, struct ofi_peer *peer, struct ir_cause *why)
{
    if (!enter(peer->shm.guard))
        return IR_AGAIN;
    ring(peer->shm.guard);
    ir_status status = meet(port, peer, why);
    if (!status)
        status = await_admission(port, peer, why);
    if (status)
        leave(peer->shm.guard);
    return status;
}

void ir_shm_end_post(struct ofi_peer *peer)
{
    leave(peer->shm.guard);
}

/* Returns whether the seat is settled: its visitor is admitted, or will never post. */
static IR_RARE bool admit(struct ofi_port *port, unsigned index)
{
    struct shm_seat *seat = &port->shm.guard->seats[index];
    struct ir_address address = address_of(&seat->visitor);
    struct ir_cause ignored; /* the visitor reports it, as a peer that does not answer */
    struct ir_peer *found;

    if (seat->admitted)
        return true;
    ir_status status = ir_ofi_insert(&port->base, &address, &found, &ignored);
    if (status)
        return status == IR_REMOTE;

    struct ofi_peer *peer = ofi_peer(found);
    if (enter(peer->shm.guard)) {
        if (!meet(port, peer, &ignored)) {
            port->shm.visitors[index] = peer;
            seat->admitted = true;
        }
        pthread_mutex_unlock(&peer->shm.guard->lock);
    }
    bool settled = seat->admitted || is_lost(peer->shm.guard);
    ir_ofi_remove(&port->base, found);
    return settled;
}

static void admit_visitors(struct ofi_port *port)
{
    unsigned taken = ir_min(port->shm.guard->seats_taken, SHM_PEERS);

    for (unsigned i = port->shm.seats_settled; i < taken; i++)
        if (admit(port, i) && i == port->shm.seats_settled)
            port->shm.seats_settled++;
}

void ir_shm_assess(struct ofi_port *port)
{
    struct ofi_peer *peer, *next;
    unsigned live = 0, lost = 0;
    bool blocked = false; /* completions come in order, so one that never comes stops the rest */

    HASH_ITER(hh, port->peers, peer, next) {
        bool gone = is_lost(peer->shm.guard);
        live += !gone;
        lost += gone;
        blocked |= gone && peer->rma_bytes;
    }
    unsigned taken = ir_max(port->shm.met, port->shm.guard->seats_taken);
    if (port->shm.guard->jammed || port->shm.shut_out >= MOST_SHUT_OUT ||
        (taken >= SHM_PEERS && live < SHM_PEERS))
        port->base.health = IR_PORT_BROKEN;
    else if (blocked || lost > live + 1)
        port->base.health = IR_PORT_SPENT;
    else
        port->base.health = IR_PORT_SOUND;
}

/* A killed process closes nothing, so its peers do that for it. A stopped one may hold our lock. */
static IR_RARE void check_on_peers(struct ofi_port *port)
{
    struct ofi_peer *peer, *next;
    uint64_t now = ir_ofi_now(&port->owner->base);

    if (now < port->shm.next_check)
        return;
    port->shm.next_check = now + CHECK_PERIOD;
    HASH_ITER(hh, port->peers, peer, next) {
        struct shm_name name = name_of(peer);
        if ((peer->posted || !peer->users) && !peer->shm.guard->closed &&
            !ir_shm_process_lives(&name))
            peer->shm.guard->closed = true;
    }
    port->shm.shut_out++;
    if (enter(port->shm.guard)) {
        port->shm.shut_out = 0;
        pthread_mutex_unlock(&port->shm.guard->lock);
    }
    ir_shm_assess(port);
}

static void leave_busy_peers(struct ofi_port *port)
{
    struct ofi_peer *peer;

    TAILQ_FOREACH(peer, &port->shm.busy_peers, shm.in_busy) {
        if (peer->shm.held)
            leave(peer->shm.guard);
        peer->shm.held = false;
    }
}

/* Finishing a write or a read touches its target, and may need the target to poll again. */
static bool enter_busy_peers(struct ofi_port *port)
{
    struct ofi_peer *peer;

    TAILQ_FOREACH(peer, &port->shm.busy_peers, shm.in_busy) {
        bool itself = is_local(port, peer) && name_of(peer).serial == port->shm.name.serial;
        if (!peer->rma_bytes || itself || is_lost(peer->shm.guard))
            continue;
        peer->shm.held = enter(peer->shm.guard);
        if (!peer->shm.held) {
            leave_busy_peers(port);
            return false;
        }
        ring(peer->shm.guard);
    }
    return true;
}

bool ir_shm_begin_poll(struct ofi_port *port)
{
    struct shm_guard *guard = port->shm.guard;

    if (++port->shm.polls % POLLS_PER_CLOCK == 0 || port->shm.shut_out)
        check_on_peers(port);
    if (guard->jammed)
        port->base.health = IR_PORT_BROKEN;

    /* Holding the lock on every idle poll would shut the senders out. */
    port->shm.rung = guard->doorbell;
    admit_visitors(port);
    if (port->shm.rung == port->shm.answered && TAILQ_EMPTY(&port->shm.busy_peers))
        return false;
    if (!enter(guard))
        return false;
    port->shm.shut_out = 0;
    if (enter_busy_peers(port))
        return true;
    pthread_mutex_unlock(&guard->lock);
    return false;
}

void ir_shm_end_poll(struct ofi_port *port, bool emptied)
{
    leave_busy_peers(port);
    pthread_mutex_unlock(&port->shm.guard->lock);
    /* A poll that finds anything may have left more. */
    port->shm.answered = port->shm.rung - !emptied;
}

bool ir_shm_still_open(const struct ofi_port *port, uint32_t seat)
{
    const struct ofi_peer *source = seat - 1 < SHM_PEERS ? port->shm.visitors[seat - 1] : NULL;

    return source && !source->shm.guard->closed;
}
