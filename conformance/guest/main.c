/* SPDX-License-Identifier: Apache-2.0 */
/* CK_RUN_CASE=name runs one group, and CK_VERBOSITY=verbose lists every test. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "conformance/guest/guest.h"

enum {
    TIMEOUT_SECONDS = 60
};

static const struct group {
    const char *name;
    void (*add_tests)(TCase *tests);
} groups[] = {
    {"library", add_library_tests}, {"footprint", add_footprint_tests}, {"exit", add_exit_tests},
    {"nccl", add_nccl_tests},       {"command", add_command_tests},     {"bench", add_bench_tests},
    {"launch", add_launch_tests},
};

/* Shared with the tests' processes. libcheck has no skips, and takes each for a pass. */
static int *skipped;

void skip(const char *reason)
{
    printf("skipped %s: %s\n", tcase_name(), reason);
    ++*skipped;
    exit(EXIT_SUCCESS);
}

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

static Suite *build_suite(void)
{
    Suite *suite = suite_create("guest");

    for (size_t i = 0; i < IR_COUNT(groups); i++) {
        TCase *tests = tcase_create(groups[i].name);

        tcase_set_timeout(tests, TIMEOUT_SECONDS);
        groups[i].add_tests(tests);
        suite_add_tcase(suite, tests);
    }
    return suite;
}

int main(void)
{
    skipped =
        mmap(NULL, sizeof(*skipped), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (skipped == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }
    isolate_environment();

    SRunner *runner = srunner_create(build_suite());
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_ENV);
    int run = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);

    printf("%d passed, %d failed, %d skipped\n", run - failed - *skipped, failed, *skipped);
    return failed || !run ? EXIT_FAILURE : EXIT_SUCCESS;
}
