/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/fabric/ofi/defaults.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "plugin/base/containers.h"

/* rxm also serves other fabrics, whose users we leave alone. */
static bool only_tcp_is_wanted(void)
{
    const char *provider = getenv("FI_PROVIDER");

    return provider && !strncasecmp(provider, "tcp", strlen("tcp"));
}

/* Asked for both huge pages and fork safety, EFA aborts or offers nothing. */
static bool huge_pages_are_unasked(void)
{
    static const char *const noes[] = {"0", "false", "no", "off"};
    const char *wish = getenv("FI_EFA_USE_HUGE_PAGE");
    bool declined = !wish;

    for (size_t i = 0; wish && i < IR_COUNT(noes); i++)
        declined |= !strcasecmp(wish, noes[i]);
    return declined && !getenv("RDMAV_HUGEPAGES_SAFE");
}

static const struct {
    const char *entry;
    bool (*applies)(void); /* NULL for always */
} defaults[] = {
    /* 16 MiB a port, for early tagged messages, which we never send. */
    {"FI_TCP_MAX_RX_SIZE=256", NULL},
    /* 80 MiB a port. The eager limit stays what it is with the usual buffers. */
    {"FI_OFI_RXM_BUFFER_SIZE=1024", only_tcp_is_wanted},
    {"FI_OFI_RXM_EAGER_LIMIT=16384", only_tcp_is_wanted},
    {"FI_OFI_RXM_MSG_RX_SIZE=128", only_tcp_is_wanted},
    {"FI_UNIVERSE_SIZE=16", only_tcp_is_wanted}, /* sizes a queue that grows if it must */
    /* Before Linux 5.13, EFA otherwise aborts a process that forks. Later, it ignores this. */
    {"FI_EFA_FORK_SAFE=1", huge_pages_are_unasked},
};

ir_status ir_ofi_lend_defaults(struct ir_environment_change *loan, struct ir_cause *why)
{
    const char *entries[IR_COUNT(defaults) + 1] = {NULL};

    for (size_t i = 0, count = 0; i < IR_COUNT(defaults); i++)
        if (!defaults[i].applies || defaults[i].applies())
            entries[count++] = defaults[i].entry;
    return ir_environment_add(entries, loan, why);
}
