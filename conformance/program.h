/* SPDX-License-Identifier: Apache-2.0 */
/* The main function of a libcheck test program, whose last line is what ci/test counts. */
#ifndef CONFORMANCE_PROGRAM_H
#define CONFORMANCE_PROGRAM_H

#include <check.h>
#include <stddef.h>

struct test_group {
    const char *name;
    void (*add_tests)(TCase *tests);
};

/* CK_RUN_CASE=name runs one group, and CK_VERBOSITY=verbose lists every test. */
int run_test_groups(const char *name, const struct test_group *groups, size_t count,
                    double timeout_seconds);

/* Ends the test, which then counts as neither passed nor failed. */
_Noreturn void skip(const char *reason);

#endif
