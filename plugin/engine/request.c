/* SPDX-License-Identifier: Apache-2.0 */
/* NCCL's three data-path calls: they check arguments, hold the lock, and decide when to progress.
 */
#include "plugin/engine/comm.h"

static struct ir_pool *pool_of(const struct ir_comm *comm)
{
    return &comm->device->pools[comm->role == IR_OUT ? IR_POOL_SENDS : IR_POOL_RECEIVES];
}

void ir_request_free(struct ir_request *request)
{
    struct ir_comm *comm = request->comm;

    TAILQ_REMOVE(&comm->requests, request, in_comm);
    comm->request_count--;
    if (comm->link)
        comm->link->waiters--;
    ir_pool_give(pool_of(comm), request);
}

static void lock_comm(struct ir_comm *comm)
{
    struct ir_device *device = comm->device;

    ir_lock(&device->lock);
    if (comm->stamp == device->stamp || !comm->link)
        return;
    ir_unlock(&device->lock);
    ir_memory_renew(comm);
    ir_lock(&device->lock);
}

/* With no request to test, NCCL only repeats the call, so a refusal must make progress. */
static ir_status new_request(struct ir_comm *comm, unsigned limit, struct ir_request **out,
                             struct ir_cause *why)
{
    if (comm->request_count == limit) {
        ir_progress(comm->device);
        return IR_AGAIN;
    }
    struct ir_request *request = ir_pool_take(pool_of(comm));
    if (!request)
        return ir_no_memory(why);
    request->comm = comm;
    request->is_flush = false;
    TAILQ_INSERT_TAIL(&comm->requests, request, in_comm);
    comm->request_count++;
    if (comm->link) {
        comm->link->waiters++;
        ir_link_time(comm->link);
    }
    *out = request;
    return IR_OK;
}

static ir_status check_span(const struct ir_comm *comm, enum ir_role role,
                            const struct ir_span *span, struct ir_cause *why)
{
    const struct ir_memory *memory = span->memory;

    if (comm->role != role)
        return ir_fail(why, IR_INVALID, "this comm only %s", role == IR_OUT ? "receives" : "sends");
    if (!span->size)
        return IR_OK;
    if (!memory || memory->comm != comm)
        return ir_fail(why, IR_INVALID, "the buffer's memory was not registered on this comm");

    uintptr_t offset = (uintptr_t)span->data - (uintptr_t)memory->base;
    if (offset > memory->length || span->size > memory->length - offset)
        return ir_fail(why, IR_INVALID, "%zu bytes at %p lie outside the %zu registered at %p",
                       span->size, span->data, memory->length, (void *)memory->base);
    return IR_OK;
}

ir_status ir_send(struct ir_comm *comm, const struct ir_span *span, struct ir_request **request,
                  struct ir_cause *why)
{
    size_t limit = ir_engine_max_message(comm->device->engine);

    if (span->size > limit)
        return ir_fail(why, IR_INVALID, "a message of %zu bytes is past the limit of %zu",
                       span->size, limit);
    ir_status status = check_span(comm, IR_OUT, span, why);
    if (status)
        return status;

    lock_comm(comm);
    status =
        comm->failure ? ir_comm_failure(comm, why) : new_request(comm, IR_MAX_SENDS, request, why);
    if (!status)
        ir_send_start(IR_CONTAINER(*request, struct ir_send, request), span);
    ir_unlock(&comm->device->lock);
    return status;
}

ir_status ir_receive(struct ir_comm *comm, const struct ir_span *spans, unsigned count,
                     struct ir_request **request, struct ir_cause *why)
{
    struct ir_memory *stage = NULL;
    ir_status status = IR_OK;

    for (unsigned i = 0; i < count && !status; i++)
        status = check_span(comm, IR_IN, &spans[i], why);
    if (!status && count == 1 && spans->polled)
        status = ir_stage_for(comm, spans, &stage, why);
    if (status)
        return status;

    lock_comm(comm);
    /* A sender may close as soon as its small messages are done, and those are still to be had. */
    status = comm->failure && TAILQ_EMPTY(&comm->receiver.early)
                 ? ir_comm_failure(comm, why)
                 : new_request(comm, IR_MAX_RECVS, request, why);
    if (!status)
        ir_receive_start(IR_CONTAINER(*request, struct ir_receive, request), spans, count, stage);
    else if (stage)
        stage->busy = false;
    ir_unlock(&comm->device->lock);
    return status;
}

static bool is_done(const struct ir_request *request)
{
    if (request->comm->role == IR_OUT)
        return ir_send_is_done(IR_CONTAINER(request, struct ir_send, request));
    return !IR_CONTAINER(request, struct ir_receive, request)->unfilled;
}

static void report_sizes(const struct ir_request *request, int *sizes)
{
    if (request->comm->role == IR_OUT) {
        sizes[0] = (int)IR_CONTAINER(request, struct ir_send, request)->span.size;
        return;
    }
    const struct ir_receive *receive = IR_CONTAINER(request, struct ir_receive, request);
    for (unsigned i = 0; i < receive->count; i++)
        sizes[i] = (int)receive->buffers[i].inbound.bytes;
}

/* While small sends keep coming they gather in one packet, which leaves at the first lull. */
static void advance(const struct ir_request *request)
{
    struct ir_device *device = request->comm->device;
    bool batching = device->batching;

    device->batching = false;
    if (batching)
        return;
    if (request->comm->role == IR_OUT) {
        ir_flush(device);
        if (is_done(request))
            return;
    }
    ir_progress(device);
}

/* Whether it has all its messages, and waits only for a loopback. */
static bool is_being_placed(const struct ir_request *request)
{
    const struct ir_receive *receive = IR_CONTAINER(request, struct ir_receive, request);

    return request->comm->role == IR_IN && receive->placing == receive->unfilled;
}

ir_status ir_test(struct ir_request *request, int *sizes, struct ir_cause *why)
{
    struct ir_comm *comm = request->comm;
    ir_status status = IR_OK;

    if (request->is_flush)
        return ir_flush_test(request, why);
    lock_comm(comm);
    if (!is_done(request))
        advance(request);
    if (is_done(request)) {
        if (sizes)
            report_sizes(request, sizes);
        ir_request_free(request);
        /* NCCL may now stop calling, and the sender is waiting for its acknowledgement. */
        if (comm->role == IR_IN && !comm->request_count)
            ir_flush(comm->device);
    } else {
        status = comm->failure && !is_being_placed(request) ? ir_comm_failure(comm, why) : IR_AGAIN;
    }
    bool placing = !TAILQ_EMPTY(&comm->placings);
    ir_unlock(&comm->device->lock);
    if (placing)
        ir_loopback_advance(comm);
    return status;
}
