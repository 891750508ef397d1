/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the machine: the PCI tree from hwloc, and from sysfs the figures that NCCL reads there. */
#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/base/containers.h"
#include "plugin/base/environment.h"
#include "plugin/platform/machine.h"

enum {
    AMAZON = 0x1d0f,
    EFA_IDS = 0xefa0, /* and the next 15 */
    NVIDIA = 0x10de,
    CLASS_DISPLAY = 0x03,
    USUAL_LANES = 16, /* as NCCL assumes */
};

struct text {
    char is[PATH_MAX];
};

/* A GPU or NIC. */
struct function {
    hwloc_obj_t object;
    enum ir_part_kind kind;
    int node;
};

static const char *root(void)
{
    const char *set = getenv("HWLOC_FSROOT");

    return set ? set : "";
}

static struct text path_in(const char *directory, const char *name)
{
    struct text path;

    snprintf(path.is, sizeof(path.is), "%.3000s%.500s/%s", root(), directory, name);
    return path;
}

/* The first line of a file, or nothing. */
static struct text read_line(const char *directory, const char *name)
{
    FILE *file = fopen(path_in(directory, name).is, "re");
    struct text line;

    if (!file || !fgets(line.is, sizeof(line.is), file))
        *line.is = '\0';
    if (file)
        fclose(file);
    line.is[strcspn(line.is, "\n")] = '\0';
    return line;
}

static int read_number(const char *bus_id, const char *name, int otherwise)
{
    char directory[IR_PATH_MAX], *end;

    snprintf(directory, sizeof(directory), "/sys/bus/pci/devices/%s", bus_id);
    struct text line = read_line(directory, name);
    long number = strtol(line.is, &end, 10);
    return end > line.is && number >= 0 && number <= INT16_MAX ? (int)number : otherwise;
}

static struct ir_part name_part(hwloc_obj_t object, enum ir_part_kind kind)
{
    const struct hwloc_bridge_attr_s *bridge = &object->attr->bridge;
    const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
    struct ir_part part = {.kind = kind};

    if (kind == IR_PART_ROOT_BUS)
        snprintf(part.bus_id, sizeof(part.bus_id), "%04x:%02x", bridge->downstream.pci.domain,
                 bridge->downstream.pci.secondary_bus);
    else
        snprintf(part.bus_id, sizeof(part.bus_id), "%04x:%02x:%02x.%x", pci->domain, pci->bus,
                 pci->dev, pci->func);
    return part;
}

static int node_of(hwloc_obj_t object, const struct ir_instance *instance)
{
    int node = read_number(name_part(object, IR_PART_NIC).bus_id, "numa_node", IR_NO_NODE);

    if (node == IR_NO_NODE && instance->node1_slots)
        return instance->node1_slots & IR_BIT(object->attr->pcidev.dev) ? 1 : 0;
    return node;
}

static int compare_functions(const void *one, const void *other)
{
    const struct function *a = one, *b = other;

    if (a->node != b->node)
        return a->node - b->node;
    return (int)a->object->logical_index - (int)b->object->logical_index;
}

/* Stops when the list is full, which leaves no room for the parts above them either. */
static size_t list_functions(hwloc_topology_t topology, const struct ir_instance *instance,
                             struct function *functions)
{
    size_t count = 0;

    for (hwloc_obj_t object = NULL;
         count < IR_MAX_PARTS && (object = hwloc_get_next_pcidev(topology, object));) {
        const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;

        if (pci->vendor_id == AMAZON && (pci->device_id & ~0xf) == EFA_IDS)
            functions[count++] = (struct function){object, IR_PART_NIC, node_of(object, instance)};
        else if (pci->vendor_id == NVIDIA && pci->class_id >> 8 == CLASS_DISPLAY)
            functions[count++] = (struct function){object, IR_PART_GPU, node_of(object, instance)};
    }
    qsort(functions, count, sizeof(*functions), compare_functions);
    return count;
}

/* NULL if the machine is full. */
static struct ir_part *find_or_add(struct ir_machine *machine, const struct ir_part *wanted)
{
    IR_EACH_PART(part, machine)
        if (part->node == wanted->node && !strcmp(part->bus_id, wanted->bus_id))
            return part;
    if (machine->count == IR_MAX_PARTS)
        return NULL;
    machine->parts[machine->count] = *wanted;
    return &machine->parts[machine->count++];
}

