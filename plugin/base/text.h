/* SPDX-License-Identifier: Apache-2.0 */
/* Small pieces of text handling that libc lacks. */
#ifndef IR_BASE_TEXT_H
#define IR_BASE_TEXT_H

#include <stddef.h>

#include "plugin/base/status.h"

/* Appends to the string in a buffer of `size` bytes, cutting off what does not fit. */
void ir_append(char *buffer, size_t size, const char *format, ...) IR_PRINTF(3);

/* Cuts white space off the end, in place, and returns where the rest begins. */
char *ir_trim(char *text);

#endif
