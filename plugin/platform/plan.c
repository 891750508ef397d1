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

/* A chosen NIC. */
struct seat {
    size_t index; /* in the fabric's list */
    const struct ir_nic *nic;
    const struct ir_part *part; /* or NULL */
};

struct planner {
    const struct ir_machine *machine;
    struct ir_plan *plan;
    size_t count;
    struct seat seats[IR_MAX_DEVICES * IR_MAX_RAILS];
};

/* By place and else by name, so that hosts agree whatever order the provider lists NICs in. */
static int compare_seats(const void *one, const void *other)
{
    const struct seat *a = one, *b = other;

    if (a->part && b->part && a->part != b->part)
        return (int)a->part->order - (int)b->part->order;
    if (!a->part != !b->part)
        return a->part ? -1 : 1;
    return strverscmp(a->nic->name, b->nic->name);
}

static ir_status refuse_more_devices(struct ir_cause *why)
{
    return ir_fail(why, IR_EXHAUSTED,
                   "past the limit of %d devices; name fewer NICs in IRONRAIL_NICS",
                   IR_MAX_DEVICES);
}

static ir_status take_seats(struct planner *planner, const struct ir_stock *stock,
                            struct ir_cause *why)
{
    for (size_t i = 0; i < stock->count; i++) {
        const struct ir_nic *nic = &stock->nics[i];

        if (stock->left_out[i])
            continue;
        if (planner->count == IR_COUNT(planner->seats))
            return refuse_more_devices(why);
        planner->seats[planner->count++] =
            (struct seat){i, nic, ir_machine_nic(stock->machine, nic->name)};
    }
    qsort(planner->seats, planner->count, sizeof(*planner->seats), compare_seats);
    return IR_OK;
}

/* How many seats from this one on serve the same GPU. */
static unsigned group_size(const struct planner *planner, size_t first)
{
    const struct seat *seats = &planner->seats[first];
    unsigned size = 1;

    while (first + size < planner->count && size < IR_MAX_RAILS && seats[size].part &&
           seats[size].part->group == seats[0].part->group)
        size++;
    return size;
}

/*
 * The nearest other NIC, and of several the next in order, so that each has one to stand in for.
 * NCCL allows LL128 by the path of the device's own NIC, and would not over one through the CPU.
 */
static void add_standby(const struct planner *planner, struct ir_planned_device *device, size_t own,
                        bool whole_lines)
{
    const struct seat *nearest = NULL;

    for (size_t step = 1; step < planner->count; step++) {
        const struct seat *seat = &planner->seats[(own + step) % planner->count];

        if (!nearest || ir_parts_closeness(device->part, seat->part) >
                            ir_parts_closeness(device->part, nearest->part))
            nearest = seat;
    }
    if (!nearest || (whole_lines && !ir_parts_share_a_bridge(device->part, nearest->part)))
        return;
    device->standbys = IR_BIT(device->rails);
    device->nics[device->rails++] = nearest->index;
}

static unsigned speed_of(const struct planner *planner, const struct ir_nic *nic)
{
    unsigned known = planner->machine ? planner->machine->instance->nic_mbps : 0;

    return known ? known : ir_nic_mbps(nic);
}

/* The last device wraps round to the first NICs, and only then does a device repeat one. */
static struct ir_planned_device *add_physical(const struct planner *planner, size_t first,
                                              unsigned rails)
{
    const struct seat *lead = &planner->seats[first];
    int number = planner->plan->count++;
    struct ir_planned_device *device = &planner->plan->devices[number];

    *device =
        (struct ir_planned_device){.rails = rails,
                                   .member_count = 1,
                                   .members = {number},
                                   .guid = ir_machine_guid(planner->machine, lead->part, number),
                                   .rail_id = IR_NO_ID,
                                   /* Every EFA NIC reaches every other. */
                                   .plane_id = planner->machine ? 0 : IR_NO_ID,
                                   .part = lead->part};
    for (unsigned rail = 0; rail < rails; rail++) {
        const struct seat *seat = &planner->seats[(first + rail) % planner->count];

        device->nics[rail] = seat->index;
        extend_name(device, seat->nic->name);
        if (rail >= planner->count)
            continue;
        device->mbps += speed_of(planner, seat->nic);
        device->lanes += seat->part ? seat->part->lanes : 0;
    }
    memcpy(device->pci_path, lead->part ? lead->part->pci_path : lead->nic->pci_path, IR_PATH_MAX);
    make_name_unique(planner->plan, number);
    return device;
}

