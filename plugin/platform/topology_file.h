/* SPDX-License-Identifier: Apache-2.0 */
/*
 * NCCL rates a device by the PCI link of the one NIC that its pciPath names, and believes a
 * hypervisor that hides switches or NUMA nodes. Only a file in NCCL_TOPO_FILE can tell it better.
 */
#ifndef IR_PLATFORM_TOPOLOGY_FILE_H
#define IR_PLATFORM_TOPOLOGY_FILE_H

#include "plugin/base/environment.h"
#include "plugin/platform/plan.h"

/* All zero if there is none. */
struct ir_topology_file {
    bool offered;
    int fd;
    struct ir_environment_change loan;
};

/* Whether NCCL would misjudge the plan's devices by sysfs alone, and a file can mend that. */
bool ir_topology_file_helps(const struct ir_machine *machine, const struct ir_plan *plan);

/* Returns false, with errno set, if it cannot. */
bool ir_topology_file_write(int fd, const struct ir_machine *machine, const struct ir_plan *plan);

/* Puts the file in memory and in NCCL_TOPO_FILE, if it helps and the user has not set that. */
ir_status ir_topology_file_offer(struct ir_topology_file *file, const struct ir_machine *machine,
                                 const struct ir_plan *plan, struct ir_cause *why);
void ir_topology_file_withdraw(struct ir_topology_file *file);

#endif
