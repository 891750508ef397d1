/* SPDX-License-Identifier: Apache-2.0 */
/* A snapshot in Prometheus's text format. */
#ifndef IR_ABI_METRICS_H
#define IR_ABI_METRICS_H

#include <stdio.h>

#include "plugin/engine/snapshot.h"

/* The names of the files, as a glob: a process id, and a run. */
#define IR_HEX_4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define IR_METRICS_FILES "ironrail-[0-9]*-" IR_HEX_4 IR_HEX_4 ".prom"

struct ir_metrics_source {
    struct ir_identity identity;
    uint32_t run;  /* random, since containers may share both a host name and a process id */
    char rank[24]; /* as the launcher gives it, or empty */
};

/* `now` is the seam's time, and `date` the same moment in nanoseconds since 1970. */
void ir_metrics_print(FILE *out, const struct ir_metrics_source *source,
                      const struct ir_snapshot *snapshot, uint64_t now, uint64_t date);

#endif
