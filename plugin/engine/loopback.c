/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A small message that meets a GPU's buffer. The CPU cannot copy it there, and the GPU's runtime
 * may be waiting for the very kernel that waits for the message. So the device sends it to itself,
 * as an ordinary write on a pair of comms of its own, with the same fences and failover as any.
 *
 * That is rare, since a receiver that registers a GPU's memory asks for writes only. So messages
 * go one at a time, and only while NCCL tests the comm.
 */
#include <stdlib.h>

#include "plugin/engine/comm.h"

_Static_assert((int)IR_MAX_SMALL <= IR_PAGE, "a copy fits a page");

/* The comm that it serves owns its listener and its comms. */
struct ir_loopback {
    char handle[IR_HANDLE_BYTES];
    struct ir_listener *listener;
    struct ir_comm *out, *in;
    char *page;
    struct ir_memory *source;

    /* Of the message under way. */
    struct ir_memory *target;
    struct ir_request *send, *receive;
};

static ir_status connect_ends(struct ir_comm *comm, struct ir_loopback *loop, struct ir_cause *why)
{
    ir_status status = IR_OK;

    if (!loop->listener)
        status = ir_listen(comm->device, comm, loop->handle, &loop->listener, why);
    if (!status && !loop->out)
        status = ir_connect(comm->device, comm, loop->handle, &loop->out, why);
    if (!status && !loop->in)
        status = ir_accept(loop->listener, &loop->in, why);
    if (status)
        return status;
    loop->out->small_bytes = 0;
    loop->page = aligned_alloc(IR_PAGE, IR_PAGE);
    if (!loop->page)
        return ir_no_memory(why);
    return ir_register(loop->out, &(struct ir_extent){.base = loop->page, .length = IR_PAGE},
                       &loop->source, why);
}

static ir_status post(struct ir_loopback *loop, const struct ir_buffer *buffer,
                      struct ir_cause *why)
{
    size_t size = buffer->copy->size;
    ir_status status =
        ir_register(loop->in, &buffer->span.memory->cached->extent, &loop->target, why);

    if (status)
        return status;
    memcpy(loop->page, buffer->copy->bytes, size);
    status = ir_receive(
        loop->in,
        &(struct ir_span){.data = buffer->span.data, .size = size, .memory = loop->target}, 1,
        &loop->receive, why);
    if (status)
        return status;
    return ir_send(loop->out,
                   &(struct ir_span){.data = loop->page, .size = size, .memory = loop->source},
                   &loop->send, why);
}

static ir_status test_once(struct ir_request **request, struct ir_cause *why)
{
    ir_status status = *request ? ir_test(*request, NULL, why) : IR_OK;

    if (!status)
        *request = NULL;
    return status;
}

static void finish(struct ir_comm *comm, struct ir_loopback *loop, struct ir_buffer *buffer)
{
    struct ir_unflushed unflushed = loop->target->unflushed;

    ir_deregister(loop->target);
    loop->target = NULL;
    ir_lock(&comm->device->lock);
    ir_unflushed_merge(&buffer->span.memory->unflushed, &unflushed);
    ir_placing_end(buffer, true);
    ir_unlock(&comm->device->lock);
}

static ir_status carry(struct ir_comm *comm, struct ir_buffer *buffer, struct ir_cause *why)
{
    if (!comm->loopback && !(comm->loopback = calloc(1, sizeof(*comm->loopback))))
        return ir_no_memory(why);

    struct ir_loopback *loop = comm->loopback;
    ir_status status = loop->source ? IR_OK : connect_ends(comm, loop, why);
    if (!status && !loop->target)
        status = post(loop, buffer, why);
    if (status)
        return status;

    /* Each end must be called, or it would not register its memory again after a fence. */
    ir_status received = test_once(&loop->receive, why);
    status = received > IR_AGAIN ? received : test_once(&loop->send, why);
    if (status || received)
        return status ? status : received;
    finish(comm, loop, buffer);
    return IR_OK;
}

static struct ir_buffer *first_placing(struct ir_comm *comm)
{
    struct ir_match *match = TAILQ_FIRST(&comm->placings);

    return match ? IR_CONTAINER(match, struct ir_buffer, match) : NULL;
}

/* Closing the comms fences a write that is under way. */
static void dismantle(struct ir_comm *comm)
{
    if (comm->loopback) {
        ir_engine_reclaim(comm->device->engine, comm);
        free(comm->loopback->page);
        free(comm->loopback);
        comm->loopback = NULL;
    }
    ir_lock(&comm->device->lock);
    for (struct ir_buffer *buffer; (buffer = first_placing(comm));)
        ir_placing_end(buffer, false);
    ir_unlock(&comm->device->lock);
}

void ir_loopback_advance(struct ir_comm *comm)
{
    struct ir_device *device = comm->device;
    struct ir_cause why;

    ir_lock(&comm->loopback_lock);
    ir_lock(&device->lock);
    struct ir_buffer *buffer = first_placing(comm);
    ir_unlock(&device->lock);

    ir_status status = buffer ? carry(comm, buffer, &why) : IR_OK;
    if (status > IR_AGAIN) {
        ir_cause_prefix(&why,
                        "cannot move a small message from peer %s to the GPU, for which this "
                        "process writes to itself",
                        ir_name_peer(&comm->peer).text);
        ir_lock(&device->lock);
        ir_comm_abort(comm, status, &why);
        ir_unlock(&device->lock);
        dismantle(comm);
    }
    ir_unlock(&comm->loopback_lock);
}

void ir_loopback_close(struct ir_comm *comm)
{
    ir_lock(&comm->loopback_lock);
    dismantle(comm);
    ir_unlock(&comm->loopback_lock);
}
