/* SPDX-License-Identifier: Apache-2.0 */
/* `ironrail-machine TYPE DIRECTORY` writes a fake machine. */
#include <stdio.h>

#include "simfabric/machine/machine.h"

int main(int argc, char **argv)
{
    const struct sim_machine *machine = argc == 3 ? sim_machine_named(argv[1]) : NULL;
    struct ir_cause why;

    if (!machine) {
        fputs("Usage: ironrail-machine TYPE DIRECTORY\n\n"
              "Writes a fake sysfs tree, for HWLOC_FSROOT=DIRECTORY. The types are:",
              stderr);
        for (machine = sim_machines; machine->name; machine++)
            fprintf(stderr, " %s", machine->name);
        fputs("\n", stderr);
        return 2;
    }
    if (!sim_machine_write(machine, argv[2], &why))
        return 0;
    fprintf(stderr, "ironrail-machine: %s\n", why.text);
    return 1;
}
