/* SPDX-License-Identifier: Apache-2.0 */
/* The seam's back end on libfabric. */
#ifndef IR_FABRIC_OFI_OFI_H
#define IR_FABRIC_OFI_OFI_H

#include "plugin/base/log.h"
#include "plugin/fabric/fabric.h"

/* `provider` is a name as users type it; empty picks the best that FI_PROVIDER leaves. */
ir_status ir_ofi_open(const char *provider, const struct ir_log *log, struct ir_fabric **fabric,
                      struct ir_cause *why);

#endif
