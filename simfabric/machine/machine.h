/* SPDX-License-Identifier: Apache-2.0 */
/* Fake machines: sysfs trees that hwloc, the plugin and the efa provider read by HWLOC_FSROOT. */
#ifndef SIM_MACHINE_MACHINE_H
#define SIM_MACHINE_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

#include "plugin/base/status.h"

struct sim_pci_link {
    unsigned gts; /* gigatransfers a second */
    unsigned width;
};

enum sim_wiring {
    SIM_SWITCHED, /* each island is a PCI switch */
    SIM_FLAT,     /* the hypervisor hides the switch, and each island is a root bus */
    SIM_ONE_BUS,  /* it hides the islands too, and the devices' NUMA nodes */
};

/* NICs and GPUs are numbered in bus order. The first half of the islands is on NUMA node 0. */
struct sim_machine {
    const char *name;
    const char *product; /* DMI's name for it, or NULL if it has none */
    enum sim_wiring wiring;
    unsigned islands;
    unsigned gpus, nics; /* of an island */
    unsigned nics_per_card;
    unsigned nic_id;   /* the PCI device id */
    unsigned nic_gbps; /* as the driver reports it */
    struct sim_pci_link gpu_link, nic_link;

    /* A test may set these in a copy. */
    uint64_t missing_gpus, missing_nics; /* sets */
    uint64_t swapped_cards;              /* a set: bus order is the reverse of the card's own */
    bool no_numa;                        /* no nodes, and every device says node -1 */
    unsigned empty_nodes;                /* further nodes, with no CPU and no package */
};

/* The last row has no name. */
extern const struct sim_machine sim_machines[];

/* NULL if there is none. */
const struct sim_machine *sim_machine_named(const char *name);

/* A root, for mkdtemp. A machine is up to a thousand files, which a disk is slow to make. */
#define SIM_MACHINE_TEMPLATE "/dev/shm/fake-machine-XXXXXX"

/* Writes `root`/sys and `root`/proc. `root` is made if it is missing, and must hold neither. */
ir_status sim_machine_write(const struct sim_machine *machine, const char *root,
                            struct ir_cause *why);

/* Removes what sim_machine_write wrote, and `root` if that leaves it empty. */
void sim_machine_remove(const char *root);

#endif
