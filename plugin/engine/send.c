/* SPDX-License-Identifier: Apache-2.0 */
/* The sending end of a comm: small messages are copied into the channel, large ones written. */
#include "plugin/engine/comm.h"

static struct ir_send *send_of(const struct ir_request *request)
{
    return IR_CONTAINER(request, struct ir_send, request);
}

static void free_grant(struct ir_comm *comm, struct ir_grant *grant)
{
    ir_pool_give(&comm->device->pools[IR_POOL_GRANTS], grant);
}

/* NCCL posts whole slots, so only the sender knows when grants are wasted on small messages. */
static void want_grants(struct ir_comm *comm, bool wanted)
{
    if (comm->grants_wanted != wanted)
        ir_channel_put_value(comm->link, IR_RECORD_WANT_GRANTS, comm->peer_id, wanted);
    comm->grants_wanted = wanted;
}

static void copy(struct ir_comm *comm, struct ir_send *send, uint64_t from, bool blind)
{
    struct ir_link *link = comm->link;
    const void *data = send->span.data;
    size_t size = send->span.size, span = ir_small_span(size);
    struct ir_small_record *record = ir_channel_reserve(link, span);

    if (!record)
        return;
    memset((char *)record + span - sizeof(uint64_t), 0, sizeof(uint64_t)); /* any padding */
    *record = (struct ir_small_record){.head = {.type = IR_RECORD_SMALL,
                                                .detail = blind,
                                                .length = sizeof(*record),
                                                .payload = (uint32_t)size,
                                                .subject = comm->peer_id},
                                       .from = from,
                                       .tag = send->match.tag};
    send->packet = ir_channel_commit(link, &record->head);
    send->state = IR_SEND_COPIED;
    if (size)
        memcpy(record + 1, data, size);
    if (comm->grants_wanted && ++comm->small_streak >= comm->device->policy->small_streak &&
        TAILQ_EMPTY(&comm->sender.waiting))
        want_grants(comm, false);
}

static void use_grant(struct ir_send *send, struct ir_grant *grant)
{
    struct ir_comm *comm = send->request.comm;
    uint64_t index = grant->match.index;
    uint64_t room = grant->room;

    comm->grants_used++;
    if (send->span.size <= room && !send->match.small) {
        send->grant = grant;
        send->state = IR_SEND_WRITING;
        ir_outbound_start(&send->outbound, comm->link, &send->span, &grant->target);
        return;
    }
    free_grant(comm, grant);
    if (send->span.size > room)
        ir_comm_fail_too_large(comm, send->span.size, room);
    else
        copy(comm, send, index, false);
}

static IR_STRETCH void match(struct ir_comm *comm, struct ir_send *send)
{
    struct ir_match *grant;

    if (!send->match.small) {
        comm->small_streak = 0;
        want_grants(comm, true);
    }

    enum ir_verdict verdict = ir_match_send(&comm->sender, &send->match, &grant);
    if (verdict == IR_MATCH_PAIRED)
        use_grant(send, IR_CONTAINER(grant, struct ir_grant, match));
    else if (verdict == IR_MATCH_BLIND)
        copy(comm, send, comm->sender.next_index, true);

    if (send->state == IR_SEND_COPIED)
        comm->device->batching = true;
    else
        ir_device_flush(comm->device);
}

void ir_send_start(struct ir_comm *comm, struct ir_send *send, const struct ir_span *span)
{
    bool small = !span->size || (span->size <= comm->small_bytes && !span->memory->on_gpu);

    send->state = IR_SEND_WAITING;
    send->span.data = span->data;
    send->span.size = span->size;
    send->span.memory = span->memory;
    send->match.tag = span->tag;
    if (small && ir_match_at_once(&comm->sender, span->tag)) {
        comm->device->batching = true;
        copy(comm, send, comm->sender.next_index, true);
        return;
    }
    send->match.small = small;
    match(comm, send);
}

bool ir_send_is_done(const struct ir_send *send)
{
    return send->state == IR_SEND_DONE ||
           (send->state == IR_SEND_COPIED &&
            ir_before(send->packet, send->request.comm->link->channel.next_new));
}

static void end_write(struct ir_send *send, enum ir_send_state state)
{
    ir_outbound_end(&send->outbound);
    free_grant(send->request.comm, send->grant);
    send->state = state;
}

static struct ir_send *writing_to(const struct ir_comm *comm, uint64_t index)
{
    struct ir_request *request;

    TAILQ_FOREACH(request, &comm->requests, in_comm)
        if (send_of(request)->state == IR_SEND_WRITING &&
            send_of(request)->grant->match.index == index)
            return send_of(request);
    return NULL;
}

