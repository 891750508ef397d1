/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Defaults for NCCL's own variables. NCCL has copied its nccl.conf files into the environment
 * before it loads a plugin, and reads each of these only after the network's init.
 */
#ifndef IR_ABI_NCCL_DEFAULTS_H
#define IR_ABI_NCCL_DEFAULTS_H

#include "plugin/abi/process.h"

/* For a process whose fabric is known. `version` is that of the net table that NCCL uses. */
ir_status ir_set_nccl_defaults(const struct ir_process *process, int version, struct ir_cause *why);

#endif
