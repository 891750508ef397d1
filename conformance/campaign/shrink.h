/* SPDX-License-Identifier: Apache-2.0 */
#ifndef CAMPAIGN_SHRINK_H
#define CAMPAIGN_SHRINK_H

#include "conformance/campaign/verdict.h"

typedef struct verdict shrink_judge(const struct scenario *scenario, enum oracle broken);
/* Runs the scenario in a process of its own. */
shrink_judge shrink_by_running;

/* Simplifies a failing scenario for as long as the same oracle objects, and updates its verdict. */
void shrink(struct scenario *scenario, struct verdict *verdict, shrink_judge *judge);

#endif
