/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tries, below the engine, the two things that it takes on trust from a provider. Each NIC in turn
 * is the target, and each trial gives what it saw in `seen`, whether or not the assumption held.
 */
#ifndef SUITE_HARNESS_ASSUMPTIONS_H
#define SUITE_HARNESS_ASSUMPTIONS_H

#include "plugin/fabric/fabric.h"

struct subject {
    struct ir_fabric *fabric;
    const size_t *nics;
    size_t nic_count;
};

typedef bool assumption(const struct subject *subject, struct ir_cause *seen);

assumption closed_port_receives_nothing;
assumption no_bytes_follow_a_completion;

#endif
