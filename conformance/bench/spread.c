/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/spread.h"

#include <stdlib.h>

static int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

struct spread spread_of(double runs[RUNS])
{
    qsort(runs, RUNS, sizeof(runs[0]), compare_doubles);
    return (struct spread){.median = runs[RUNS / 2], .min = runs[0], .max = runs[RUNS - 1]};
}
