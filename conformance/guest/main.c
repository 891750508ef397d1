/* SPDX-License-Identifier: Apache-2.0 */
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
    {"dropin", add_dropin_tests},   {"install", add_install_tests},
    {"cost", add_cost_tests},
};

int main(void)
{
    isolate_environment();
    return run_test_groups("guest", groups, IR_COUNT(groups), TIMEOUT_SECONDS);
}
