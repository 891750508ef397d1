/* SPDX-License-Identifier: Apache-2.0 */
/* A comm's life, and which of its records goes where. */
#include "plugin/engine/comm.h"

#include <stdlib.h>

#include "plugin/base/text.h"

ir_status ir_comm_create(struct ir_link *link, enum ir_role role, const void *owner,
                         struct ir_comm **out, struct ir_cause *why)
{
    struct ir_device *device = link->device;
    struct ir_comm *comm = calloc(1, sizeof(*comm));

    if (!comm)
        return ir_no_memory(why);
    ir_status status = ir_ids_add(&device->comm_ids, comm, &comm->id, why);
    if (status) {
        free(comm);
        return status;
    }
    comm->device = device;
    comm->owner = owner;
    comm->link = link;
    comm->role = role;
    comm->max_message = device->engine->max_message;
    comm->grants_wanted = true;
    TAILQ_INIT(&comm->memories);
    TAILQ_INIT(&comm->requests);
    TAILQ_INIT(&comm->flushes);
    TAILQ_INIT(&comm->placings);
    comm->loopback_lock = (struct ir_lock)IR_LOCK_INITIALIZER;
    TAILQ_INSERT_TAIL(&link->comms, comm, in_link);
    *out = comm;
    return IR_OK;
}

/* Each counter starts where the device that advances it says. */
void ir_comm_connected(struct ir_comm *comm, uint64_t peer_id)
{
    uint64_t ours = comm->device->policy->first_count;
    uint64_t theirs = comm->link->peer_first_count;

    comm->peer_id = peer_id;
    comm->peer = comm->link->peer;
    comm->small_bytes = comm->link->small_bytes;
    if (comm->role == IR_OUT)
        ir_send_matcher_init(&comm->sender, ours, theirs);
    else
        ir_receive_matcher_init(&comm->receiver, theirs, ours);
    IR_TRACE(ir_trace_connect(comm));
}

static void put_close(struct ir_link *link, uint64_t peer_id, enum ir_close_reason reason,
                      size_t size, size_t room)
{
    struct ir_close_record record = {
        .head = {.type = IR_RECORD_CLOSE,
                 .detail = reason,
                 .length = sizeof(record),
                 .subject = peer_id},
        .size = size,
        .room = room,
    };

    if (peer_id)
        ir_channel_put(link, &record.head);
}

void ir_put_close(struct ir_link *link, uint64_t peer_id, enum ir_close_reason reason)
{
    put_close(link, peer_id, reason, 0, 0);
}

static size_t waiters_of(const struct ir_comm *comm)
{
    return !comm->peer_id || comm->request_count;
}

/* Leaves the link, without telling the peer. */
static void detach(struct ir_comm *comm, ir_status status, const struct ir_cause *why)
{
    struct ir_link *link = comm->link;

    ir_count_messages(comm, link->counts);
    if (comm->role == IR_OUT)
        ir_sends_stop(comm);
    else
        ir_receives_stop(comm);
    link->waiters -= waiters_of(comm);
    TAILQ_REMOVE(&link->comms, comm, in_link);
    ir_link_time(link);
    comm->link = NULL;
    comm->failure = status;
    comm->cause = *why;
}

void ir_comm_fail(struct ir_comm *comm, ir_status status, const struct ir_cause *why)
{
    if (!comm->link)
        return;
    ir_put_close(comm->link, comm->peer_id, IR_CLOSED_FAILED);
    detach(comm, status, why);
}

void ir_comm_abort(struct ir_comm *comm, ir_status status, const struct ir_cause *why)
{
    ir_comm_fail(comm, status, why);
    comm->failure = status;
    comm->cause = *why;
    ir_receives_drop_early(comm);
}

ir_status ir_comm_failure(const struct ir_comm *comm, struct ir_cause *why)
{
    *why = comm->cause;
    return comm->failure;
}

void ir_comm_fail_protocol(struct ir_comm *comm, const char *what)
{
    struct ir_cause why;

    ir_cause_set(&why, "peer %s broke the protocol: %s", ir_name_peer(&comm->link->peer).text,
                 what);
    ir_comm_fail(comm, IR_REMOTE, &why);
}

static void detach_too_large(struct ir_comm *comm, size_t size, size_t room)
{
    struct ir_cause why;

    ir_cause_set(&why,
                 "a send of %zu bytes %s peer %s met a receive of only %zu bytes; do all ranks use "
                 "the same sizes and NCCL settings?",
                 size, comm->role == IR_OUT ? "to" : "from", ir_name_peer(&comm->link->peer).text,
                 room);
    detach(comm, IR_MISUSE, &why);
    if (comm->role == IR_IN)
        ir_receives_drop_early(comm);
}

