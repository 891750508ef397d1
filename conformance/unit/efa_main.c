/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The libfabric back end on the simulated EFA provider, in real time. All groups but "oldest" need
 * libfabric 2.5 or later at run time.
 */
#include <stdlib.h>

#include "conformance/program.h"
#include "conformance/unit/efa.h"

enum {
    TIMEOUT_SECONDS = 120,
};

static void add_efa_seam_tests(TCase *tests)
{
    add_seam_tests_on(tests, ON_EFA, EFA_BACKENDS);
}

int main(void)
{
    static const struct test_group groups[] = {
        {"oldest", add_oldest_efa_tests},
        {"seam", add_efa_seam_tests},
        {"installation", add_efa_installation_tests},
        {"gpu", add_efa_gpu_tests},
        {"port", add_efa_port_tests},
        {"misuse", add_efa_misuse_tests},
        {"baseline", add_efa_baseline_tests},
    };

    unsetenv("FI_PROVIDER");
    return run_test_groups("efa", groups, IR_COUNT(groups), TIMEOUT_SECONDS);
}
