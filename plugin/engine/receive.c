/* SPDX-License-Identifier: Apache-2.0 */
/* The receiving end of a comm: it grants buffers, and places small messages in them. */
#include <string.h>

#include "plugin/engine/comm.h"

static struct ir_buffer *buffer_of(const struct ir_match *match)
{
    return IR_CONTAINER(match, struct ir_buffer, match);
}

static struct ir_comm *comm_of(const struct ir_buffer *buffer)
{
    return buffer->receive->request.comm;
}

static void put_grant(const struct ir_buffer *buffer, enum ir_record_type type)
{
    struct ir_comm *comm = comm_of(buffer);
    size_t length = ir_grant_length(comm->device->rail_count);
    struct ir_grant_record *grant = ir_channel_reserve(comm->link, length);

    if (!grant)
        return;
    grant->head =
        (struct ir_record){.type = type, .length = (uint16_t)length, .subject = comm->peer_id};
    grant->index = buffer->match.index;
    grant->tag = buffer->match.tag;
    grant->blind_seen = comm->receiver.blind_seen;
    ir_inbound_describe(&buffer->inbound, grant);
    ir_channel_commit(comm->link, &grant->head);
}

static IR_STRETCH void grant(struct ir_buffer *buffer)
{
    struct ir_comm *comm = comm_of(buffer);
    struct ir_span target = {buffer->span.data, buffer->span.size, .memory = buffer->span.memory};
    struct ir_cause why;

    if (buffer->stage) {
        target.memory = buffer->stage;
        target.data = buffer->stage->base;
    }
    ir_status status = ir_inbound_expose(&buffer->inbound, comm->link, &target, &why);
    if (status)
        ir_comm_fail(comm, status, &why);
    else
        put_grant(buffer, IR_RECORD_GRANT);
}

static void put_credit(struct ir_comm *comm)
{
    if (ir_match_credit_due(&comm->receiver) && comm->link)
        ir_channel_put_value(comm->link, IR_RECORD_CREDIT, comm->peer_id,
                             comm->receiver.blind_taken);
}

static void put_grants(struct ir_comm *comm)
{
    struct ir_match *next;

    while ((next = ir_match_next_grant(&comm->receiver, comm->grants_wanted)) && comm->link)
        grant(buffer_of(next));
}

static struct ir_early *copy_message(struct ir_comm *comm, const void *bytes, size_t size)
{
    struct ir_early *copy = ir_pool_take(&comm->device->pools[IR_POOL_EARLY]);

    if (!copy) {
        ir_comm_abort(comm, IR_EXHAUSTED, &(struct ir_cause){"out of memory"});
        return NULL;
    }
    copy->size = size;
    memcpy(copy->bytes, bytes, size);
    return copy;
}

static IR_RARE void begin_placing(struct ir_buffer *buffer, const void *bytes, size_t size)
{
    buffer->copy = copy_message(comm_of(buffer), bytes, size);
    if (!buffer->copy)
        return;
    buffer->receive->placing++;
    TAILQ_INSERT_TAIL(&comm_of(buffer)->placings, &buffer->match, in_queue);
}

void ir_placing_end(struct ir_buffer *buffer, bool placed)
{
    struct ir_comm *comm = comm_of(buffer);

    TAILQ_REMOVE(&comm->placings, &buffer->match, in_queue);
    ir_pool_give(&comm->device->pools[IR_POOL_EARLY], buffer->copy);
    buffer->receive->placing--;
    buffer->receive->unfilled -= placed;
}

bool ir_placings_need(const struct ir_comm *comm, const struct ir_memory *memory)
{
    const struct ir_match *match;

    TAILQ_FOREACH(match, &comm->placings, in_queue)
        if (buffer_of(match)->span.memory == memory)
            return true;
    return false;
}

static void finish(struct ir_buffer *buffer)
{
    if (buffer->stage)
        buffer->stage->busy = false;
    buffer->receive->unfilled--;
}

/* The sender never writes to a buffer that it sends a small message for, so no fence is needed. */
static void place(struct ir_comm *comm, struct ir_buffer *buffer, const void *bytes, size_t size)
{
    const struct ir_span *span = &buffer->span;

    ir_inbound_withdraw(&buffer->inbound, comm->device);
    if (size > span->size) {
        ir_comm_fail_too_large(comm, size, span->size);
        return;
    }
    buffer->bytes = size;
    if (size && span->memory->on_gpu) {
        begin_placing(buffer, bytes, size);
        return;
    }
    if (span->polled || comm->device->policy->whole_lines) /* then LL may come unmarked */
        ir_copy_lines(span->data, bytes, size);
    else if (size)
        memcpy(span->data, bytes, size);
    finish(buffer);
}

static IR_STRETCH void take_early(struct ir_buffer *buffer, struct ir_early *early)
{
    struct ir_comm *comm = comm_of(buffer);

    place(comm, buffer, early->bytes, early->size);
    ir_pool_give(&comm->device->pools[IR_POOL_EARLY], early);
    put_credit(comm);
}

