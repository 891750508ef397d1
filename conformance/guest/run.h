/* SPDX-License-Identifier: Apache-2.0 */
/* Runs the `ironrail` command as a user does. */
#ifndef CONFORMANCE_GUEST_RUN_H
#define CONFORMANCE_GUEST_RUN_H

#include "conformance/guest/guest.h"

struct run {
    pid_t pid;
    int out_fd, err_fd;
    /* After run_finish: */
    const char *out, *err;
};

/*
 * Starts one simple shell command, which may begin with NAME=value. $BUILD is the directory of this
 * program, and comes first in $PATH.
 */
struct run run_start(const char *format, ...) IR_PRINTF(1);
/* Waits for the command, which must end with this status and leave no process behind. */
void run_finish(struct run *run, int status);

#define run_expecting(status, ...)                                                                 \
    ({                                                                                             \
        struct run started = run_start(__VA_ARGS__);                                               \
        run_finish(&started, status);                                                              \
        started;                                                                                   \
    })

/* Standard output, which must be one JSON object. */
json_t *run_json(const struct run *run);

/* json_unpack, which must succeed. */
#define unpack(json, ...)                                                                          \
    do {                                                                                           \
        json_error_t error;                                                                        \
        if (json_unpack_ex(json, &error, 0, __VA_ARGS__))                                          \
            ck_abort_msg("%s", error.text);                                                        \
    } while (0)

#endif
