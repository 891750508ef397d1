/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/status.h"

#include <stdarg.h>
#include <stdio.h>

#include "plugin/base/text.h"

void ir_cause_set(struct ir_cause *why, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(why->text, sizeof(why->text), format, arguments);
    va_end(arguments);
}

void ir_cause_prefix(struct ir_cause *why, const char *format, ...)
{
    struct ir_cause inner = *why;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(why->text, sizeof(why->text), format, arguments);
    va_end(arguments);
    ir_append(why->text, sizeof(why->text), ": %s", inner.text);
}
