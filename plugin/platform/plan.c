/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/platform/plan.h"

#include <stdlib.h>
#include <string.h>

#include "plugin/base/containers.h"
#include "plugin/base/text.h"

enum {
    NUMBER_ROOM = 8, /* kept free in a name, for make_name_unique */
};

static void extend_name(struct ir_planned_device *device, const char *part)
{
    ir_append(device->name, sizeof(device->name) - NUMBER_ROOM, "%s%s", *device->name ? "+" : "",
              part);
}

static void make_name_unique(struct ir_plan *plan, int number)
{
    char *name = plan->devices[number].name;

    for (int i = 0; i < number; i++)
        if (!strcmp(plan->devices[i].name, name))
            ir_append(name, sizeof(plan->devices[number].name), "#%d", number);
}

/* By name, so that hosts agree on rail order whatever order the provider lists NICs in. */
static int compare_nics(const void *a, const void *b, void *list)
{
    const struct ir_nic *nics = list;

    return strverscmp(nics[*(const size_t *)a].name, nics[*(const size_t *)b].name);
}

/* The last device wraps round to the first NICs, and only then does a device repeat one. */
static void add_physical(struct ir_plan *plan, const struct ir_nic *nics, const size_t *chosen,
                         size_t count, unsigned rails)
{
    int number = plan->count++;
    struct ir_planned_device *device = &plan->devices[number];

    *device = (struct ir_planned_device){.rails = rails, .member_count = 1, .members = {number}};
    for (unsigned rail = 0; rail < rails; rail++) {
        device->nics[rail] = chosen[((size_t)number * rails + rail) % count];
        const struct ir_nic *nic = &nics[device->nics[rail]];
        extend_name(device, nic->name);
        if (rail < count)
            device->mbps += ir_nic_mbps(nic);
    }
    memcpy(device->pci_path, nics[device->nics[0]].pci_path, sizeof(device->pci_path));
    make_name_unique(plan, number);
}

ir_status ir_plan_devices(const struct ir_nic *nics, size_t count, const char *const *left_out,
                          unsigned rails, struct ir_plan *plan, struct ir_cause *why)
{
    size_t chosen[IR_MAX_DEVICES * IR_MAX_RAILS];
    size_t used = 0;

    for (size_t i = 0; i < count; i++) {
        if (left_out[i])
            continue;
        if (used == (size_t)IR_MAX_DEVICES * rails)
            return ir_fail(why, IR_EXHAUSTED,
                           "past the limit of %d devices; name fewer NICs in IRONRAIL_NICS",
                           IR_MAX_DEVICES);
        chosen[used++] = i;
    }
    qsort_r(chosen, used, sizeof(*chosen), compare_nics, (void *)nics);
    plan->count = 0;
    while ((size_t)plan->count * rails < used)
        add_physical(plan, nics, chosen, used, rails);
    plan->physical = plan->count;
    return IR_OK;
}

static ir_status add_member(const struct ir_plan *plan, struct ir_planned_device *fused, int number,
                            struct ir_cause *why)
{
    if (number < 0 || number >= plan->physical)
        return ir_fail(why, IR_INVALID, "cannot fuse device %d: the physical ones are 0 to %d",
                       number, plan->physical - 1);
    for (unsigned i = 0; i < fused->member_count; i++)
        if (fused->members[i] == number)
            return ir_fail(why, IR_INVALID, "cannot fuse device %d with itself", number);

    const struct ir_planned_device *member = &plan->devices[number];
    if (fused->rails + member->rails > IR_MAX_RAILS)
        return ir_fail(why, IR_MISUSE, "cannot fuse past the limit of %d rails in a device",
                       IR_MAX_RAILS);
    if (!fused->rails)
        memcpy(fused->pci_path, member->pci_path, sizeof(fused->pci_path));
    memcpy(&fused->nics[fused->rails], member->nics, member->rails * sizeof(*member->nics));
    fused->rails += member->rails;
    fused->mbps += member->mbps;
    fused->members[fused->member_count++] = number;
    extend_name(fused, member->name);
    return IR_OK;
}

ir_status ir_plan_fuse(struct ir_plan *plan, const int *members, int count, int *device,
                       struct ir_cause *why)
{
    struct ir_planned_device fused = {0};

    for (int i = 0; i < count; i++) {
        ir_status status = add_member(plan, &fused, members[i], why);
        if (status)
            return status;
    }
    int number = plan->physical;
    while (number < plan->count &&
           (plan->devices[number].member_count != fused.member_count ||
            memcmp(plan->devices[number].members, fused.members, sizeof(fused.members)) != 0))
        number++;
    if (number == IR_MAX_DEVICES)
        return ir_fail(why, IR_EXHAUSTED, "past the limit of %d devices", IR_MAX_DEVICES);
    if (number == plan->count) {
        plan->devices[plan->count++] = fused;
        make_name_unique(plan, number);
    }
    *device = number;
    return IR_OK;
}
