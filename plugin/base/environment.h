/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Defaults for libraries that take their settings only from the environment. setenv may free the
 * array that another thread's getenv is reading, so the environment is replaced with a longer copy
 * instead. That copy and its new strings are never freed, and outlive this library.
 */
#ifndef IR_BASE_ENVIRONMENT_H
#define IR_BASE_ENVIRONMENT_H

#include <stddef.h>

#include "plugin/base/status.h"

struct ir_environment_change {
    char **before, **after; /* both NULL if nothing was added */
    size_t kept, added;     /* counts of variables */
    const char *strings;    /* those that were added, end to end */
};

/* The value in an environment of NAME=value strings, or NULL. `name` may end in =anything. */
const char *ir_environment_find(char *const *environment, const char *name);

/* What a launcher says of this process's job. What it does not say is "". */
struct ir_launch {
    const char *rank, *size;
};
struct ir_launch ir_launch_read(char *const *environment);

/* Adds each NAME=value whose name is unset. `entries` ends with NULL. */
ir_status ir_environment_add(const char *const *entries, struct ir_environment_change *change,
                             struct ir_cause *why);
/* Removes what was added, and keeps whatever else has been set since. */
void ir_environment_take_back(const struct ir_environment_change *change);

#endif
