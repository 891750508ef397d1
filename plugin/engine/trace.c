/* SPDX-License-Identifier: Apache-2.0 */
/* Turns what the engine is doing into trace events. Only a build with a tracer has this file. */
#include "plugin/engine/comm.h"

struct ir_trace_span *ir_trace_span_of(struct ir_request *request)
{
    return request->trace;
}

static struct ir_trace_event event_of(enum ir_trace_point point, const struct ir_device *device,
                                      const struct ir_identity *peer)
{
    return (struct ir_trace_event){
        .point = point,
        .device = (uint16_t)device->number,
        .peer_pid = peer->pid,
        .peer_host = memchr(peer->host, '\0', sizeof(peer->host)) ? peer->host : ""};
}

void ir_trace_connect(const struct ir_comm *comm)
{
    struct ir_trace_event event = event_of(IR_TRACE_connect, comm->device, &comm->peer);

    ir_on_trace(&event, NULL);
}

void ir_trace_begin(struct ir_request *request, enum ir_trace_point point,
                    const struct ir_span *spans, unsigned count)
{
    struct ir_trace_span *span = ir_trace_span_of(request);

    *span = (struct ir_trace_span){
        .event = event_of(point, request->comm->device, &request->comm->peer)};
    span->event.request = (uintptr_t)request;
    for (unsigned i = 0; i < count; i++)
        span->event.bytes += spans[i].size;
    if (point == IR_TRACE_flush)
        span->event.rails = (uint8_t)ir_unflushed_rails(
            &IR_CONTAINER(request, struct ir_flush, request)->unflushed);
    ir_on_trace(&span->event, span);
}

void ir_trace_done(struct ir_request *request)
{
    ir_trace_span_of(request)->done = true;
}

void ir_trace_end(struct ir_request *request)
{
    struct ir_trace_span *span = ir_trace_span_of(request);

    if (request->role == IR_IN || !span->done)
        span->event.bytes = 0;
    if (request->role == IR_IN && span->done) {
        const struct ir_receive *receive = IR_CONTAINER(request, struct ir_receive, request);
        for (unsigned i = 0; i < receive->count; i++)
            span->event.bytes += receive->buffers[i].bytes;
    }
    span->event.point++; /* each end follows its beginning */
    ir_on_trace(&span->event, span);
}

void ir_trace_stripe(struct ir_outbound *outbound, const struct ir_lane *lane, uint64_t bytes)
{
    struct ir_send *send = IR_CONTAINER(outbound, struct ir_send, outbound);
    struct ir_trace_event *whole = &ir_trace_span_of(&send->request)->event;

    whole->stripes++;
    whole->rails |= IR_BIT(lane->local);

    struct ir_trace_event event = *whole;
    event.point = IR_TRACE_stripe;
    event.rails = (uint8_t)IR_BIT(lane->local);
    event.bytes = bytes;
    ir_on_trace(&event, NULL);
}

void ir_trace_lane(struct ir_link *link, const struct ir_lane *lane, enum ir_trace_point point)
{
    struct ir_trace_event event = event_of(point, link->device, &link->peer);
    struct ir_request *request;
    struct ir_comm *comm;

    TAILQ_FOREACH(comm, &link->comms, in_link)
        TAILQ_FOREACH(request, &comm->requests, in_comm)
            ir_trace_span_of(request)->event.failovers += point == IR_TRACE_failover;
    event.rails = (uint8_t)IR_BIT(lane->local);
    ir_on_trace(&event, NULL);
}
