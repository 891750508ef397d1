/* SPDX-License-Identifier: Apache-2.0 */
/* This host's sysfs, or the one under HWLOC_FSROOT, so that we and hwloc see the same machine. */
#ifndef IR_PLATFORM_SYSFS_H
#define IR_PLATFORM_SYSFS_H

#include "plugin/fabric/fabric.h"

struct ir_sysfs_text {
    char text[IR_PATH_MAX]; /* empty if there is none, or it does not fit */
};

/* The first line of a file, whose path starts with /sys. */
struct ir_sysfs_text ir_sysfs_read(const char *format, ...) IR_PRINTF(1);

#endif
