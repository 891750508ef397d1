/* SPDX-License-Identifier: Apache-2.0 */
/* NCCL's three data-path calls: they check arguments, hold the lock, and decide when to progress.
 */
#include "plugin/engine/comm.h"

enum {
    PASSES_A_TURN = 64,
};

/* Callers pass the comm's role wherever they know it, which lets the compiler drop the other. */
static struct ir_pool *pool_of(const struct ir_comm *comm, enum ir_role role)
{
    return &comm->device->pools[role == IR_OUT ? IR_POOL_SENDS : IR_POOL_RECEIVES];
}

void ir_request_free(struct ir_request *request, enum ir_role role)
{
    struct ir_comm *comm = request->comm;

    IR_TRACE(ir_trace_end(request));
    TAILQ_REMOVE(&comm->requests, request, in_comm);
    ir_pool_give(pool_of(comm, role), request);
    if (!--comm->request_count && comm->link)
        comm->link->waiters--;
}

/* For a call that holds the lock, which this may let go of for a while. */
static void renew_if_fenced(struct ir_comm *comm)
{
    struct ir_device *device = comm->device;

    if (comm->stamp == device->stamp || !comm->link)
        return;
    ir_unlock(&device->lock);
    ir_memory_renew(comm);
    ir_lock(&device->lock);
}

/* With no request to test, NCCL only repeats the call, so a refusal must make progress. */
static ir_status new_request(struct ir_comm *comm, enum ir_role role, struct ir_request **out,
                             struct ir_cause *why)
{
    if (comm->request_count == (role == IR_OUT ? IR_MAX_SENDS : IR_MAX_RECVS)) {
        ir_progress(comm->device);
        return IR_AGAIN;
    }
    struct ir_request *request = ir_pool_take(pool_of(comm, role));
    if (!request)
        return ir_no_memory(why);
    request->comm = comm;
    request->role = role;
    request->passes = 0;
    TAILQ_INSERT_TAIL(&comm->requests, request, in_comm);
    if (!comm->request_count++ && comm->link) {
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
    if (span->size > memory->length || offset > memory->length - span->size)
        return ir_fail(why, IR_INVALID, "%zu bytes at %p lie outside the %zu registered at %p",
                       span->size, span->data, memory->length, (void *)memory->base);
    return IR_OK;
}

ir_status ir_send(struct ir_comm *comm, const struct ir_span *span, struct ir_request **request,
                  struct ir_cause *why)
{
    struct ir_device *device = comm->device;

    if (span->size > comm->max_message)
        return ir_fail(why, IR_INVALID, "a message of %zu bytes is past the limit of %zu",
                       span->size, comm->max_message);
    ir_status status = check_span(comm, IR_OUT, span, why);
    if (status)
        return status;

    ir_lock(&device->lock);
    renew_if_fenced(comm);
    status = comm->failure ? ir_comm_failure(comm, why) : new_request(comm, IR_OUT, request, why);
    if (!status) {
        IR_TRACE(ir_trace_begin(*request, IR_TRACE_send, span, 1));
        ir_send_start(comm, IR_CONTAINER(*request, struct ir_send, request), span);
    }
    ir_unlock(&device->lock);
    return status;
}

ir_status ir_receive(struct ir_comm *comm, const struct ir_span *spans, unsigned count,
                     struct ir_request **request, struct ir_cause *why)
{
    struct ir_device *device = comm->device;
    struct ir_memory *stage = NULL;
    ir_status status = IR_OK;

    for (unsigned i = 0; i < count && !status; i++)
        status = check_span(comm, IR_IN, &spans[i], why);
    if (!status && count == 1 && spans->polled)
        status = ir_stage_for(comm, spans, &stage, why);
    if (status)
        return status;

