/* SPDX-License-Identifier: Apache-2.0 */
/* Which NICs to use, and why not the others. */
#include <string.h>

#include "plugin/base/text.h"
#include "plugin/platform/nic_filter.h"
#include "plugin/platform/plan.h"

static enum ir_setting_id list_in_force(const struct ir_fabric_caps *caps,
                                        const struct ir_settings *settings)
{
    return caps->ip_interfaces && !*settings->text[IR_SET_NICS] ? IR_SET_SOCKET_IFNAME
                                                                : IR_SET_NICS;
}

/* Shared memory answers to "lo" too, so that one list pins a job to this host on any provider. */
static bool is_allowed(const struct ir_nic_filter *filter, const struct ir_nic *nic)
{
    return ir_nic_filter_allows(filter, nic->name) ||
           (!filter->excludes && nic->kind == IR_NIC_LOOPBACK &&
            ir_nic_filter_allows(filter, "lo"));
}

static void keep_one_address_each(const struct ir_nic *nics, size_t count, const char **left_out)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = i + 1; j < count && !left_out[i]; j++)
            if (!left_out[j] && !strcmp(nics[i].name, nics[j].name))
                left_out[nics[j].family < nics[i].family ? i : j] =
                    "another address of the same NIC is preferred";
}

/* Lower is better. No peer can be told a link-local address, whose scope differs by host. */
static unsigned standing(const struct ir_nic *nic)
{
    return nic->family == IR_FAMILY_LINK_LOCAL ? IR_NIC_LOOPBACK + 1 : nic->kind;
}

static void keep_best_kind(const struct ir_nic *nics, size_t count, const char **left_out)
{
    static const char *const reasons[] = {
        [IR_NIC_VIRTUAL] = "a virtual interface, and there is a physical one",
        [IR_NIC_BRIDGE] = "a bridge, and there is a better NIC",
        [IR_NIC_LOOPBACK] = "loopback reaches no other host",
        [IR_NIC_LOOPBACK + 1] = "it has only a link-local address",
    };
    unsigned best = IR_NIC_LOOPBACK + 1;

    for (size_t i = 0; i < count; i++)
        if (!left_out[i] && standing(&nics[i]) < best)
            best = standing(&nics[i]);
    for (size_t i = 0; i < count; i++)
        if (!left_out[i] && standing(&nics[i]) > best)
            left_out[i] = reasons[standing(&nics[i])];
}

static bool is_first_up_of_name(const struct ir_nic *nics, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (!nics[i].down && !strcmp(nics[i].name, nics[index].name))
            return false;
    return !nics[index].down;
}

static ir_status explain_none(const struct ir_fabric_caps *caps, const struct ir_nic *nics,
                              size_t count, const struct ir_settings *settings,
                              struct ir_cause *why)
{
    enum ir_setting_id list = list_in_force(caps, settings);
    char names[200] = "";

    for (size_t i = 0; i < count; i++)
        if (is_first_up_of_name(nics, i))
            ir_append(names, sizeof(names), "%s%s", *names ? ", " : "", nics[i].name);
    if (!*settings->text[list])
        return ir_fail(why, IR_FABRIC, "provider %s has no NIC that is up", caps->provider);
    return ir_fail(why, IR_INVALID, "%s='%.100s' matches no NIC that is up; provider %s has %s",
                   ir_setting_table[list].name, settings->text[list], caps->provider,
                   *names ? names : "none");
}

ir_status ir_choose_nics(const struct ir_fabric_caps *caps, const struct ir_nic *nics, size_t count,
                         const struct ir_settings *settings, const char **left_out,
                         struct ir_cause *why)
{
    enum ir_setting_id list = list_in_force(caps, settings);
    const char *by_list =
        list == IR_SET_NICS ? "IRONRAIL_NICS leaves it out" : "NCCL_SOCKET_IFNAME leaves it out";
    struct ir_nic_filter filter;
    bool valid = ir_nic_filter_parse(settings->text[list], &filter);

    for (size_t i = 0; i < count; i++) {
        left_out[i] = NULL;
        if (!valid || !is_allowed(&filter, &nics[i]))
            left_out[i] = by_list;
        else if (nics[i].down)
            left_out[i] = "it is down or has no address";
    }
    if (!valid)
        return ir_setting_refuse(list, settings->text[list], why);
    keep_one_address_each(nics, count, left_out);
    if (filter.excludes || !filter.count) /* what the user names is taken as it is */
        keep_best_kind(nics, count, left_out);

    for (size_t i = 0; i < count; i++)
        if (!left_out[i])
            return IR_OK;
    return explain_none(caps, nics, count, settings, why);
}
