/* SPDX-License-Identifier: Apache-2.0 */
/* What the fuzz targets share. docs/security.md says how to run them. */
#ifndef CONFORMANCE_FUZZ_FUZZ_H
#define CONFORMANCE_FUZZ_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/base/containers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libFuzzer takes an abort for a finding, and saves the input. */
#define require(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "FINDING: " __VA_ARGS__);                                              \
            fputc('\n', stderr);                                                                   \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* An input that is read as a list of choices. Past its end, each is 0. */
struct choices {
    const uint8_t *next;
    size_t left;
};

static inline uint64_t choose_bytes(struct choices *choices, size_t count)
{
    uint64_t value = 0;

    for (size_t i = 0; i < count && choices->left; i++, choices->left--)
        value |= (uint64_t)*choices->next++ << 8 * i;
    return value;
}

static inline unsigned choose_below(struct choices *choices, size_t bound)
{
    return (unsigned)(choose_bytes(choices, bound > 256 ? 2 : 1) % bound);
}

#endif
