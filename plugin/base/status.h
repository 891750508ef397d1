/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The one error convention. A call that can fail returns an ir_status and takes a `struct ir_cause
 * *why` last. The layer that understands a failure describes it there, the layers above may add
 * what they know, and the NCCL adapters log it once.
 */
#ifndef IR_BASE_STATUS_H
#define IR_BASE_STATUS_H

#include "plugin/base/hints.h"

typedef enum {
    IR_OK,
    IR_AGAIN,     /* not now; this is no failure and leaves the cause alone */
    IR_INVALID,   /* a bad argument, handle or setting */
    IR_MISUSE,    /* calls that are each valid but do not fit together */
    IR_EXHAUSTED, /* out of memory or descriptors, or past a stated limit */
    IR_FABRIC,    /* the provider failed */
    IR_REMOTE,    /* the peer is gone, unreachable or breaks the protocol */
} ir_status;

struct ir_cause {
    char text[480];
};

#define IR_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

IR_RARE void ir_cause_set(struct ir_cause *why, const char *format, ...) IR_PRINTF(2);

/* Puts "<context>: " in front of the cause. */
void ir_cause_prefix(struct ir_cause *why, const char *format, ...) IR_PRINTF(2);

/* Describes a failure and yields its status. A macro, so that analysers see what it yields. */
#define ir_fail(why, status, ...) (ir_cause_set(why, __VA_ARGS__), (ir_status)(status))
#define ir_no_memory(why) ir_fail(why, IR_EXHAUSTED, "out of memory")

#endif
