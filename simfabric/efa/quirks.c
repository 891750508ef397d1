/* SPDX-License-Identifier: Apache-2.0 */
/* The provider's own variables, which make it older, poorer or odder. */
#include <stdlib.h>
#include <strings.h>

#include "plugin/base/text.h"
#include "simfabric/efa/efa.h"

/* In the order of enum efa_lack. */
static const char *const lack_names[] = {
    "efa-direct", "efa",         "cuda",       "p2p",           "dmabuf",
    "peermem",    "unsolicited", "fork",       "nic",           "nic-name",
    "nic-bus",    "nic-link",    "long-keys",  "provider-keys", "virtual-addresses",
    "gpu",        "gpu-export",  "gpu-access",
};

const char *efa_variable(const char *name)
{
    const char *value = sim.entered ? sim_getenv(sim.entered, name) : NULL;

    if (!value)
        value = getenv(name);
    return value && *value ? value : NULL;
}

/* The spellings of [src/var.c]. */
bool efa_variable_is(const char *name, bool value)
{
    static const char *const words[][4] = {{"0", "false", "no", "off"}, {"1", "true", "yes", "on"}};
    const char *text = efa_variable(name);

    for (size_t i = 0; text && i < IR_COUNT(words[value]); i++)
        if (!strcasecmp(text, words[value][i]))
            return true;
    return false;
}

static int lack_named(const char *name)
{
    for (size_t i = 0; i < IR_COUNT(lack_names); i++)
        if (!strcmp(name, lack_names[i]))
            return (int)i;
    return -1;
}

static bool read_set(const char *name, int (*bit_of)(const char *word), unsigned *set)
{
    const char *text = efa_variable(name);
    char words[256] = "";

    if (!text)
        return true;
    ir_append(words, sizeof(words), "%s", text);
    for (char *rest = words, *word; (word = strsep(&rest, ","));) {
        int bit = bit_of(word);
        if (bit < 0)
            return !efa_violate("has %s=%s, and '%s' is not known", name, text, word);
        *set |= 1U << bit;
    }
    return true;
}

static bool read_number(const char *name, long *number)
{
    const char *text = efa_variable(name);
    char *end;

    if (!text)
        return true;
    *number = strtol(text, &end, 10);
    return (!*end && *number >= 0) || !efa_violate("has %s=%s, which is no count", name, text);
}

static bool read_release(uint32_t *release)
{
    const char *text = efa_variable("SIM_EFA_RELEASE");
    char *end;

    if (!text)
        return true;
    unsigned long major = strtoul(text, &end, 10);
    bool dotted = *end == '.';
    unsigned long minor = dotted ? strtoul(end + 1, &end, 10) : 0;
    *release = (uint32_t)ir_min(FI_VERSION(major, minor), *release);
    return (dotted && !*end) || !efa_violate("has SIM_EFA_RELEASE=%s, and not one like 1.22", text);
}

/* When each came, by [NEWS.md]. */
static unsigned lacks_of_release(uint32_t release)
{
    return (release < FI_VERSION(2, 1) ? EFA_NO_DIRECT : 0) |
           (release < FI_VERSION(1, 22) ? EFA_NO_UNSOLICITED : 0);
}

bool efa_read_quirks(struct efa_quirks *quirks)
{
    *quirks = (struct efa_quirks){.release = ir_min(efa_core.version, EFA_NEWEST), .mbps = -1};
    bool sound = read_release(&quirks->release) &&
                 read_set("SIM_EFA_LACKS", lack_named, &quirks->lacks) &&
                 read_set("SIM_EFA_REFUSES", efa_option_named, &quirks->refused) &&
                 read_number("SIM_EFA_MBPS", &quirks->mbps) &&
                 read_number("SIM_EFA_SHUFFLE", &quirks->shuffle);

    quirks->lacks |= lacks_of_release(quirks->release);
    if (efa_variable_is("FI_EFA_USE_UNSOLICITED_WRITE_RECV", false)) /* [efa_env.c] */
        quirks->lacks |= EFA_NO_UNSOLICITED;
    return sound;
}

void efa_suit_gpus(void)
{
    struct efa_quirks quirks;

    efa_read_quirks(&quirks);
    sim.profile.gpu_lacks |= (quirks.lacks & EFA_NO_GPU ? SIM_GPU_DRIVER : 0) |
                             (quirks.lacks & EFA_NO_GPU_EXPORT ? SIM_GPU_EXPORT : 0) |
                             (quirks.lacks & EFA_NO_GPU_ACCESS ? SIM_GPU_ACCESS : 0);
}
