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
    struct ir_grant_record grant;

    grant.head = (struct ir_record){.type = type, .subject = comm->peer_id};
    grant.index = buffer->match.index;
    grant.tag = buffer->match.tag;
    grant.blind_seen = comm->receiver.blind_seen;
    ir_inbound_describe(&buffer->inbound, &grant);
    ir_channel_put(comm->link, &grant.head, NULL);
}

static void tell_sender(struct ir_comm *comm)
{
    struct ir_receive_matcher *matcher = &comm->receiver;
    struct ir_match *next;
    struct ir_cause why;

    if (comm->link && ir_match_credit_due(matcher))
        ir_channel_put_value(comm->link, IR_RECORD_CREDIT, comm->peer_id, matcher->blind_taken);
    while (comm->link && (next = ir_match_next_grant(matcher, comm->grants_wanted))) {
        ir_status status = ir_inbound_expose(&buffer_of(next)->inbound, comm->link, &why);
        if (status)
            ir_comm_fail(comm, status, &why);
        else
            put_grant(buffer_of(next), IR_RECORD_GRANT);
    }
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

static void begin_placing(struct ir_buffer *buffer, const void *bytes, size_t size)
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

static bool is_staged(const struct ir_buffer *buffer)
{
    return buffer->inbound.memory != buffer->span.memory;
}

static void finish(struct ir_buffer *buffer)
{
    if (is_staged(buffer))
        buffer->inbound.memory->busy = false;
    buffer->receive->unfilled--;
}

/* The sender never writes to a buffer that it sends a small message for, so no fence is needed. */
static void place(struct ir_buffer *buffer, const void *bytes, size_t size)
{
    struct ir_comm *comm = comm_of(buffer);
    const struct ir_span *span = &buffer->span;

    ir_inbound_withdraw(&buffer->inbound, comm->device);
    if (size > span->size) {
        ir_comm_fail_too_large(comm, size, span->size);
        return;
    }
    buffer->inbound.bytes = size;
    if (size && ir_memory_on_gpu(span->memory)) {
        begin_placing(buffer, bytes, size);
        return;
    }
    if (span->polled || comm->device->policy->whole_lines) /* then LL may come unmarked */
        ir_copy_lines(span->data, bytes, size);
    else if (size)
        memcpy(span->data, bytes, size);
    finish(buffer);
}

void ir_receive_start(struct ir_receive *receive, const struct ir_span *spans, unsigned count,
                      struct ir_memory *stage)
{
    struct ir_comm *comm = receive->request.comm;

    receive->count = receive->unfilled = count;
    receive->placing = 0;
    for (unsigned i = 0; i < count; i++) {
        struct ir_buffer *buffer = &receive->buffers[i];
        struct ir_span span = spans[i];
        span.memory = span.size ? span.memory : NULL;
        *buffer = (struct ir_buffer){
            .match.tag = span.tag,
            .receive = receive,
            .span = span,
            .inbound = {.memory = stage ? stage : span.memory,
                        .data = stage ? stage->base : span.data,
                        .room = span.size},
        };
        struct ir_match *message = ir_match_buffer(&comm->receiver, &buffer->match);
        if (message) {
            struct ir_early *early = IR_CONTAINER(message, struct ir_early, match);
            place(buffer, early->bytes, early->size);
            ir_pool_give(&comm->device->pools[IR_POOL_EARLY], early);
        }
    }
    tell_sender(comm);
}

static void keep_early(struct ir_comm *comm, const struct ir_small_record *record)
{
    struct ir_early *early = copy_message(comm, record + 1, record->head.payload);

    if (!early)
        return;
    early->match.tag = record->tag;
    TAILQ_INSERT_TAIL(&comm->receiver.early, &early->match, in_queue);
}

static void on_small(struct ir_comm *comm, const struct ir_small_record *record)
{
    enum ir_verdict verdict = IR_MATCH_INVALID;
    struct ir_match *buffer;

    if (record->head.payload <= comm->link->small_bytes)
        verdict = ir_match_message(&comm->receiver, record->tag, record->from, record->head.detail,
                                   &buffer);
    if (verdict == IR_MATCH_PAIRED)
        place(buffer_of(buffer), record + 1, record->head.payload);
    else if (verdict == IR_MATCH_QUEUED)
        keep_early(comm, record);
    else
        ir_comm_fail_protocol(comm, "a small message fits no buffer and no credit");
}

void ir_receive_on_record(struct ir_comm *comm, const struct ir_record *record)
{
    if (record->type == IR_RECORD_SMALL)
        on_small(comm, (const struct ir_small_record *)record);
    else if (record->type == IR_RECORD_WANT_GRANTS)
        comm->grants_wanted = ((const struct ir_value_record *)record)->value;
    else
        ir_comm_fail_protocol(comm, "it took a receiver for a sender");
    tell_sender(comm);
}

void ir_on_inbound_filled(struct ir_inbound *inbound)
{
    struct ir_buffer *buffer = IR_CONTAINER(inbound, struct ir_buffer, inbound);
    struct ir_comm *comm = comm_of(buffer);

    ir_inbound_withdraw(inbound, comm->device);
    ir_match_remove(&comm->receiver, &buffer->match);
    if (is_staged(buffer))
        ir_copy_lines(buffer->span.data, inbound->data, inbound->bytes);
    finish(buffer);
    ir_channel_put_value(comm->link, IR_RECORD_FILLED, comm->peer_id, buffer->match.index);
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
        if (buffer_of(match)->inbound.memory == memory || buffer_of(match)->span.memory == memory)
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
