/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Some providers give every endpoint pools of tens of megabytes, which only environment variables
 * can shrink. Those that the user has not set are lent to the environment while libfabric reads it.
 */
#ifndef IR_FABRIC_OFI_DEFAULTS_H
#define IR_FABRIC_OFI_DEFAULTS_H

#include <stddef.h>

struct ir_ofi_loan {
    char **own, **lent; /* environments; `lent` is NULL if nothing was */
    size_t own_count;
    unsigned defaults; /* the set that was lent */
};

void ir_ofi_lend_defaults(struct ir_ofi_loan *loan);
void ir_ofi_take_back_defaults(const struct ir_ofi_loan *loan);

#endif
