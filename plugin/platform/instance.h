/* SPDX-License-Identifier: Apache-2.0 */
/* What is known of each type of EC2 instance. */
#ifndef IR_PLATFORM_INSTANCE_H
#define IR_PLATFORM_INSTANCE_H

#include <stdbool.h>
#include <stdint.h>

struct ir_instance {
    const char *type;  /* how its DMI product name starts; NULL in the row for all others */
    float latency_us;  /* to give NCCL */
    unsigned nic_mbps; /* overrides what its EFA NICs report, unless 0 */
    unsigned gpus;     /* or 0 if that is not known */
    unsigned nics;
    unsigned network_gbps, nvlink_gbps; /* nominal, of the instance and of a GPU; or 0 */
    bool whole_lines; /* its EFA NICs place each aligned 128 bytes whole, whatever they say */

    /* What its hypervisor keeps from sysfs. */
    bool hides_switches;  /* each root bus is in truth a PCI switch */
    uint32_t node1_slots; /* a set of PCI device numbers; all others are on NUMA node 0 */

    const char *const *nccl_defaults; /* NAME=value, then NULL */
};

/* Never NULL. */
const struct ir_instance *ir_instance_named(const char *product_name);

#endif
