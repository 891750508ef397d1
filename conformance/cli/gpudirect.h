/* SPDX-License-Identifier: Apache-2.0 */
/* Whether GPUDirect works through a NIC, found by moving checked bytes from a GPU to itself. */
#ifndef CLI_GPUDIRECT_H
#define CLI_GPUDIRECT_H

#include <jansson.h>

#include "plugin/platform/plan.h"

/*
 * Tries each NIC of the plan, by dmabuf and by peer memory. It gives an object of `works`, `why`
 * and `nics`, where each NIC has `works` and `why` for both ways.
 */
json_t *cli_try_gpudirect(struct ir_fabric *fabric, const struct ir_plan *plan);
void cli_print_gpudirect(const json_t *report);

#endif
