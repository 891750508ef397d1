/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/log.h"

#include <stdarg.h>
#include <stdio.h>

void ir_log_write(const struct ir_log *log, enum ir_level level, const char *file, int line,
                  const char *format, ...)
{
    char text[800];
    va_list arguments;

    if (!log->sink)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    /* Settings and peers' names are other people's text, and must not forge a line. */
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    log->sink(log, level, file, line, text);
}
