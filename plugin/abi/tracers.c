/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/abi/tracers.h"

#include <pthread.h>
#include <stdatomic.h>

#ifdef IRONRAIL_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "plugin/abi/lttng.h"
#endif
#ifdef IRONRAIL_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

static bool ends_span(const struct ir_trace_event *event)
{
    return event->point == IR_TRACE_send_end || event->point == IR_TRACE_receive_end ||
           event->point == IR_TRACE_flush_end;
}

#ifdef IRONRAIL_LTTNG
#define FIRE(name)                                                                                 \
    if (event->point == IR_TRACE_##name)                                                           \
        lttng_ust_tracepoint(ironrail, name, event);

static void tell_lttng(const struct ir_trace_event *event)
{
    IR_TRACE_POINTS(FIRE)
}
#endif

#ifdef IRONRAIL_NVTX
static nvtxDomainHandle_t domain;

static void create_domain(void)
{
    domain = nvtxDomainCreateA("ironrail");
}

#define NAME(name) #name,

/* Requests overlap, so they are ranges with a start and an end, and not nested ones. */
static void tell_nvtx(const struct ir_trace_event *event, struct ir_trace_span *span)
{
    static const char *const names[] = {IR_TRACE_POINTS(NAME)};
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                        .category = span ? 0 : __builtin_ffs(event->rails),
                                        .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
                                        .payload.ullValue =
                                            event->request ? event->bytes : event->peer_pid,
                                        .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                        .message.ascii = names[event->point]};

    if (!span)
        nvtxDomainMarkEx(domain, &attributes);
    else if (ends_span(event))
        nvtxDomainRangeEnd(domain, span->range);
    else
        span->range = nvtxDomainRangeStartEx(domain, &attributes);
}
#endif

enum {
    PROFILER_START = 0,
    PROFILER_UPDATE_AND_STOP = 3,
};

static _Atomic(nccl_profiler) callback;

void ir_tracers_init(nccl_profiler profiler)
{
#ifdef IRONRAIL_NVTX
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, create_domain);
#endif
#ifndef IRONRAIL_PROFILER
    profiler = NULL;
#endif
    if (profiler)
        callback = profiler;
}

/* The keeper may be adding to the span's event, so the profiler gets only what stays the same. */
void ir_tracers_profile(struct ir_request *request, void *const *phandles, int count)
{
    nccl_profiler profiler = callback;

    if (!profiler || !request || !phandles)
        return;
    struct ir_trace_span *span = ir_trace_span_of(request);
    struct ir_trace_event event = {.point = span->event.point,
                                   .device = span->event.device,
                                   .peer_pid = span->event.peer_pid,
                                   .peer_host = span->event.peer_host,
                                   .request = span->event.request,
                                   .bytes = span->event.bytes};
    for (int i = 0; i < count; i++)
        if (phandles[i])
            profiler(&span->events[i], PROFILER_START, phandles[i], IR_PROFILER_ID, &event);
}

/*
 * Only `test` finishes a request, so the profiler hears from NCCL's own thread alone. It hears
 * nothing of one that is dropped at an abort, when the step that it belonged to may have gone.
 */
static void tell_profiler(struct ir_trace_span *span)
{
    for (int i = 0; span->done && i < IR_MAX_GROUP; i++)
        if (span->events[i])
            callback(&span->events[i], PROFILER_UPDATE_AND_STOP, NULL, IR_PROFILER_ID,
                     &span->event);
}

void ir_on_trace(const struct ir_trace_event *event, struct ir_trace_span *span)
{
#ifdef IRONRAIL_LTTNG
    tell_lttng(event);
#endif
#ifdef IRONRAIL_NVTX
    tell_nvtx(event, span);
#endif
    if (ends_span(event))
        tell_profiler(span);
}