ir_status ir_plan_devices(const struct ir_stock *stock, const struct ir_settings *settings,
                          struct ir_plan *plan, struct ir_cause *why)
{
    bool by_gpu = stock->machine && !*settings->text[IR_SET_RAILS];
    struct planner planner = {stock->machine, .plan = plan};
    ir_status status = take_seats(&planner, stock, why);

    plan->physical = plan->count = 0;
    plan->most_rails = 0;
    for (size_t first = 0, rails; !status && first < planner.count; first += rails) {
        if (plan->count == IR_MAX_DEVICES) {
            plan->count = 0;
            return refuse_more_devices(why);
        }
        rails = by_gpu ? group_size(&planner, first) : settings->rails;
        struct ir_planned_device *device = add_physical(&planner, first, rails);
        if (by_gpu && device->part)
            device->rail_id = (int)device->part->group;
        if (by_gpu && rails == 1)
            add_standby(&planner, device, first, stock->whole_lines);
        plan->most_rails = ir_max(plan->most_rails, device->rails);
    }
    plan->physical = plan->count;
    return status;
}

bool ir_lines_stay_whole(const struct ir_fabric_caps *caps, const struct ir_machine *machine)
{
    return caps->whole_lines ||
           (machine && machine->instance->whole_lines && !caps->emulated_writes);
}

float ir_plan_latency(const struct ir_fabric_caps *caps, const struct ir_machine *machine,
                      const struct ir_settings *settings)
{
    if (*settings->text[IR_SET_LATENCY])
        return settings->latency_us;
    return machine ? machine->instance->latency_us : caps->latency_us;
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
    unsigned own = member->rails - (unsigned)__builtin_popcount(member->standbys);
    if (fused->rails + own > IR_MAX_RAILS)
        return ir_fail(why, IR_MISUSE, "cannot fuse past the limit of %d rails in a device",
                       IR_MAX_RAILS);
    /* NCCL can do without such a device, and fails if it gets one. */
    if (fused->part && member->part && fused->part->node != member->part->node)
        return ir_fail(why, IR_MISUSE, "cannot fuse devices on NUMA nodes %d and %d",
                       fused->part->node, member->part->node);
    if (!fused->rails) {
        memcpy(fused->pci_path, member->pci_path, sizeof(fused->pci_path));
        fused->part = member->part;
        fused->plane_id = member->plane_id;
    }
    memcpy(&fused->nics[fused->rails], member->nics, own * sizeof(*member->nics));
    fused->rails += own;
    fused->mbps += member->mbps;
    fused->members[fused->member_count++] = number;
    extend_name(fused, member->name);
    return IR_OK;
}

ir_status ir_plan_fuse(struct ir_plan *plan, const int *members, int count, int *device,
                       struct ir_cause *why)
{
    struct ir_planned_device fused = {.rail_id = IR_NO_ID};

    for (int i = 0; i < count; i++) {
        ir_status status = add_member(plan, &fused, members[i], why);
        if (status)
            return status;
    }
    /* Several members stand by for each other. One alone stays all that it was. */
    if (count == 1)
        fused = plan->devices[*members];
    int number = plan->physical;
    while (number < plan->count &&
           (plan->devices[number].member_count != fused.member_count ||
            memcmp(plan->devices[number].members, fused.members, sizeof(fused.members)) != 0))
        number++;
    if (number == IR_MAX_DEVICES)
        return ir_fail(why, IR_EXHAUSTED, "past the limit of %d devices", IR_MAX_DEVICES);
    if (number == plan->count) {
        fused.guid = ir_guid_of_device(plan->devices[*members].guid, number);
        plan->devices[plan->count++] = fused;
        make_name_unique(plan, number);
    }
    *device = number;
    return IR_OK;
}
