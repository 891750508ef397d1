/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/fabric/ofi/defaults.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "plugin/base/containers.h"

#define DEFAULT(name, value, filter)                                                               \
    {                                                                                              \
        name "=" value, filter                                                                     \
    }

static const struct {
    const char *entry;
    const char *filter; /* if not NULL, only where FI_PROVIDER starts with this */
} defaults[] = {
    /* 16 MiB a port, for early tagged messages, which we never send. */
    DEFAULT("FI_TCP_MAX_RX_SIZE", "256", NULL),
    /* 80 MiB a port. rxm also serves other fabrics, whose users we leave alone. */
    DEFAULT("FI_OFI_RXM_BUFFER_SIZE", "1024", "tcp"),
    DEFAULT("FI_OFI_RXM_EAGER_LIMIT", "16384", "tcp"), /* as it is with the usual buffers */
    DEFAULT("FI_OFI_RXM_MSG_RX_SIZE", "128", "tcp"),
    DEFAULT("FI_UNIVERSE_SIZE", "16", "tcp"), /* sizes a queue that grows if it must */
};

static bool applies(const char *filter)
{
    const char *provider = getenv("FI_PROVIDER");

    return !filter || (provider && !strncasecmp(provider, filter, strlen(filter)));
}

ir_status ir_ofi_lend_defaults(struct ir_environment_change *loan, struct ir_cause *why)
{
    const char *entries[IR_COUNT(defaults) + 1] = {NULL};

    for (size_t i = 0, count = 0; i < IR_COUNT(defaults); i++)
        if (applies(defaults[i].filter))
            entries[count++] = defaults[i].entry;
    return ir_environment_add(entries, loan, why);
}