/* Adds the parts above it first. */
static struct ir_part *add_part(struct ir_machine *machine, hwloc_obj_t object,
                                enum ir_part_kind kind, int node)
{
    hwloc_obj_t above = object->parent;
    struct ir_part part = name_part(object, kind);

    if (above->type != HWLOC_OBJ_BRIDGE)
        part.parent = find_or_add(machine, &(struct ir_part){IR_PART_NODE, .node = node});
    else if (above->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST)
        part.parent = add_part(machine, above, IR_PART_ROOT_BUS, node);
    else
        part.parent = add_part(machine, above, IR_PART_BRIDGE, node);
    part.node = node;
    return part.parent ? find_or_add(machine, &part) : NULL;
}

/* Four groups of four hexadecimal digits, with colons between. */
static uint64_t parse_guid(const char *text)
{
    uint64_t guid = 0;

    for (char *end; text; text = *end == ':' ? end + 1 : NULL)
        guid = guid << 16 | (uint16_t)strtoul(text, &end, 16);
    return guid;
}

/* As the machine itself would show it, also when it is under HWLOC_FSROOT. */
static void find_pci_path(struct ir_part *nic)
{
    struct text sys, path;

    if (!realpath(path_in("", "sys").is, sys.is) ||
        !realpath(path_in("/sys/bus/pci/devices", nic->bus_id).is, path.is) ||
        strncmp(path.is, sys.is, strlen(sys.is)) != 0)
        return;
    if (snprintf(nic->pci_path, IR_PATH_MAX, "/sys%s", path.is + strlen(sys.is)) >= IR_PATH_MAX)
        *nic->pci_path = '\0';
}

static void describe_nic(struct ir_part *nic, hwloc_obj_t object)
{
    unsigned own = read_number(nic->bus_id, "max_link_width", 0);
    unsigned port = read_number(nic->bus_id, "../max_link_width", 0);

    nic->pci_id = object->attr->pcidev.device_id;
    nic->lanes = own && port ? ir_min(own, port) : USUAL_LANES;
    find_pci_path(nic);
    for (hwloc_obj_t child = object->io_first_child; child; child = child->next_sibling)
        if (child->type == HWLOC_OBJ_OS_DEVICE &&
            child->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS) {
            snprintf(nic->name, sizeof(nic->name), "%s", child->name);
            nic->guid = parse_guid(hwloc_obj_get_info_by_name(child, "NodeGUID"));
        }
}

static ir_status add_parts(struct ir_machine *machine, hwloc_topology_t topology,
                           struct ir_cause *why)
{
    struct function functions[IR_MAX_PARTS];
    size_t count = list_functions(topology, machine->instance, functions);

    for (const struct function *next = functions; next < functions + count; next++) {
        struct ir_part *part = add_part(machine, next->object, next->kind, next->node);
        if (!part) {
            machine->count = 0;
            return ir_fail(why, IR_EXHAUSTED, "past the limit of %d GPUs, NICs and PCI bridges",
                           IR_MAX_PARTS);
        }
        if (part->kind == IR_PART_NIC)
            describe_nic(part, next->object);
    }
    ir_machine_group(machine);
    return IR_OK;
}

static ir_status ask_hwloc(struct ir_machine *machine, struct ir_cause *why)
{
    hwloc_topology_t topology;

    if (hwloc_topology_init(&topology))
        return ir_no_memory(why);
    /* That component moves the calling thread to each CPU in turn. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);

    ir_status status = hwloc_topology_load(topology)
                           ? ir_fail(why, IR_FABRIC, "hwloc cannot read %s/sys", root())
                           : add_parts(machine, topology, why);
    hwloc_topology_destroy(topology);
    return status;
}

ir_status ir_machine_read(struct ir_machine *machine, struct ir_cause *why)
{
    static const char *const manners[] = {IR_HWLOC_MANNERS, NULL};
    struct ir_environment_change loan;

    snprintf(machine->product, sizeof(machine->product), "%.*s", IR_NAME_MAX - 1,
             read_line("/sys/class/dmi/id", "product_name").is);
    machine->instance = ir_instance_named(machine->product);
    machine->count = 0;

    ir_status status = ir_environment_add(manners, &loan, why);
    if (status)
        return status;
    status = ask_hwloc(machine, why);
    ir_environment_take_back(&loan);
    return status;
}
