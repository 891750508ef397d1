/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/quantity.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "plugin/base/containers.h"

uint64_t ir_time_unit(const char *name)
{
    static const struct {
        const char *names[6];
        uint64_t nanoseconds;
    } units[] = {
        {{"ns", "nsec", "nanosecond", "nanoseconds"}, 1},
        {{"us", "usec", "microsecond", "microseconds", "\u00b5s", "\u03bcs"}, IR_US},
        {{"ms", "msec", "millisecond", "milliseconds"}, IR_MS},
        {{"s", "sec", "secs", "second", "seconds"}, IR_SECOND},
        {{"m", "min", "mins", "minute", "minutes"}, IR_MINUTE},
        {{"h", "hr", "hrs", "hour", "hours"}, IR_HOUR},
        {{"d", "day", "days"}, IR_DAY},
    };

    for (size_t u = 0; u < IR_COUNT(units); u++)
        for (size_t n = 0; n < IR_COUNT(units[u].names) && units[u].names[n]; n++)
            if (!strcasecmp(name, units[u].names[n]))
                return units[u].nanoseconds;
    return 0;
}

/* Not strtod, which rounds, follows the locale and also takes "inf", "nan" and hexadecimal. */
bool ir_parse_decimal(const char *text, size_t length, uint64_t unit, uint64_t most,
                      uint64_t *value)
{
    const char *end = text + length;
    const char *point = memchr(text, '.', length);
    uint64_t whole = 0;
    uint64_t part = 0;

    if (length == (point ? 1 : 0))
        return false;
    for (const char *c = text; c < (point ? point : end); c++) {
        if (!isdigit((unsigned char)*c) || whole > most / unit / 10)
            return false;
        whole = whole * 10 + (unsigned)(*c - '0');
    }
    for (const char *c = end - 1; point && c > point; c--) {
        part += (unsigned)(*c - '0') * unit;
        if (!isdigit((unsigned char)*c) || part % 10)
            return false;
        part /= 10;
    }
    if (whole > most / unit || part > most - whole * unit)
        return false;
    *value = whole * unit + part;
    return true;
}

bool ir_parse_duration(const char *text, uint64_t *nanoseconds)
{
    const char *number = text + (*text == '+');
    size_t length = strspn(number, "0123456789.");
    const char *name = number + length + strspn(number + length, " \t");
    uint64_t unit = *name ? ir_time_unit(name) : IR_SECOND;

    return unit && ir_parse_decimal(number, length, unit, IR_YEAR, nanoseconds);
}