void ir_comm_fail_too_large(struct ir_comm *comm, size_t size, size_t room)
{
    struct ir_link *link = comm->link;

    if (link) {
        put_close(link, comm->peer_id, IR_CLOSED_TOO_LARGE, size, room);
        detach_too_large(comm, size, room);
        return;
    }
    /* The sender has gone, and left this message to be collected. */
    ir_cause_prefix(&comm->cause, "a send of %zu bytes met a receive of only %zu bytes", size,
                    room);
    comm->failure = IR_MISUSE;
    ir_receives_drop_early(comm);
}

static void on_close(struct ir_comm *comm, const struct ir_close_record *record)
{
    static const char *const reasons[IR_CLOSE_REASONS] = {
        [IR_CLOSED] = "has closed this comm",
        [IR_CLOSED_NO_LISTENER] = "says that the handle's listener is gone or already connected",
        [IR_CLOSED_FAILED] = "has aborted this comm, or failed",
    };
    struct ir_cause why;

    if (record->head.detail == IR_CLOSED_TOO_LARGE) {
        detach_too_large(comm, record->size, record->room);
        return;
    }
    ir_cause_set(&why, "peer %s %s", ir_name_peer(&comm->link->peer).text,
                 reasons[record->head.detail]);
    if (!comm->peer_id && *comm->cause.text)
        ir_append(why.text, sizeof(why.text), "; before that, %s", comm->cause.text);
    detach(comm, IR_REMOTE, &why);
}

static void on_accept(struct ir_comm *comm, const struct ir_value_record *record)
{
    if (comm->peer_id || !record->value) {
        ir_comm_fail_protocol(comm, "it accepted a comm twice");
        return;
    }
    comm->link->waiters--;
    ir_comm_connected(comm, record->value);
}

/* `comm` is NULL if the record names none that is on this link. */
static IR_RARE void on_life_record(struct ir_link *link, struct ir_comm *comm,
                                   const struct ir_record *record)
{
    const struct ir_value_record *value = (const struct ir_value_record *)record;

    if (record->type == IR_RECORD_CONNECT) {
        ir_on_connect(link, value);
    } else if (!comm) {
        /* The peer has been told of every close but that of a comm whose id it had yet to give. */
        if (record->type == IR_RECORD_ACCEPT)
            ir_put_close(link, value->value, IR_CLOSED);
    } else if (record->type == IR_RECORD_CLOSE) {
        on_close(comm, (const struct ir_close_record *)record);
    } else if (record->type == IR_RECORD_ACCEPT) {
        on_accept(comm, value);
    } else {
        ir_comm_fail_protocol(comm, "it used a comm before accepting it");
    }
}

void ir_on_record(struct ir_link *link, const struct ir_record *record)
{
    struct ir_comm *comm = ir_ids_find(&link->device->comm_ids, record->subject);

    if (!comm || comm->link != link)
        on_life_record(link, NULL, record);
    else if (record->type >= IR_RECORD_SMALL && comm->role == IR_IN) /* connected from the start */
        ir_receive_on_record(comm, record);
    else if (record->type >= IR_RECORD_SMALL && comm->peer_id)
        ir_send_on_record(comm, record);
    else
        on_life_record(link, comm, record);
}

/* A link may run out of time just after a connect has joined it, bringing new addresses. */
void ir_on_link_lost(struct ir_link *link)
{
    const struct ir_device *device = link->device;
    struct ir_comm *comm, *next;

    TAILQ_FOREACH_SAFE(comm, &link->comms, in_link, next) {
        comm->connect_waited = device->now - comm->connect_began;
        bool young = comm->connect_waited < device->policy->peer_timeout / 2;
        comm->retry = !comm->peer_id && (link->superseded || (link->timed_out && young));
        detach(comm, link->failure, &link->cause);
    }
}

static void say_closed(struct ir_comm *comm)
{
    if (!comm->link)
        return;
    ir_put_close(comm->link, comm->peer_id, IR_CLOSED);
    detach(comm, IR_MISUSE, &(struct ir_cause){"the comm is closed"});
}

void ir_comm_free(struct ir_comm *comm)
{
    say_closed(comm);
    if (comm->role == IR_IN) {
        ir_receives_revoke(comm);
        ir_receives_drop_early(comm);
    }
    while (!TAILQ_EMPTY(&comm->requests))
        ir_request_free(TAILQ_FIRST(&comm->requests), comm->role);
    while (!TAILQ_EMPTY(&comm->flushes))
        ir_flush_free(TAILQ_FIRST(&comm->flushes));
    ir_ids_remove(&comm->device->comm_ids, comm->id);
    free(comm);
}

void ir_close_comm(struct ir_comm *comm)
{
    struct ir_device *device = comm->device;
    struct ir_memory *memory, *next;

    TAILQ_FOREACH_SAFE(memory, &comm->memories, in_comm, next)
        ir_deregister(memory);
    ir_loopback_close(comm);
    ir_lock(&device->lock);
    ir_comm_free(comm);
    ir_device_flush(device);
    ir_unlock(&device->lock);
}
