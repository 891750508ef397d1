/* SPDX-License-Identifier: Apache-2.0 */
/* What every subcommand of `ironrail` promises. */
#include <glob.h>
#include <signal.h>

#include "conformance/guest/run.h"

static const char *const subcommands[] = {"info", "check", "bench", "sim", "top"};

START_TEST(help_is_printed_on_standard_output)
{
    assert_contains(run_expecting(CLI_OK, "ironrail --help").out, subcommands[_i]);

    struct run run = run_expecting(CLI_OK, "ironrail %s --help", subcommands[_i]);
    assert_contains(run.out, "Usage: ironrail ");
    assert_contains(run.out, "--json");
    ck_assert_str_eq(run.err, "");
}
END_TEST

#define VERSION_LINE "ironrail " IRONRAIL_VERSION "\n"

static const struct version {
    const char *machine, *settings;
    const char *provider, *rails;
} versions[] = {
    {NULL, "IRONRAIL_PROVIDER=shm", "shm (libfabric ", "), 1 rail in 1 device: [0]shm\n"},
    {NULL, "IRONRAIL_RAILS=2", "", "), 2 rails in 1 device: [0]lo+lo\n"},
    {"p4d", "", "efa", "), 8 rails (4 standby) in 4 devices: [0]rdmap16s27-rdm [1]"},
    {"p5", "", "efa", "), 32 rails in 8 devices: [0]rdmap79s0-rdm+rdmap80s0-rdm+"},
    {"p5", "", "efa", " [7]rdmap"},
    {"p5en", "IRONRAIL_RAILS=1", "efa", "), 16 rails in 16 devices: "},
};

/* The second line is the plugin's own, as NCCL's log gets it. */
START_TEST(version_gives_the_provider_and_the_rails)
{
    const struct version *version = &versions[_i];

    if (version->machine)
        use_machine(version->machine);
    struct run run = run_expecting(CLI_OK, "%s ironrail --version", version->settings);
    assert_contains(run.out, VERSION_LINE "plugin: version " IRONRAIL_VERSION ", provider ");
    assert_contains(run.out, version->provider);
    assert_contains(run.out, version->rails);
    ck_assert_str_eq(run.err, "");
}
END_TEST

static const char *const obstacles[] = {"FI_PROVIDER", "IRONRAIL_PROVIDER", "IRONRAIL_RAILS"};

START_TEST(version_succeeds_and_says_why_the_plugin_does_not_start)
{
    struct run run = run_expecting(CLI_OK, "%s=nonesuch ironrail --version", obstacles[_i]);

    assert_contains(run.out, VERSION_LINE "plugin: init failed: ");
    assert_contains(run.out, "nonesuch");
}
END_TEST

static const struct mistake {
    const char *command;
    int status;
    const char *named; /* what the message must mention */
} mistakes[] = {
    {"ironrail", CLI_USAGE, "Usage"},
    {"ironrail nonesuch", CLI_USAGE, "nonesuch"},
    {"ironrail info --nonesuch", CLI_USAGE, "nonesuch"},
    {"ironrail top --nonesuch", CLI_USAGE, "nonesuch"},
    {"ironrail top /tmp", CLI_USAGE, "--dir"},
    {"ironrail top", CLI_FAILED, "IRONRAIL_METRICS_DIR=DIR"},
    {"ironrail top --dir /nonesuch", CLI_FAILED, "/nonesuch: No such file"},
    {"IRONRAIL_METRICS_DIR=/ ironrail top --once", CLI_FAILED, "no process is writing"},
    {"ironrail check --nonesuch", CLI_USAGE, "nonesuch"},
    {"ironrail check --plugin", CLI_USAGE, "--plugin"},
    {"ironrail bench --nonesuch", CLI_USAGE, "nonesuch"},
    {"ironrail bench nonesuch", CLI_USAGE, "nonesuch"},
    {"ironrail bench --plugin", CLI_USAGE, "--plugin"},
    {"ironrail bench -b 0", CLI_USAGE, "-b '0'"},
    {"ironrail bench -b -8", CLI_USAGE, "-b '-8'"},
    {"ironrail bench -b 4X", CLI_USAGE, "-b '4X'"},
    {"ironrail bench -b 1.2.3K", CLI_USAGE, "-b '1.2.3K'"},
    {"ironrail bench -e 99999999999999999999G", CLI_USAGE, "-e '9"},
    {"ironrail bench -b 2M -e 1M", CLI_USAGE, "larger than -e"},
    {"ironrail bench latency -e 2g", CLI_USAGE, "up to 1G"},
    {"ironrail bench -f 1", CLI_USAGE, "-f '1'"},
    {"ironrail bench -n 0", CLI_USAGE, "-n '0'"},
    {"ironrail bench -p 1", CLI_USAGE, "-p '1'"},
    {"ironrail bench --rendezvous localhost", CLI_USAGE, "--rendezvous"},
    {"RANK=2 WORLD_SIZE=2 ironrail bench", CLI_USAGE, "RANK '2'"},
    {"RANK=1 WORLD_SIZE=2 ironrail bench", CLI_USAGE, "--rendezvous"},
    {"RANK=1 WORLD_SIZE=2 ironrail bench --rendezvous localhost:x", CLI_USAGE, "port 'x'"},
    {"IRONRAIL_PROVIDER=efa FI_PROVIDER=shm ironrail info", CLI_FAILED, "; efa needs a libfabric"},
    {"IRONRAIL_RAILS=0 ironrail info", CLI_FAILED, "IRONRAIL_RAILS"},
    {"IRONRAIL_RAILS=0 ironrail bench", CLI_FAILED, "IRONRAIL_RAILS"},
    {"ironrail bench --plugin /nonesuch.so", CLI_FAILED, "/nonesuch.so"},
    {"ironrail bench --device 100", CLI_FAILED, "no device 100"},
    {"ironrail bench allreduce -p 8 -e 1T", CLI_FAILED, "no memory"},
};

