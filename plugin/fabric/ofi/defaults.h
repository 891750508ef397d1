/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Only environment variables can shrink some providers' pools, or make EFA safe across a fork.
 * Those that the user has not set are lent to the environment while libfabric reads it.
 */
#ifndef IR_FABRIC_OFI_DEFAULTS_H
#define IR_FABRIC_OFI_DEFAULTS_H

#include "plugin/base/environment.h"

/* ir_environment_take_back ends the loan. */
ir_status ir_ofi_lend_defaults(struct ir_environment_change *loan, struct ir_cause *why);

#endif
