/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/platform/sysfs.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct ir_sysfs_text ir_sysfs_read(const char *format, ...)
{
    const char *root = getenv("HWLOC_FSROOT");
    char inside[IR_PATH_MAX], path[PATH_MAX];
    struct ir_sysfs_text line = {""};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(inside, sizeof(inside), format, arguments);
    va_end(arguments);
    snprintf(path, sizeof(path), "%s%s", root ? root : "", inside);
    FILE *file = fopen(path, "re");
    if (!file)
        return line;
    if (!fgets(line.text, sizeof(line.text), file))
        *line.text = '\0';
    fclose(file);
    line.text[strcspn(line.text, "\n")] = '\0';
    return line;
}
