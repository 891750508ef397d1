/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where a host's GPUs and EFA NICs are, and which NICs serve one GPU. It comes from sysfs, which
 * shows a container the whole host, so it is the same whatever a process is allowed to use.
 */
#ifndef IR_PLATFORM_MACHINE_H
#define IR_PLATFORM_MACHINE_H

#include "plugin/fabric/fabric.h"
#include "plugin/platform/instance.h"

enum {
    IR_MAX_PARTS = 512,
    IR_NO_NODE = -1,
};

/* Only its environment keeps hwloc from printing, and from loading GPU and X11 libraries. */
#define IR_HWLOC_MANNERS "HWLOC_HIDE_ERRORS=2", "HWLOC_PLUGINS_PATH=", "HWLOC_COMPONENTS=linux,stop"

enum ir_part_kind {
    IR_PART_NODE, /* NUMA */
    IR_PART_ROOT_BUS,
    IR_PART_BRIDGE, /* a root port, or a port of a switch */
    IR_PART_GPU,
    IR_PART_NIC,
};

struct ir_part {
    enum ir_part_kind kind;
    const struct ir_part *parent; /* NULL for a node */
    int node;                     /* or IR_NO_NODE */
    char bus_id[20];              /* 0000:4f:00.0, or a root bus's 0000:4c */

    /* The rest is a NIC's. */
    char name[IR_NAME_MAX]; /* as ibverbs has it; empty if that is hidden from us */
    char pci_path[IR_PATH_MAX];
    unsigned pci_id;
    unsigned lanes; /* of its PCI link */
    uint64_t guid;  /* or 0 */
    unsigned group; /* equal for the NICs of one GPU */
    unsigned order; /* among all NICs: by group, and then by rail */
};

/* Each part is followed by all that is below it. It points into itself, so it is never copied. */
struct ir_machine {
    const struct ir_instance *instance;
    char product[IR_NAME_MAX];
    size_t count; /* 0 if nothing is known */
    struct ir_part parts[IR_MAX_PARTS];
};

#define IR_EACH_PART(part, machine)                                                                \
    for (__typeof__ (&(machine)->parts[0])(part) = (machine)->parts;                               \
         (part) < (machine)->parts + (machine)->count; (part)++)

/* Asks hwloc. After a failure the machine has its instance and no parts, and can still be used. */
ir_status ir_machine_read(struct ir_machine *machine, struct ir_cause *why);
#define IR_NO_MACHINE "%s, so each NIC is a device, and NCCL cannot tell which GPU it is near"

/* Sets each NIC's group and order. */
void ir_machine_group(struct ir_machine *machine);

/* The NIC that libfabric calls this, or NULL. `machine` may be NULL too. */
const struct ir_part *ir_machine_nic(const struct ir_machine *machine, const char *name);

/*
 * NCCL gives devices with equal GUIDs one budget of bandwidth, even on different hosts of an NVLink
 * domain. So the upper half names the host, and the lower the device or, where the NICs on a card
 * share its speed, the card. `machine` and the device's first `nic` may be NULL.
 */
uint64_t ir_machine_guid(const struct ir_machine *machine, const struct ir_part *nic, int device);

/* A GUID that is this device's alone, on the same host as `other`. */
static inline uint64_t ir_guid_of_device(uint64_t other, int device)
{
    return other >> 32 << 32 | (uint64_t)device;
}

/* A switch is known by its upstream port. */
bool ir_part_is_switch(const struct ir_part *part);

/* How many levels two parts share, from 0 if they are on different nodes. Either may be NULL. */
unsigned ir_parts_closeness(const struct ir_part *a, const struct ir_part *b);
/* Whether traffic between them can keep clear of the CPU. */
bool ir_parts_share_a_bridge(const struct ir_part *a, const struct ir_part *b);

#endif
