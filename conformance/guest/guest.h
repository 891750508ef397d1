/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tests that treat the built library and command as a host does. Each runs in a process of its own,
 * which has not loaded the plugin and whose environment allows only loopback.
 */
#ifndef CONFORMANCE_GUEST_GUEST_H
#define CONFORMANCE_GUEST_GUEST_H

#include <check.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "conformance/program.h"
#include "plugin/base/containers.h"

void add_library_tests(TCase *tests);
void add_footprint_tests(TCase *tests);
void add_exit_tests(TCase *tests);
void add_nccl_tests(TCase *tests);
void add_dropin_tests(TCase *tests);
void add_install_tests(TCase *tests);
void add_command_tests(TCase *tests);
void add_bench_tests(TCase *tests);
void add_cost_tests(TCase *tests);
void add_launch_tests(TCase *tests);
void add_drill_tests(TCase *tests);
void add_sim_tests(TCase *tests);
void add_topology_tests(TCase *tests);

/* Clears the caller's settings, and allows only loopback. */
void isolate_environment(void);
/* Puts the plugin on the simulated EFA provider, in a fake machine of that type. */
void use_machine(const char *type);
/* A directory that goes when the test ends. */
const char *make_scratch_directory(void);
/* The installed NCCL, or the one that NCCL_LIBRARY names. Skips the test if there is none. */
void *open_nccl(void);

/* A test that is added on each provider gives its `_i` to use_provider. */
enum {
    TCP,
    SHM,
    PROVIDERS,
};
void use_provider(int provider);
#define add_on_each_provider(tests, test) tcase_add_loop_test(tests, test, 0, PROVIDERS)

/* Yields whether the condition came true within five seconds, even if only for a moment. */
#define EVENTUALLY(condition)                                                                      \
    ({                                                                                             \
        bool came_true;                                                                            \
        for (int tries = 0; !(came_true = (condition)) && tries < 1000; tries++)                   \
            usleep(5000);                                                                          \
        came_true;                                                                                 \
    })

#define assert_contains(text, part)                                                                \
    ck_assert_msg(strstr(text, part), "no '%s' in: %.1500s", part, text)

/* How many paths match the pattern. */
size_t count_paths(const char *format, ...) IR_PRINTF(1);
size_t count_threads(void);
/* A number in a /proc/.../status file, or 0 if the process has gone. */
unsigned long long read_status(const char *path, const char *field, int base);

/* A file without a name, and all that has been written to it. */
int open_scratch(void);
const char *read_scratch(int fd);
/* Sends this process's standard output and error to a scratch file. */
int capture_output(void);

/* Waits for a child. Gives its exit status, or 128 and the signal that killed it. */
int await_exit(pid_t child);

#endif
