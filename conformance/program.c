/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Shared with the tests' processes. libcheck has no skips, and takes each for a pass. */
static int *skipped;

void skip(const char *reason)
{
    printf("skipped %s: %s\n", tcase_name(), reason);
    ++*skipped;
    exit(EXIT_SUCCESS);
}

int run_test_groups(const char *name, const struct test_group *groups, size_t count,
                    double timeout_seconds)
{
    skipped =
        mmap(NULL, sizeof(*skipped), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (skipped == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }
    Suite *suite = suite_create(name);
    for (size_t i = 0; i < count; i++) {
        TCase *tests = tcase_create(groups[i].name);
        tcase_set_timeout(tests, timeout_seconds);
        groups[i].add_tests(tests);
        suite_add_tcase(suite, tests);
    }
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_ENV);
    int run = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);

    printf("%d passed, %d failed, %d skipped\n", run - failed - *skipped, failed, *skipped);
    return failed || !run ? EXIT_FAILURE : EXIT_SUCCESS;
}
