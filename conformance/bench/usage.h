/* SPDX-License-Identifier: Apache-2.0 */
/* What this process takes from the machine. */
#ifndef CONFORMANCE_BENCH_USAGE_H
#define CONFORMANCE_BENCH_USAGE_H

#include "plugin/base/status.h"

ir_status usage_resident(double *bytes, struct ir_cause *why);

/* Sleeps, and gives the share of one core that the process's threads used meanwhile. */
double usage_while_asleep(double seconds);

/* Raises the limit on descriptors as far as it goes, which must be at least this far. */
ir_status usage_allow_descriptors(long needed, struct ir_cause *why);

#endif
