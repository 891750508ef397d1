/* SPDX-License-Identifier: Apache-2.0 */
/* Draws a timeline on standard output: in block characters if the locale has them, else ASCII. */
#ifndef CONFORMANCE_BENCH_CHART_H
#define CONFORMANCE_BENCH_CHART_H

#include "conformance/bench/timeline.h"

void chart_print(const struct timeline *timeline);

#endif
