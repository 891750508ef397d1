/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Drills: a fabric that wraps another and does to it what a fault script says. It keeps every
 * promise of the seam, and tells the engine nothing that a real fault would not.
 */
#ifndef IR_FABRIC_DRILL_DRILL_H
#define IR_FABRIC_DRILL_DRILL_H

#include "plugin/base/settings.h"
#include "plugin/fabric/fabric.h"
#include "plugin/faults/script.h"

enum {
    IR_NO_RANK = -1
};

struct ir_drill {
    struct ir_script script; /* only the faults that concern this process */
    int rank;
};

/* Reads IRONRAIL_FAULTS, refuses what cannot be drilled on so many devices, and announces the rest.
 */
ir_status ir_drill_read(const struct ir_settings *settings, int devices, unsigned rails_each,
                        char *const *environment, const struct ir_log *log, struct ir_drill *drill,
                        struct ir_cause *why);

/* Replaces *fabric with a wrapper that owns it. The script is taken over, also on failure. */
ir_status ir_drill_wrap(struct ir_drill *drill, const struct ir_log *log, struct ir_fabric **fabric,
                        struct ir_cause *why);

#endif
