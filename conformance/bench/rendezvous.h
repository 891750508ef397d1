/* SPDX-License-Identifier: Apache-2.0 */
/* Makes a team of the ranks that a launcher started: rank 0 listens on TCP, and the rest call. */
#ifndef CONFORMANCE_BENCH_RENDEZVOUS_H
#define CONFORMANCE_BENCH_RENDEZVOUS_H

#include "conformance/bench/launcher.h"
#include "conformance/bench/team.h"

ir_status rendezvous(const struct launch *launch, long timeout, struct team *team,
                     struct ir_cause *why);

#endif
