/* SPDX-License-Identifier: Apache-2.0 */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "conformance/guest/guest.h"

enum {
    TIMEOUT_SECONDS = 60
};

static const struct test_group groups[] = {
    {"library", add_library_tests}, {"footprint", add_footprint_tests},
    {"exit", add_exit_tests},       {"nccl", add_nccl_tests},
    {"command", add_command_tests}, {"bench", add_bench_tests},
    {"launch", add_launch_tests},   {"drill", add_drill_tests},
    {"sim", add_sim_tests},         {"topology", add_topology_tests},
};

static void unset_matching(const char *pattern)
{
    for (char **entry = environ; *entry;) {
        char name[256];

        snprintf(name, sizeof(name), "%.*s", (int)strcspn(*entry, "="), *entry);
        bool gone = !fnmatch(pattern, name, FNM_EXTMATCH) && getenv(name) && !unsetenv(name);
        entry = gone ? environ : entry + 1;
    }
}

/* IPATH_NO_BACKTRACE would hide the signal handlers that some builds of libfabric install. */
static void isolate_environment(void)
{
    unset_matching("@(IRONRAIL_*|NCCL_!(LIBRARY)|FI_PROVIDER|IPATH_NO_BACKTRACE)");
    unset_matching("@(OMPI_*|PMI*|SLURM_*|MASTER_*|RANK|*WORLD_SIZE)");
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    use_provider(TCP);
}

int main(void)
{
    isolate_environment();
    return run_test_groups("guest", groups, IR_COUNT(groups), TIMEOUT_SECONDS);
}
