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

/* The sender never writes to a buffer that it sends a small message for, so no fence is needed. */
static void place(struct ir_buffer *buffer, const void *bytes, size_t size)
{
    struct ir_comm *comm = comm_of(buffer);
    struct ir_inbound *inbound = &buffer->inbound;

    ir_inbound_withdraw(inbound, comm->device);
    if (size > inbound->room) {
        ir_comm_fail_too_large(comm, size, inbound->room);
        return;
    }
    if (size)
        memcpy(inbound->data, bytes, size);
    inbound->bytes = size;
    buffer->receive->unfilled--;
}

void ir_receive_start(struct ir_receive *receive, const struct ir_span *spans, unsigned count)
{
    struct ir_comm *comm = receive->request.comm;

    receive->count = receive->unfilled = count;
    for (unsigned i = 0; i < count; i++) {
        struct ir_buffer *buffer = &receive->buffers[i];
        *buffer = (struct ir_buffer){
            .match.tag = spans[i].tag,
            .receive = receive,
            .inbound = {.memory = spans[i].size ? spans[i].memory : NULL,
                        .data = spans[i].data,
                        .room = spans[i].size},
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
    struct ir_early *early = ir_pool_take(&comm->device->pools[IR_POOL_EARLY]);

    if (!early) {
        ir_comm_fail(comm, IR_EXHAUSTED, &(struct ir_cause){"out of memory"});
        return;
    }
    early->match.tag = record->tag;
    early->size = record->head.payload;
    memcpy(early->bytes, record + 1, early->size);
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
    buffer->receive->unfilled--;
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
        if (buffer_of(match)->inbound.memory == memory)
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
