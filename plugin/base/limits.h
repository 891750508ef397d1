/* SPDX-License-Identifier: Apache-2.0 */
/* The limits that users can meet. Past one, a call is refused. */
#ifndef IR_BASE_LIMITS_H
#define IR_BASE_LIMITS_H

#include <stdint.h>

enum {
    IR_MAX_DEVICES = 128,                       /* fused ones included */
    IR_MAX_RAILS = 8,                           /* of a device */
    IR_MAX_GROUP = 8,                           /* buffers in one receive */
    IR_MAX_RECVS = 32,                          /* open on a comm */
    IR_MAX_SENDS = IR_MAX_RECVS * IR_MAX_GROUP, /* open on a comm */
    IR_MAX_COMMS = 65536,                       /* of a device; as many listeners again */
    IR_MAX_PEERS = 16384,                       /* of a device */
    IR_MAX_MESSAGE = 1 << 30,
};

/* Times are in nanoseconds. */
#define IR_US 1000ULL
#define IR_MS 1000000ULL
#define IR_SECOND 1000000000ULL
#define IR_NEVER UINT64_MAX

#endif
