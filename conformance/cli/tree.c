/* SPDX-License-Identifier: Apache-2.0 */
/* A line's branch depends on whether others follow it, so the tree is first built, as JSON. */
#include "conformance/cli/tree.h"

#include <stdarg.h>
#include <stdio.h>

#include "conformance/cli/cli.h"
#include "plugin/base/containers.h"

/* A branch is an array of its line and then its own branches. */
static IR_PRINTF(2) json_t *add_branch(json_t *tree, const char *format, ...)
{
    char line[3 * IR_PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    json_t *branch = json_pack("[o]", cli_json_text(line));
    return json_array_append_new(tree, branch) ? NULL : branch;
}

static void print_branches(const json_t *tree, const char *margin)
{
    for (size_t i = 1; i < json_array_size(tree); i++) {
        const json_t *branch = json_array_get(tree, i);
        bool last = i + 1 == json_array_size(tree);
        char deeper[100];

        printf("%s%s %s\n", margin, last ? "`-" : "|-",
               json_string_value(json_array_get(branch, 0)));
        snprintf(deeper, sizeof(deeper), "%.90s%s", margin, last ? "   " : "|  ");
        print_branches(branch, deeper);
    }
}

static void add_device(json_t *tree, const struct ir_stock *stock, const struct ir_plan *plan,
                       int number)
{
    const struct ir_planned_device *device = &plan->devices[number];
    const char *path = device->part ? "" : device->pci_path; /* or else the tree shows it */
    json_t *branch = add_branch(tree, "Device %d: %s, %u Mb/s%s%s", number, device->name,
                                device->mbps, *path ? ", " : "", path);

    for (unsigned rail = 0; rail < device->rails; rail++) {
        const struct ir_nic *nic = &stock->nics[device->nics[rail]];
        const struct ir_part *part = ir_machine_nic(stock->machine, nic->name);
        const char *where = part ? part->bus_id : nic->address;

        add_branch(branch, "rail %u: %s%s%s%s", rail, nic->name, *where ? " " : "", where,
                   device->standbys & IR_BIT(rail) ? " (standby)" : "");
    }
}

/* Those that start at this NIC, or with NULL those that the machine does not show. */
static void add_devices_at(json_t *tree, const struct ir_stock *stock, const struct ir_plan *plan,
                           const struct ir_part *part)
{
    for (int number = 0; number < plan->count; number++)
        if (plan->devices[number].part == part)
            add_device(tree, stock, plan, number);
}

static bool is_offered(const struct ir_stock *stock, const struct ir_part *part)
{
    for (size_t i = 0; i < stock->count; i++)
        if (ir_machine_nic(stock->machine, stock->nics[i].name) == part)
            return true;
    return false;
}

/* Returns the branch for what is below it. */
static json_t *add_part(json_t *tree, const struct ir_stock *stock, const struct ir_part *part)
{
    if (part->kind == IR_PART_NODE && part->node == IR_NO_NODE)
        return add_branch(tree, "NUMA node unknown");
    if (part->kind == IR_PART_NODE)
        return add_branch(tree, "NUMA node %d", part->node);
    if (part->kind == IR_PART_ROOT_BUS && part[1].kind != IR_PART_BRIDGE)
        return add_branch(tree, "PCI %s %s",
                          stock->machine->instance->hides_switches ? "switch, hidden as bus"
                                                                   : "bus",
                          part->bus_id);
    if (ir_part_is_switch(part))
        return add_branch(tree, "PCI switch %s", part->bus_id);
    if (part->kind == IR_PART_GPU)
        return add_branch(tree, "GPU %s", part->bus_id);
    if (part->kind == IR_PART_NIC && !is_offered(stock, part))
        return add_branch(tree, "NIC %s, which libfabric does not offer", part->bus_id);
    return tree;
}

static void add_parts_below(json_t *tree, const struct ir_stock *stock, const struct ir_plan *plan,
                            const struct ir_part *top)
{
    IR_EACH_PART(part, stock->machine)
        if (part->parent == top) {
            add_parts_below(add_part(tree, stock, part), stock, plan, part);
            add_devices_at(tree, stock, plan, part);
        }
}

void cli_draw_devices(const struct ir_stock *stock, const struct ir_plan *plan)
{
    const struct ir_machine *machine = stock->machine;
    json_t *tree = json_pack("[n]");

    if (machine) {
        printf("\nMachine: %s%s\n", *machine->product ? machine->product : "unnamed",
               machine->instance->type ? "" : ", which is not in the instance table");
        add_parts_below(tree, stock, plan, NULL);
    } else if (plan->count) {
        puts("\nThis host");
    }
    add_devices_at(tree, stock, plan, NULL);
    print_branches(tree, "");
    json_decref(tree);
}
