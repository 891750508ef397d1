/* SPDX-License-Identifier: Apache-2.0 */
/* Draws a plan's devices where they are in the machine. */
#ifndef CONFORMANCE_CLI_TREE_H
#define CONFORMANCE_CLI_TREE_H

#include "plugin/platform/plan.h"

void cli_draw_devices(const struct ir_stock *stock, const struct ir_plan *plan);

#endif
