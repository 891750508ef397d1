/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/fabric/ofi/defaults.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugin/base/containers.h"

#define DEFAULT(name, value, filter)                                                               \
    {                                                                                              \
        name, name "=" value, filter                                                               \
    }

static const struct {
    const char *name;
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

static bool applies(size_t index)
{
    const char *filter = defaults[index].filter;
    const char *provider = getenv("FI_PROVIDER");

    return !getenv(defaults[index].name) &&
           (!filter || (provider && !strncasecmp(provider, filter, strlen(filter))));
}

/* Not setenv, which may free the array that another thread is reading. The copy is never freed. */
void ir_ofi_lend_defaults(struct ir_ofi_loan *loan)
{
    *loan = (struct ir_ofi_loan){.own = environ};
    if (!loan->own)
        return;
    while (loan->own[loan->own_count])
        loan->own_count++;

    size_t count = loan->own_count;
    char **lent = mmap(NULL, (count + IR_COUNT(defaults) + 1) * sizeof(*lent),
                       PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (lent == MAP_FAILED)
        return;
    memcpy(lent, loan->own, count * sizeof(*lent));
    for (size_t i = 0; i < IR_COUNT(defaults); i++)
        if (applies(i)) {
            lent[count++] = (char *)defaults[i].entry;
            loan->defaults |= IR_BIT(i);
        }
    loan->lent = lent;
    __atomic_store_n(&environ, lent, __ATOMIC_RELEASE);
}

void ir_ofi_take_back_defaults(const struct ir_ofi_loan *loan)
{
    if (!loan->lent)
        return;
    if (environ == loan->lent &&
        !memcmp(loan->lent, loan->own, loan->own_count * sizeof(*loan->own))) {
        environ = loan->own;
        return;
    }
    /* Somebody has changed the copy, so it must stay. */
    IR_EACH_BIT(i, loan->defaults)
        unsetenv(defaults[i].name);
}