void ir_receive_start(struct ir_comm *comm, struct ir_receive *receive, const struct ir_span *spans,
                      unsigned count, struct ir_memory *stage)
{
    receive->count = receive->unfilled = count;
    receive->placing = 0;
    for (unsigned i = 0; i < count; i++) {
        struct ir_buffer *buffer = &receive->buffers[i];
        buffer->match.tag = spans[i].tag;
        buffer->receive = receive;
        buffer->span.data = spans[i].data;
        buffer->span.size = spans[i].size;
        buffer->span.memory = spans[i].size ? spans[i].memory : NULL;
        buffer->span.polled = spans[i].polled;
        buffer->stage = stage;
        ir_inbound_init(&buffer->inbound);

        struct ir_match *message = ir_match_buffer(&comm->receiver, &buffer->match);
        if (message)
            take_early(buffer, IR_CONTAINER(message, struct ir_early, match));
    }
    put_grants(comm);
}

static IR_STRETCH void keep_early(struct ir_comm *comm, const struct ir_small_record *record)
{
    struct ir_early *early = copy_message(comm, record + 1, record->head.payload);

    if (!early)
        return;
    early->match.tag = record->tag;
    TAILQ_INSERT_TAIL(&comm->receiver.early, &early->match, in_queue);
    put_grants(comm);
}

static void on_small(struct ir_comm *comm, const struct ir_small_record *record)
{
    enum ir_verdict verdict = IR_MATCH_INVALID;
    struct ir_match *buffer;

    if (record->head.payload <= comm->small_bytes)
        verdict = ir_match_message(&comm->receiver, record->tag, record->from, record->head.detail,
                                   &buffer);
    if (verdict == IR_MATCH_PAIRED) {
        place(comm, buffer_of(buffer), record + 1, record->head.payload);
        put_credit(comm);
    } else if (verdict == IR_MATCH_QUEUED) {
        keep_early(comm, record);
    } else {
        ir_comm_fail_protocol(comm, "a small message fits no buffer and no credit");
    }
}

void ir_receive_on_record(struct ir_comm *comm, const struct ir_record *record)
{
    if (record->type == IR_RECORD_SMALL) {
        on_small(comm, (const struct ir_small_record *)record);
    } else if (record->type == IR_RECORD_WANT_GRANTS) {
        comm->grants_wanted = ((const struct ir_value_record *)record)->value;
        put_grants(comm);
    } else {
        ir_comm_fail_protocol(comm, "it took a receiver for a sender");
    }
}

/* Where a packet is dear, acknowledgements share one for as long as the sender has grants left. */
static void gather_acknowledgements(struct ir_comm *comm, const struct ir_buffer *filled)
{
    uint64_t later = comm->receiver.next_index - filled->match.index - 1;
    unsigned reserve = comm->device->policy->gather_reserve;

    if (later > reserve)
        ir_channel_gather(comm->link, comm->peer_id, (unsigned)ir_min(later - reserve, reserve));
}

void ir_on_inbound_filled(struct ir_inbound *inbound)
{
    struct ir_buffer *buffer = IR_CONTAINER(inbound, struct ir_buffer, inbound);
    struct ir_comm *comm = comm_of(buffer);

    ir_inbound_withdraw(inbound, comm->device);
    ir_match_remove(&comm->receiver, &buffer->match);
    buffer->bytes = inbound->bytes;
    if (buffer->stage)
        ir_copy_lines(buffer->span.data, inbound->data, inbound->bytes);
    finish(buffer);
    ir_channel_put_value(comm->link, IR_RECORD_FILLED, comm->peer_id, buffer->match.index);
    if (comm->device->fabric->caps.dear_packets)
        gather_acknowledgements(comm, buffer);
}

void ir_on_inbound_fenced(struct ir_inbound *inbound)
{
    put_grant(IR_CONTAINER(inbound, struct ir_buffer, inbound), IR_RECORD_REGRANT);
}

void ir_receives_resume(struct ir_comm *comm)
{
    struct ir_match *match;

    TAILQ_FOREACH(match, &comm->receiver.unfilled, in_queue)
        if (ir_inbound_widen(&buffer_of(match)->inbound))
            put_grant(buffer_of(match), IR_RECORD_REGRANT);
}

bool ir_receives_need(const struct ir_comm *comm, const struct ir_memory *memory)
{
    const struct ir_match *match;

    TAILQ_FOREACH(match, &comm->receiver.unfilled, in_queue)
        if (buffer_of(match)->stage == memory || buffer_of(match)->span.memory == memory)
            return true;
    return false;
}

void ir_receives_stop(struct ir_comm *comm)
{
    struct ir_match *match;

    TAILQ_FOREACH(match, &comm->receiver.unfilled, in_queue)
        buffer_of(match)->inbound.link = NULL;
}

void ir_receives_revoke(struct ir_comm *comm)
{
    struct ir_match *match;

    while ((match = TAILQ_FIRST(&comm->receiver.unfilled))) {
        struct ir_inbound *inbound = &buffer_of(match)->inbound;
        IR_EACH_BIT(rail, inbound->rails)
            ir_close_in_port(comm->device, rail);
        ir_inbound_withdraw(inbound, comm->device);
        ir_match_remove(&comm->receiver, match);
    }
}

void ir_receives_drop_early(struct ir_comm *comm)
{
    struct ir_match *message;

    while ((message = TAILQ_FIRST(&comm->receiver.early))) {
        TAILQ_REMOVE(&comm->receiver.early, message, in_queue);
        ir_pool_give(&comm->device->pools[IR_POOL_EARLY],
                     IR_CONTAINER(message, struct ir_early, match));
    }
}
