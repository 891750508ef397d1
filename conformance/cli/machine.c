/* SPDX-License-Identifier: Apache-2.0 */
/* The --machine option of `ironrail check` and `ironrail sim`. */
#include <limits.h>

#include "conformance/cli/cli.h"
#include "plugin/base/text.h"
#include "simfabric/shipped/shipped.h"

const struct sim_machine *cli_use_machine(const char *name)
{
    const struct sim_machine *machine = sim_machine_named(name);
    char providers[PATH_MAX] = "", cuda[PATH_MAX] = "", names[100] = "";
    struct ir_cause why;

    if (!machine) {
        for (machine = sim_machines; machine->name; machine++)
            ir_append(names, sizeof(names), " %s", machine->name);
        cli_error("--machine '%s': expected one of%s", name, names);
        return NULL;
    }
    ir_append(providers, sizeof(providers), "%s", cli_sibling("efa"));
    ir_append(cuda, sizeof(cuda), "%s", cli_sibling("cuda/libcuda.so.1"));
    if (!sim_use_shipped(cli_sibling(CLI_OWN_PLUGIN), providers, cuda, machine, &why))
        return machine;
    cli_error("--machine %s: %s", name, why.text);
    return NULL;
}
