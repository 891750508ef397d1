/* SPDX-License-Identifier: Apache-2.0 */
/* The engine's trace points. A build with no tracer has neither their code nor their data. */
#ifndef IR_ENGINE_TRACE_H
#define IR_ENGINE_TRACE_H

#include "plugin/base/limits.h"
#include "plugin/base/trace.h"
#include "plugin/engine/engine.h"

#if defined IRONRAIL_LTTNG || defined IRONRAIL_NVTX || defined IRONRAIL_PROFILER
#define IR_TRACING 1
#define IR_TRACE(call) (call)
#else
#define IR_TRACING 0
#define IR_TRACE(call) ((void)sizeof((call), 0))
#endif

struct ir_lane;
struct ir_link;
struct ir_outbound;

/* A request, as the tracers know it. */
struct ir_trace_span {
    struct ir_trace_event event;
    uint64_t range;             /* NVTX's */
    void *events[IR_MAX_GROUP]; /* the profiler's */
    bool done;                  /* and not just dropped with its comm */
};

/* trace.c. All but the last are called under the device's lock. */
void ir_trace_connect(const struct ir_comm *comm);
/* `point` is send, receive or flush. */
void ir_trace_begin(struct ir_request *request, enum ir_trace_point point,
                    const struct ir_span *spans, unsigned count);
void ir_trace_done(struct ir_request *request);
void ir_trace_end(struct ir_request *request);
void ir_trace_stripe(struct ir_outbound *outbound, const struct ir_lane *lane, uint64_t bytes);
/* `point` is failover or rejoin. */
void ir_trace_lane(struct ir_link *link, const struct ir_lane *lane, enum ir_trace_point point);
struct ir_trace_span *ir_trace_span_of(struct ir_request *request);

/* What the engine's user provides. `span` is NULL unless the event begins or ends one. */
void ir_on_trace(const struct ir_trace_event *event, struct ir_trace_span *span);

#endif
