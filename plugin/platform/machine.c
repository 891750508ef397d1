/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An island is the smallest piece of the PCI tree that holds a GPU and a NIC, which is usually a
 * switch. Its NICs are put in rail order and dealt out to its GPUs.
 */
#include "plugin/platform/machine.h"

#include "plugin/base/containers.h"

/*
 * A NIC's GUID holds part of its MAC address, then its card's number, and last its place on that
 * card. From this PCI id on, the speed that a NIC reports is its card's.
 */
enum {
    FIRST_TO_SHARE_A_CARD = 0xefa3
};

/* NULL stands for the whole machine. */
static bool is_within(const struct ir_part *part, const struct ir_part *top)
{
    while (part && part != top)
        part = part->parent;
    return part == top;
}

/* Below a root port, upstream and downstream ports take turns. */
bool ir_part_is_switch(const struct ir_part *part)
{
    return part->kind == IR_PART_BRIDGE && part->parent->kind == IR_PART_BRIDGE &&
           !ir_part_is_switch(part->parent);
}

unsigned ir_parts_closeness(const struct ir_part *a, const struct ir_part *b)
{
    unsigned shared = 0;

    for (; a; a = a->parent)
        shared += is_within(b, a);
    return shared;
}

bool ir_parts_share_a_bridge(const struct ir_part *a, const struct ir_part *b)
{
    while (a && !is_within(b, a))
        a = a->parent;
    return a && a->kind == IR_PART_BRIDGE;
}

/* The efa provider names a domain after its NIC and its type of endpoint. */
const struct ir_part *ir_machine_nic(const struct ir_machine *machine, const char *name)
{
    if (!machine)
        return NULL;
    IR_EACH_PART(part, machine) {
        size_t length = strlen(part->name);

        if (length && !strncmp(name, part->name, length) &&
            (!name[length] || !strcmp(name + length, "-rdm")))
            return part;
    }
    return NULL;
}

uint64_t ir_machine_guid(const struct ir_machine *machine, const struct ir_part *nic, int device)
{
    uint64_t host = 0;
    int card = nic && nic->pci_id >= FIRST_TO_SHARE_A_CARD ? (int)(nic->guid & 0xffff00) : 0;

    for (size_t i = 0; machine && i < machine->count && !host; i++)
        host = machine->parts[i].guid;
    return ir_guid_of_device(host, card ? card : device);
}

static const struct ir_part *island_of_gpu(const struct ir_machine *machine,
                                           const struct ir_part *gpu)
{
    for (const struct ir_part *top = gpu->parent; top; top = top->parent)
        IR_EACH_PART(part, machine)
            if (part->kind == IR_PART_NIC && is_within(part, top))
                return top;
    return NULL;
}

/* By a part's index: for a NIC its island, and for an island its number of GPUs. */
struct islands {
    const struct ir_part *of[IR_MAX_PARTS];
    unsigned gpus[IR_MAX_PARTS];
};

/* A NIC that serves no GPU goes with those on its root bus. */
static void find_islands(const struct ir_machine *machine, struct islands *islands)
{
    IR_EACH_PART(part, machine) {
        const struct ir_part *top = part->kind == IR_PART_GPU ? island_of_gpu(machine, part) : NULL;
        if (top)
            islands->gpus[top - machine->parts]++;
    }
    IR_EACH_PART(part, machine) {
        if (part->kind != IR_PART_NIC)
            continue;
        const struct ir_part *top = part, *root_bus = NULL;
        for (; top && !islands->gpus[top - machine->parts]; top = top->parent)
            if (top->kind == IR_PART_ROOT_BUS)
                root_bus = top;
        islands->of[part - machine->parts] = top ? top : root_bus;
    }
}

/* Which of a card's NICs comes first on the bus differs from host to host. */
static unsigned place_on_card(const struct ir_part *nic)
{
    return nic->guid & 0xff;
}

/* Takes the places in turn, and otherwise keeps bus order. */
static void put_in_rail_order(struct ir_part **nics, unsigned count)
{
    unsigned least = 0; /* the lowest place that this round has not passed */

    for (unsigned done = 0; done < count; done++) {
        unsigned best = done;

        /* The difference wraps, which puts the next round's places last. */
        for (unsigned i = done + 1; i < count; i++)
            if (place_on_card(nics[i]) - least < place_on_card(nics[best]) - least)
                best = i;
        struct ir_part *next = nics[best];
        memmove(&nics[done + 1], &nics[done], (best - done) * sizeof(*nics));
        nics[done] = next;
        least = place_on_card(next) + 1;
    }
}

/* Where GPUs are missing, the instance table keeps the groups as they are on other hosts. */
static unsigned count_groups(const struct ir_instance *instance, unsigned gpus, unsigned nics)
{
    unsigned most = gpus ? IR_MAX_RAILS : 1;

    if (instance->gpus)
        most = ir_clamp(instance->nics / instance->gpus, 1, IR_MAX_RAILS);
    return ir_clamp(gpus, ir_divide_up(nics, most), nics);
}

void ir_machine_group(struct ir_machine *machine)
{
    struct islands islands = {0};
    struct ir_part *nics[IR_MAX_PARTS];
    unsigned groups_before = 0, order = 0;

    find_islands(machine, &islands);
    IR_EACH_PART(top, machine) {
        unsigned count = 0;

        IR_EACH_PART(part, machine)
            if (islands.of[part - machine->parts] == top)
                nics[count++] = part;
        unsigned groups =
            count_groups(machine->instance, islands.gpus[top - machine->parts], count);
        put_in_rail_order(nics, count);
        for (unsigned i = 0; i < count; i++) {
            nics[i]->group = groups_before + i * groups / count;
            nics[i]->order = order++;
        }
        groups_before += groups;
    }
}
