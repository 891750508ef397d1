/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Memory for the plugin to work on. An arena holds poison wherever no message is under way, and a
 * message never holds a byte of poison, so a missing, stray or late byte always shows.
 */
#ifndef SUITE_HARNESS_ARENA_H
#define SUITE_HARNESS_ARENA_H

#include <stddef.h>
#include <stdint.h>

#include "conformance/suite/harness/gpu.h"

enum poison {
    SEND_POISON = 0xdd,
    RECEIVE_POISON = 0xee,
};

struct arena {
    uint8_t *base;
    size_t length;
    enum poison poison;
    unsigned owner;
};

/* Untouched pages, at the given address if that is not NULL. */
void *pages_map(void *address, size_t length);
void pages_unmap(void *base, size_t length);

/* The first gives the kind of memory that the run is for. */
struct arena arena_map(size_t length, enum poison poison);
struct arena arena_on_host(size_t length, enum poison poison);
struct arena arena_on_gpu(int gpu, size_t length, enum poison poison);
/* The arena must be all poison, and must stay so: it is looked at again before it is unmapped. */
void arena_release(struct arena arena);
void arenas_leave_quarantine(void);

/* These take any memory. Poison is also missed where a write has landed and is not yet visible. */
void expect_poison(const void *bytes, size_t length, enum poison poison, const char *what);

void message_write(void *bytes, size_t length, uint64_t identity);
void expect_message(const void *bytes, size_t length, uint64_t identity, const char *what);

#endif
