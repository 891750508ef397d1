/* SPDX-License-Identifier: Apache-2.0 */
/* What this process holds, for the cases that look for leaks. */
#ifndef SUITE_HARNESS_USAGE_H
#define SUITE_HARNESS_USAGE_H

#include <stddef.h>

struct usage {
    size_t resident_bytes;
    size_t heap_bytes;
    size_t descriptors;
};

/* Empties the quarantine first, so that the suite's own buffers do not count. */
struct usage usage_now(void);
/* Fails unless memory is within 4 MiB, and descriptors within 4, of what they were. */
void expect_flat_usage(struct usage before);

#endif
