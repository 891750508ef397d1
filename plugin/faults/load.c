/* SPDX-License-Identifier: Apache-2.0 */
/* A script in a file. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/faults/script.h"

static ir_status parse_file(int file, struct ir_script *script, struct ir_cause *why)
{
    const size_t room = IR_SCRIPT_MAX_BYTES + 1; /* enough to see that it is too long */
    size_t length = 0;
    ssize_t got = 0;
    struct stat about;

    if (fstat(file, &about) || !S_ISREG(about.st_mode))
        return ir_fail(why, IR_INVALID, "expected a regular file, not a directory, pipe or device");

    char *text = malloc(room);
    if (!text)
        return ir_no_memory(why);
    while (length < room &&
           (got = TEMP_FAILURE_RETRY(read(file, text + length, room - length))) > 0)
        length += (size_t)got;

    ir_status status = got < 0 ? ir_fail(why, IR_INVALID, "cannot read it: %m")
                               : ir_script_parse(text, length, script, why);
    free(text);
    return status;
}

ir_status ir_script_load(const char *path, struct ir_script *script, struct ir_cause *why)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for its writer. */
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

    if (file < 0)
        return ir_fail(why, IR_INVALID, "cannot open '%.200s': %m", path);

    ir_status status = parse_file(file, script, why);
    close(file);
    if (status)
        ir_cause_prefix(why, "%.200s", path);
    return status;
}
