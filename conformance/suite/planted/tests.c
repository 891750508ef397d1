/* SPDX-License-Identifier: Apache-2.0 */
/* Shows that the suite can fail: runs `ironrail check --plugin` on each planted fault. */
#include <check.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "conformance/program.h"
#include "conformance/suite/planted/faults.h"

#define AS_ROW(name, test, words) {#name, test, words},
#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct {
    const char *name, *test, *words;
} faults[] = {PLANTED_FAULTS(AS_ROW)};

static char wrapper[2 * PATH_MAX];
static char output[1 << 16]; /* of the last run */

static pid_t start_check(const char *fault, const char *const *options, int *from_child)
{
    const char *arguments[16] = {"ironrail", "check", "--plugin", wrapper};
    int ends[2];

    for (size_t i = 0; options[i]; i++)
        arguments[4 + i] = options[i];
    ck_assert_int_eq(pipe(ends), 0);
    pid_t child = cli_fork();
    if (child == 0) {
        setenv(PLANTED_FAULT_VARIABLE, fault, 1);
        signal(SIGINT, SIG_DFL);
        dup2(ends[1], STDOUT_FILENO);
        execv(cli_sibling("ironrail"), (char *const *)arguments);
        _exit(127);
    }
    ck_assert_int_gt(child, 0);
    close(ends[1]);
    *from_child = ends[0];
    return child;
}

/* Returns the exit status. */
static int run_check(const char *fault, const char *const *options)
{
    int from_child, status;
    pid_t child = start_check(fault, options, &from_child);
    size_t used = 0;

    for (ssize_t got; (got = read(from_child, output + used, sizeof(output) - 1 - used)) > 0;)
        used += (size_t)got;
    output[used] = '\0';
    close(from_child);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(WIFEXITED(status), "ironrail check was killed by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status);
}

static void assert_output_has(const char *what, const char *words)
{
    ck_assert_msg(strstr(output, words), "%s: no '%s' in:\n%.1500s", what, words, output);
}

START_TEST(wrapper_without_a_fault_passes)
{
    int status = run_check("none", OPTIONS("--quiet"));

    assert_output_has("no fault", " passed, 0 failed, 0 skipped\n");
    ck_assert_int_eq(status, CLI_OK);
}
END_TEST

START_TEST(planted_fault_is_caught)
{
    const char *name = faults[_i].name;
    int status = run_check(name, OPTIONS("--only", faults[_i].test, "--timeout", "4"));

    assert_output_has(name, faults[_i].words);
    assert_output_has(name, "\n0 passed, 1 failed, 0 skipped\n");
    ck_assert_int_eq(status, CLI_FAILED);
}
END_TEST

START_TEST(run_goes_on_after_a_crash)
{
    run_check("CRASH",
              OPTIONS("--only", "every_size_arrives,null_comms,from_an_idle_peer,names_are"));
    assert_output_has("a crash", "\n1 passed, 3 failed, 0 skipped\n");
}
END_TEST

START_TEST(json_gives_each_verdict)
{
    int status =
        run_check("PROPERTY_UNWRITTEN", OPTIONS("--json", "--only", "every_prop,names_are"));
    json_t *document = json_loads(output, 0, NULL);
    const char *first, *reason, *second;
    int passed, failed;

    ck_assert_int_eq(status, CLI_FAILED);
    ck_assert_msg(json_unpack(document, "{si si s[{ss ss} {ss}!]}", "passed", &passed, "failed",
                              &failed, "cases", "result", &first, "reason", &reason, "result",
                              &second) == 0,
                  "unexpected JSON:\n%.1500s", output);
    ck_assert(passed == 1 && failed == 1 && strstr(reason, "planeId"));
    ck_assert_str_eq(first, "failed");
    ck_assert_str_eq(second, "passed");
    json_decref(document);
}
END_TEST

START_TEST(junit_escapes_any_text)
{
    int status =
        run_check("none", OPTIONS("--plugin", "/<a&\"\x01\xff>", "--junit", "/dev/stdout"));

    ck_assert_int_eq(status, CLI_FAILED);
    assert_output_has("JUnit",
                      "<testsuite name=\"/&#60;a&#38;&#34;??&#62;\" tests=\"1\" failures=\"1\"");
    assert_output_has("JUnit", "<failure message=\"cannot load the plugin: /&#60;a&#38;");
}
END_TEST

START_TEST(interruption_leaves_no_process)
{
    int from_child, status;
    char first_byte;

    /* Orphans come to this process, so any that stayed alive would keep the last wait blocked. */
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    pid_t child =
        start_check("HANG", OPTIONS("--only", "names_are,every_size_arrives", "--timeout", "1000"),
                    &from_child);
    ck_assert_int_eq(read(from_child, &first_byte, 1), 1);
    sleep(1);
    kill(child, SIGINT);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);
    while (wait(NULL) > 0)
        continue;
}
END_TEST

static void add_tests(TCase *tcase)
{
    tcase_add_test(tcase, wrapper_without_a_fault_passes);
    tcase_add_loop_test(tcase, planted_fault_is_caught, 0, sizeof(faults) / sizeof(faults[0]));
    tcase_add_test(tcase, run_goes_on_after_a_crash);
    tcase_add_test(tcase, json_gives_each_verdict);
    tcase_add_test(tcase, junit_escapes_any_text);
    tcase_add_test(tcase, interruption_leaves_no_process);
}

int main(void)
{
    snprintf(wrapper, sizeof(wrapper), "%s", cli_sibling("libnccl-net-planted.so"));
    setenv(PLANTED_LIBRARY_VARIABLE, cli_sibling(CLI_OWN_PLUGIN), 1);
    setenv("IRONRAIL_PROVIDER", "tcp", 1);
    setenv("IRONRAIL_NICS", "lo", 1);
    return run_test_groups("planted", &(struct test_group){"faults", add_tests}, 1, 150);
}
