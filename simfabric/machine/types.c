/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The counts, and the wiring of p4d and g5, follow aws-ofi-nccl's instance table and topology
 * files. The other bus numbers and the links are plausible, and were not read from real machines.
 */
#include <string.h>

#include "simfabric/machine/machine.h"

/* clang-format off */
const struct sim_machine sim_machines[] = {
    /*                           wiring  islands GPUs NICs a card  id  Gb/s  GPU link  NIC link */
    {"p4d",  "p4d.24xlarge",     SIM_FLAT,     4, 2, 1, 1, 0xefa0, 100, {8, 16},  .nic_link = {8, 16}},
    {"p5",   "p5.48xlarge",      SIM_SWITCHED, 8, 1, 4, 2, 0xefa1, 100, {32, 16}, .nic_link = {16, 8}},
    /* Its NICs carry 200 Gb/s, and older drivers say less. */
    {"p5en", "p5en.48xlarge",    SIM_SWITCHED, 4, 2, 4, 2, 0xefa2, 100, {32, 16}, .nic_link = {32, 8}},
    {"p6",   "p6-b200.48xlarge", SIM_SWITCHED, 4, 2, 2, 1, 0xefa3, 400, {32, 16}, .nic_link = {32, 16}},
    {"g5",   "g5.48xlarge",      SIM_ONE_BUS,  1, 8, 1, 1, 0xefa0, 100, {16, 8},  .nic_link = {8, 16}},
    {0},
};
/* clang-format on */

const struct sim_machine *sim_machine_named(const char *name)
{
    for (const struct sim_machine *machine = sim_machines; machine->name; machine++)
        if (!strcmp(machine->name, name))
            return machine;
    return NULL;
}
