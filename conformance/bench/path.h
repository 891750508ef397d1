/* SPDX-License-Identifier: Apache-2.0 */
/* A way to send to one rank and receive from one: through a plugin, or the bare provider. */
#ifndef CONFORMANCE_BENCH_PATH_H
#define CONFORMANCE_BENCH_PATH_H

#include <stdbool.h>
#include <stddef.h>

#include "plugin/base/status.h"

enum direction {
    SENDING,
    RECEIVING,
    DIRECTIONS,
};

/* What NCCL uses for a connection. */
enum {
    IN_FLIGHT = 8,
    SLOT_BYTES = 512 << 10,
};

/* The memory that a path registers. */
struct buffers {
    char *base[DIRECTIONS]; /* one after the other */
    size_t bytes;           /* of each */
};

/* Messages match in order. Back ends extend this. */
struct path {
    const char *name;
    /* Leaves *request NULL for "not now". A receive's size is its room. */
    ir_status (*post)(struct path *path, enum direction direction, void *data, size_t size,
                      void **request, struct ir_cause *why);
    /* *size is that of the message, once a receive is done. */
    ir_status (*test)(struct path *path, void *request, bool *done, size_t *size,
                      struct ir_cause *why);
};

#endif