START_TEST(a_mistake_is_named_and_fails)
{
    const struct mistake *mistake = &mistakes[_i];
    struct run run = run_expecting(mistake->status, "%s", mistake->command);

    assert_contains(run.err, mistake->named);
}
END_TEST

#define WITH_SMALL_SHM                                                                             \
    "unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size=1m shm /dev/shm"

static const char *const ways_to_ask[] = {"IRONRAIL_PROVIDER", "FI_PROVIDER"};

/* As in a container that was given no --shm-size. */
START_TEST(a_small_dev_shm_is_named_as_what_hides_shm)
{
    if (await_exit(run_start(WITH_SMALL_SHM "'").pid))
        skip("cannot make a mount namespace");
    struct run run = run_expecting(
        CLI_FAILED, WITH_SMALL_SHM " && IRONRAIL_PROVIDER= %s=shm exec ironrail info'",
        ways_to_ask[_i]);
    assert_contains(run.err, "shm needs about 16 MiB free in /dev/shm");
}
END_TEST

START_TEST(info_prints_json)
{
    use_provider(_i);
    struct run run = run_expecting(CLI_OK, "ironrail info --json");
    json_t *document = run_json(&run);

    ck_assert_uint_eq(json_array_size(json_object_get(document, "devices")), 1);
    json_decref(document);
}
END_TEST

START_TEST(check_prints_json)
{
    struct run run = run_expecting(CLI_OK, "ironrail check --only transfers/zero_byte --json");
    json_t *document = run_json(&run);
    int passed, failed;

    unpack(document, "{si si}", "passed", &passed, "failed", &failed);
    ck_assert_int_gt(passed, 0);
    ck_assert_int_eq(failed, 0);
    json_decref(document);
}
END_TEST

START_TEST(check_fails_if_a_case_does)
{
    struct run run = run_expecting(CLI_FAILED, "ironrail check --plugin /nonesuch.so");

    assert_contains(run.out, "/nonesuch.so");
    assert_contains(run.out, "0 passed, 1 failed, 0 skipped\n");
}
END_TEST

static bool has_child(pid_t parent)
{
    glob_t processes;
    bool found = false;

    ck_assert_int_eq(glob("/proc/[0-9]*/status", GLOB_NOSORT, NULL, &processes), 0);
    for (size_t i = 0; i < processes.gl_pathc; i++)
        found |= read_status(processes.gl_pathv[i], "PPid:", 10) == (unsigned)parent;
    globfree(&processes);
    return found;
}

static const char *const long_runs[] = {"check", "bench allreduce -n 1000000000"};

/* A terminal would signal the children too. Here the command must see to them itself. */
START_TEST(an_interrupt_leaves_no_process)
{
    struct run run = run_start("ironrail %s", long_runs[_i]);

    ck_assert(EVENTUALLY(has_child(run.pid)));
    usleep(700000); /* well into the work, though any moment must do */
    kill(run.pid, SIGINT);
    run_finish(&run, 128 + SIGINT);
}
END_TEST

void add_command_tests(TCase *tests)
{
    tcase_add_loop_test(tests, help_is_printed_on_standard_output, 0, IR_COUNT(subcommands));
    tcase_add_loop_test(tests, version_gives_the_provider_and_the_rails, 0, IR_COUNT(versions));
    tcase_add_loop_test(tests, version_succeeds_and_says_why_the_plugin_does_not_start, 0,
                        IR_COUNT(obstacles));
    tcase_add_loop_test(tests, a_mistake_is_named_and_fails, 0, IR_COUNT(mistakes));
    tcase_add_loop_test(tests, a_small_dev_shm_is_named_as_what_hides_shm, 0,
                        IR_COUNT(ways_to_ask));
    add_on_each_provider(tests, info_prints_json);
    tcase_add_test(tests, check_prints_json);
    tcase_add_test(tests, check_fails_if_a_case_does);
    tcase_add_loop_test(tests, an_interrupt_leaves_no_process, 0, IR_COUNT(long_runs));
}
