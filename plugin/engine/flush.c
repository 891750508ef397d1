/* SPDX-License-Identifier: Apache-2.0 */
/* NCCL's flush, as a request. It needs no peer, so it outlasts its comm's failure. */
#include "plugin/engine/comm.h"

static ir_status gather(const struct ir_comm *comm, const struct ir_span *spans, unsigned count,
                        struct ir_unflushed *all, struct ir_cause *why)
{
    for (unsigned i = 0; i < count; i++) {
        const struct ir_memory *memory = spans[i].size ? spans[i].memory : NULL;
        if (spans[i].size && (!memory || memory->comm != comm))
            return ir_fail(why, IR_INVALID, "the buffer's memory was not registered on this comm");
        if (!memory || !memory->unflushed.flusher)
            continue;
        if (all->flusher && all->flusher != memory->unflushed.flusher)
            return ir_fail(why, IR_INVALID, "the buffers of one flush must be on one GPU");
        all->flusher = memory->unflushed.flusher;
        ir_unflushed_merge(all, &memory->unflushed);
    }
    return IR_OK;
}

static ir_status start(struct ir_comm *comm, const struct ir_unflushed *unflushed,
                       struct ir_request **request, struct ir_cause *why)
{
    struct ir_device *device = comm->device;
    struct ir_flush *flush = ir_pool_take(&device->pools[IR_POOL_FLUSHES]);

    if (!flush)
        return ir_no_memory(why);
    ir_read_clock(device); /* `now` may be older than the writes that the wait is for */
    *flush = (struct ir_flush){.request = {.comm = comm, .role = IR_CONTROL},
                               .unflushed = *unflushed,
                               .began = device->now,
                               .ticket = unflushed->flusher->count};
    TAILQ_INSERT_TAIL(&comm->flushes, &flush->request, in_comm);
    ir_flusher_read(device, unflushed);
    *request = &flush->request;
    return IR_OK;
}

ir_status ir_flush_receives(struct ir_comm *comm, const struct ir_span *spans, unsigned count,
                            struct ir_request **request, struct ir_cause *why)
{
    struct ir_unflushed unflushed = {0};

    *request = NULL;
    ir_lock(&comm->device->lock);
    ir_status status = gather(comm, spans, count, &unflushed, why);
    if (!status && unflushed.flusher && ir_unflushed_rails(&unflushed))
        status = start(comm, &unflushed, request, why);
    if (IR_TRACING && *request)
        IR_TRACE(ir_trace_begin(*request, IR_TRACE_flush, spans, count));
    ir_unlock(&comm->device->lock);
    return status;
}

void ir_flush_free(struct ir_request *request)
{
    IR_TRACE(ir_trace_end(request));
    TAILQ_REMOVE(&request->comm->flushes, request, in_comm);
    ir_pool_give(&request->comm->device->pools[IR_POOL_FLUSHES], request);
}

static ir_status give_up(const struct ir_flush *flush, struct ir_cause *why)
{
    const struct ir_comm *comm = flush->request.comm;
    const struct ir_device *device = comm->device;
    const char *complaint = flush->unflushed.flusher->complaint.text;
    unsigned rail = (unsigned)__builtin_ctz(ir_unflushed_rails(&flush->unflushed));

    return ir_fail(
        why, IR_FABRIC,
        "cannot flush what rail %u (%s) wrote to the GPU from peer %s: no read through it has "
        "ended for %g s (IRONRAIL_PEER_TIMEOUT), and the GPU's runtime has no flush to offer%s%s",
        rail, ir_rail_name(device, rail), ir_name_peer(&comm->peer).text,
        (double)device->policy->peer_timeout / IR_SECOND, *complaint ? "; the last error was " : "",
        complaint);
}

/* A rail that is dead only outwards still lands every write, so nothing else may be late. */
static void probe_if_late(struct ir_flush *flush)
{
    struct ir_comm *comm = flush->request.comm;

    if (flush->probed || comm->device->now - flush->began < comm->device->policy->probe_after)
        return;
    flush->probed = true;
    if (comm->link)
        ir_link_probe(comm->link);
}

/*
 * The runtime stands in for a NIC that has died. On some GPUs its flush does nothing, so it is
 * asked only once the bus has long drained, even if the read fails at once. Where it has no flush,
 * the NIC may yet be mended.
 */
IR_STRETCH ir_status ir_flush_test(struct ir_request *request, struct ir_cause *why)
{
    struct ir_flush *flush = IR_CONTAINER(request, struct ir_flush, request);
    struct ir_device *device = request->comm->device;
    ir_status status = IR_AGAIN;
    bool ask_runtime = false;

    ir_lock(&device->lock);
    if (ir_unflushed_rails(&flush->unflushed))
        ir_progress(device);
    if (!ir_unflushed_rails(&flush->unflushed)) {
        IR_TRACE(ir_trace_done(request));
        ir_flush_free(request);
        status = IR_OK;
    } else if (flush->runtime_asked && device->now - flush->began >= device->policy->peer_timeout) {
        status = give_up(flush, why);
    } else if (!flush->runtime_asked && device->now - flush->began >= device->policy->flush_wait) {
        ir_flusher_note_miss(device, &flush->unflushed);
        ask_runtime = flush->runtime_asked = true;
    } else {
        probe_if_late(flush);
        ir_flusher_read(device, &flush->unflushed);
    }
    ir_device_flush(device);
    ir_unlock(&device->lock);

    struct ir_cause refusal;
    if (ask_runtime &&
        ir_flusher_ask_runtime(device, flush->unflushed.flusher, flush->ticket, &refusal))
        ir_warn(device->engine->log, "a flush must wait for its NIC: %s", refusal.text);
    return status;
}
