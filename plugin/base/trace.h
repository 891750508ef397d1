/* SPDX-License-Identifier: Apache-2.0 */
/* What a trace point says. NCCL's profiler plugins are given this very struct. */
#ifndef IR_BASE_TRACE_H
#define IR_BASE_TRACE_H

#include <stdint.h>

/* "IR" as the kind of network, and the struct's version. */
#define IR_PROFILER_ID 0x49520001

#define IR_TRACE_POINTS(X)                                                                         \
    X(connect)                                                                                     \
    X(send)                                                                                        \
    X(send_end)                                                                                    \
    X(receive)                                                                                     \
    X(receive_end)                                                                                 \
    X(flush)                                                                                       \
    X(flush_end)                                                                                   \
    X(stripe)                                                                                      \
    X(failover)                                                                                    \
    X(rejoin)

#define IR_TRACE_ENUMERATOR(name) IR_TRACE_##name,
enum ir_trace_point {
    IR_TRACE_POINTS(IR_TRACE_ENUMERATOR)
};

struct ir_trace_event {
    uint8_t point;
    uint8_t rails; /* a set: of a stripe, lane or flush, or all that a send's stripes took */
    uint16_t device;
    uint32_t peer_pid;
    const char *peer_host;
    uint64_t request;   /* its address, which is used again after its end; or 0 */
    uint64_t bytes;     /* a receive has its room at first, and at its end what came */
    uint32_t stripes;   /* that a send has posted, resends included */
    uint32_t failovers; /* on its link, while a send or a receive was open */
};

#endif
