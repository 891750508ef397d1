/* SPDX-License-Identifier: Apache-2.0 */
/* Changes to bytes whose layout is unknown, but for fields being aligned and little-endian. */
#ifndef CONFORMANCE_FUZZ_EDIT_H
#define CONFORMANCE_FUZZ_EDIT_H

#include <string.h>

#include "conformance/fuzz/fuzz.h"

/* Counters and ids are best moved a little, and lengths and sets taken to their ends. */
static inline uint64_t choose_value(struct choices *choices, uint64_t old, size_t width)
{
    switch (choose_below(choices, 5)) {
    case 0:
        return old + choose_below(choices, 17) - 8;
    case 1:
        return choose_bytes(choices, 1);
    case 2:
        return old ^ IR_BIT(choose_below(choices, 8 * width));
    case 3:
        return -choose_bytes(choices, 1) >> choose_below(choices, 2);
    default:
        return choose_bytes(choices, width);
    }
}

/* Changes one field of 1, 2, 4 or 8 bytes. */
static inline void edit_field(struct choices *choices, uint8_t *bytes, size_t length)
{
    static const size_t widths[] = {8, 8, 8, 4, 2, 1};
    size_t width = widths[choose_below(choices, IR_COUNT(widths))];
    uint64_t value = 0;

    if (length < width)
        return;
    uint8_t *field = bytes + width * choose_below(choices, length / width);
    memcpy(&value, field, width);
    value = choose_value(choices, value, width);
    memcpy(field, &value, width);
}

#endif
