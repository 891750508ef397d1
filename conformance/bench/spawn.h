/* SPDX-License-Identifier: Apache-2.0 */
/* Starts the ranks of a benchmark on this machine, and sees them all end. */
#ifndef CONFORMANCE_BENCH_SPAWN_H
#define CONFORMANCE_BENCH_SPAWN_H

#include "conformance/bench/options.h"

/* True if every rank succeeded. Otherwise the cause is on standard error. */
bool spawn_ranks(const struct options *options, int size);

#endif
