/* SPDX-License-Identifier: Apache-2.0 */
/* Numbers and times as people type them, read exactly and whatever the host's locale. */
#ifndef IR_BASE_QUANTITY_H
#define IR_BASE_QUANTITY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "plugin/base/limits.h"

#define IR_MINUTE (60 * IR_SECOND)
#define IR_HOUR (60 * IR_MINUTE)
#define IR_DAY (24 * IR_HOUR)
#define IR_YEAR (365 * IR_DAY)

/* The nanoseconds in "ms", "seconds" and the like, or 0. */
uint64_t ir_time_unit(const char *name);

/* Multiplies "2", "1.5" or ".25" by `unit`. Fails unless that gives a whole number up to `most`. */
bool ir_parse_decimal(const char *text, size_t length, uint64_t unit, uint64_t most,
                      uint64_t *value);

/* Reads "1.5s", "500 ms", "2m" or a bare number of seconds, up to a year. */
bool ir_parse_duration(const char *text, uint64_t *nanoseconds);

#endif