static void send_unblocked(struct ir_comm *comm)
{
    struct ir_match *send;

    while (comm->link && (send = ir_match_unblocked(&comm->sender)))
        copy(comm, IR_CONTAINER(send, struct ir_send, match), comm->sender.next_index, true);
}

static bool on_grant(struct ir_comm *comm, const struct ir_grant_record *record)
{
    struct ir_grant *grant = ir_pool_take(&comm->device->pools[IR_POOL_GRANTS]);
    struct ir_match *send;

    if (!grant) {
        ir_comm_fail(comm, IR_EXHAUSTED, &(struct ir_cause){"out of memory"});
        return true;
    }
    grant->match.index = record->index;
    grant->match.tag = record->tag;
    grant->room = record->room;
    ir_target_read(&grant->target, record, comm->link->peer_rails);

    enum ir_verdict verdict =
        ir_match_grant(&comm->sender, &grant->match, record->blind_seen, &send);
    if (verdict == IR_MATCH_PAIRED) {
        use_grant(IR_CONTAINER(send, struct ir_send, match), grant);
        send_unblocked(comm);
    } else if (verdict != IR_MATCH_QUEUED) {
        free_grant(comm, grant);
    }
    return verdict != IR_MATCH_INVALID;
}

/* If neither has it, a small message is on its way to that buffer. */
static IR_RARE void on_regrant(struct ir_comm *comm, const struct ir_grant_record *record)
{
    struct ir_send *send = writing_to(comm, record->index);
    struct ir_match *unclaimed = ir_match_at(&comm->sender.grants, record->index);

    if (send)
        ir_outbound_regrant(&send->outbound, record);
    else if (unclaimed)
        ir_target_read(&IR_CONTAINER(unclaimed, struct ir_grant, match)->target, record,
                       comm->link->peer_rails);
}

static bool on_filled(struct ir_comm *comm, uint64_t index)
{
    struct ir_send *send = writing_to(comm, index);

    if (!send || send->outbound.unsent)
        return false;
    ir_outbound_filled(&send->outbound);
    end_write(send, IR_SEND_DONE);
    return true;
}

/* Returns false if the record makes no sense. */
static bool act_on(struct ir_comm *comm, const struct ir_record *record)
{
    const struct ir_value_record *value = (const struct ir_value_record *)record;
    const struct ir_grant_record *grant = (const struct ir_grant_record *)record;
    bool has_all_windows = record->length == ir_grant_length(comm->link->peer_rails);

    switch (record->type) {
    case IR_RECORD_GRANT:
        return has_all_windows && on_grant(comm, grant);
    case IR_RECORD_REGRANT:
        if (has_all_windows)
            on_regrant(comm, grant);
        return has_all_windows;
    case IR_RECORD_FILLED:
        return on_filled(comm, value->value);
    case IR_RECORD_WRITES_ONLY:
        comm->small_bytes = 0;
        return true;
    case IR_RECORD_CREDIT:
        if (!ir_match_credit(&comm->sender, value->value))
            return false;
        send_unblocked(comm);
        return true;
    default:
        return false;
    }
}

void ir_send_on_record(struct ir_comm *comm, const struct ir_record *record)
{
    if (!act_on(comm, record))
        ir_comm_fail_protocol(comm, "a grant, a credit or an acknowledgement fits no send");
}

bool ir_sends_need(const struct ir_comm *comm, const struct ir_memory *memory)
{
    const struct ir_request *request;

    TAILQ_FOREACH(request, &comm->requests, in_comm) {
        const struct ir_send *send = send_of(request);
        if ((send->state == IR_SEND_WAITING || send->state == IR_SEND_WRITING) && send->span.size &&
            send->span.memory == memory)
            return true;
    }
    return false;
}

void ir_sends_resume(struct ir_comm *comm)
{
    struct ir_request *request;

    TAILQ_FOREACH(request, &comm->requests, in_comm)
        if (send_of(request)->state == IR_SEND_WRITING)
            ir_outbound_resume(&send_of(request)->outbound);
}

void ir_sends_stop(struct ir_comm *comm)
{
    struct ir_request *request;
    struct ir_match *grant;

    TAILQ_FOREACH(request, &comm->requests, in_comm) {
        struct ir_send *send = send_of(request);
        if (send->state == IR_SEND_WRITING)
            end_write(send, IR_SEND_FAILED);
        else
            send->state = ir_send_is_done(send) ? IR_SEND_DONE : IR_SEND_FAILED;
    }
    TAILQ_INIT(&comm->sender.waiting);
    while ((grant = TAILQ_FIRST(&comm->sender.grants))) {
        TAILQ_REMOVE(&comm->sender.grants, grant, in_queue);
        free_grant(comm, IR_CONTAINER(grant, struct ir_grant, match));
    }
}