    ir_lock(&device->lock);
    renew_if_fenced(comm);
    /* A sender may close as soon as its small messages are done, and those are still to be had. */
    status = comm->failure && TAILQ_EMPTY(&comm->receiver.early)
                 ? ir_comm_failure(comm, why)
                 : new_request(comm, IR_IN, request, why);
    if (!status) {
        IR_TRACE(ir_trace_begin(*request, IR_TRACE_receive, spans, count));
        ir_receive_start(comm, IR_CONTAINER(*request, struct ir_receive, request), spans, count,
                         stage);
    } else if (stage) {
        stage->busy = false;
    }
    ir_unlock(&device->lock);
    return status;
}

static bool is_done(const struct ir_request *request, enum ir_role role)
{
    if (role == IR_OUT)
        return ir_send_is_done(IR_CONTAINER(request, struct ir_send, request));
    return !IR_CONTAINER(request, struct ir_receive, request)->unfilled;
}

static void report_sizes(const struct ir_request *request, enum ir_role role, int *sizes)
{
    if (role == IR_OUT) {
        sizes[0] = (int)IR_CONTAINER(request, struct ir_send, request)->span.size;
        return;
    }
    const struct ir_receive *receive = IR_CONTAINER(request, struct ir_receive, request);
    sizes[0] = (int)receive->buffers[0].bytes;
    for (unsigned i = 1; i < receive->count; i++)
        sizes[i] = (int)receive->buffers[i].bytes;
}

/* While small sends keep coming they gather in one packet, which leaves at the first lull. */
static void advance(const struct ir_request *request)
{
    struct ir_device *device = request->comm->device;
    bool batching = device->batching;

    device->batching = false;
    if (batching)
        return;
    if (request->role == IR_OUT) {
        ir_device_flush(device);
        if (is_done(request, IR_OUT) && !ir_match_credits_run_low(&request->comm->sender))
            return;
    }
    ir_progress(device);
}

/* Whether it has all its messages, and waits only for a loopback. */
static bool is_being_placed(const struct ir_request *request)
{
    const struct ir_receive *receive = IR_CONTAINER(request, struct ir_receive, request);

    return request->role == IR_IN && receive->placing == receive->unfilled;
}

static void collect(struct ir_request *request, enum ir_role role, int *sizes)
{
    struct ir_comm *comm = request->comm;

    if (sizes)
        report_sizes(request, role, sizes);
    IR_TRACE(ir_trace_done(request));
    ir_request_free(request, role);
    /* NCCL may now stop calling, and the sender is waiting for its acknowledgement. */
    if (role == IR_IN && !comm->request_count && comm->link) {
        comm->link->channel.gathering.left = 0;
        ir_device_flush(comm->device);
    }
}

/* Takes over the lock, since a placing must be advanced without it. */
static IR_STRETCH ir_status test_unfinished(struct ir_request *request, int *sizes,
                                            struct ir_cause *why)
{
    struct ir_comm *comm = request->comm;
    ir_status status = IR_OK;

    renew_if_fenced(comm);
    advance(request);
    if (is_done(request, request->role))
        collect(request, request->role, sizes);
    else
        status = comm->failure && !is_being_placed(request) ? ir_comm_failure(comm, why) : IR_AGAIN;

    bool placing = !TAILQ_EMPTY(&comm->placings);
    ir_unlock(&comm->device->lock);
    if (placing)
        ir_loopback_advance(comm);
    return status;
}

/*
 * Whoever has the lock is doing the device's work, and queueing for it would only slow both. But a
 * lock that others queue for is never found free, so now and then each request queues too.
 */
static IR_RARE ir_status pass_or_queue(struct ir_request *request, int *sizes, struct ir_cause *why)
{
    if (++request->passes % PASSES_A_TURN)
        return IR_AGAIN;
    ir_lock(&request->comm->device->lock);
    return test_unfinished(request, sizes, why);
}

static ir_status test(struct ir_request *request, enum ir_role role, int *sizes,
                      struct ir_cause *why)
{
    struct ir_device *device = request->comm->device;

    if (!ir_try_lock(&device->lock))
        return pass_or_queue(request, sizes, why);
    if (!is_done(request, role))
        return test_unfinished(request, sizes, why);
    collect(request, role, sizes);
    ir_unlock(&device->lock);
    return IR_OK;
}

ir_status ir_test(struct ir_request *request, int *sizes, struct ir_cause *why)
{
    if (request->role == IR_IN)
        return test(request, IR_IN, sizes, why);
    return request->role == IR_OUT ? test(request, IR_OUT, sizes, why)
                                   : ir_flush_test(request, why);
}
