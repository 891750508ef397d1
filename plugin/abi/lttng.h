/* SPDX-License-Identifier: Apache-2.0 */
/* The LTTng provider. LTTng reads this file several times over, to generate its probes. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER ironrail
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "plugin/abi/lttng.h"

#if !defined(IR_ABI_LTTNG_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define IR_ABI_LTTNG_H

#include <lttng/tracepoint.h>

#include "plugin/base/trace.h"

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT_CLASS(ironrail, point,
    LTTNG_UST_TP_ARGS(const struct ir_trace_event *, what),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(uint16_t, device, what->device)
        lttng_ust_field_string(peer_host, what->peer_host)
        lttng_ust_field_integer(uint32_t, peer_pid, what->peer_pid)
        lttng_ust_field_integer_hex(uint64_t, request, what->request)
        lttng_ust_field_integer(uint64_t, bytes, what->bytes)
        lttng_ust_field_integer_hex(uint8_t, rails, what->rails)
        lttng_ust_field_integer(uint32_t, stripes, what->stripes)
        lttng_ust_field_integer(uint32_t, failovers, what->failovers)))

#define IR_LTTNG_EVENT(name)                                                                       \
    LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(ironrail, point, ironrail, name,                           \
        LTTNG_UST_TP_ARGS(const struct ir_trace_event *, what))
IR_TRACE_POINTS(IR_LTTNG_EVENT)

#endif

#include <lttng/tracepoint-event.h>
