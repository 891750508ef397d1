/* SPDX-License-Identifier: Apache-2.0 */
/* The footprint and threads benchmarks, and the plugin's limits of memory. No time is asserted. */
#include <sys/prctl.h>

#include "conformance/guest/run.h"

#define FOOTPRINT "ironrail bench footprint --idle 100ms "
#define SMALL_FOOTPRINT FOOTPRINT "--pairs 3 -e 4K "
#define THREADS "ironrail bench threads --turns 1 "
#define WRAPPED "VICTIM=\"$BUILD\"" CLI_OWN_PLUGIN " "
#define SABOTEUR "--plugin \"$BUILD\"libironrail-saboteur.so "

static const struct {
    const char *key;
    int usual;
} items[] = {{"pairs", 3}, {"registrations", 30}, {"message_bytes", 4096}};

static void expect_costs(json_t *rows, int usual)
{
    ck_assert_uint_eq(json_array_size(rows), 2);
    for (size_t i = 0; i < 2; i++) {
        double time, teardown, memory;
        int amount;

        unpack(json_array_get(rows, i), "{si sf sf sf !}", "amount", &amount, "time_ns", &time,
               "teardown_ns", &teardown, "memory_bytes", &memory);
        ck_assert_int_eq(amount, i ? 10 * usual : usual);
        ck_assert(time > 0 && teardown >= 0);
    }
}

/* The third rank has nothing to do. */
START_TEST(footprint_reports_every_cost)
{
    json_int_t resident, before;
    int idle_pairs, wrong;
    double percent;

    use_provider(_i);
    struct run run = run_expecting(CLI_OK, SMALL_FOOTPRINT "-p 3 --json");
    json_t *document = run_json(&run), *footprint = json_object_get(document, "footprint");

    ck_assert_str_eq(run.err, "");
    ck_assert_ptr_null(json_object_get(document, "baseline"));
    unpack(footprint, "{sI sI s{si sf} si}", "resident_bytes", &resident, "before_plugin_bytes",
           &before, "idle", "pairs", &idle_pairs, "core_percent", &percent, "wrong", &wrong);
    ck_assert_int_gt(before, 0);
    ck_assert_int_gt(resident, before + (1 << 20));
    ck_assert_int_eq(idle_pairs, 4);
    ck_assert_double_gt(percent, 0);
    ck_assert_int_eq(wrong, 0);
    for (size_t i = 0; i < IR_COUNT(items); i++)
        expect_costs(json_object_get(footprint, items[i].key), items[i].usual);
    json_decref(document);
}
END_TEST

START_TEST(threads_reports_three_arrangements)
{
    static const char *const arrangements[] = {"one_thread", "shared_device", "own_devices"};
    int device, is_virtual, wrong;
    json_int_t sent[2];

    use_provider(_i);
    struct run run = run_expecting(CLI_OK, THREADS "--json");
    json_t *document = run_json(&run), *threads = json_object_get(document, "threads");

    ck_assert_str_eq(run.err, "");
    unpack(threads, "{s{si sb}}", "second_device", "device", &device, "virtual", &is_virtual);
    ck_assert(device == 1 && is_virtual);
    for (size_t i = 0; i < IR_COUNT(arrangements); i++) {
        double rate, median, min, max;

        unpack(threads, "{s{sf s{sf sf sf} si}}", arrangements[i], "messages_per_s", &rate, "ratio",
               "median", &median, "min", &min, "max", &max, "wrong", &wrong);
        ck_assert(rate > 0 && 0 < min && min <= median && median <= max);
        ck_assert_int_eq(wrong, 0);
    }
    unpack(document, "{s[{sI} {sI} !]}", "rails", "sent", &sent[0], "sent", &sent[1]);
    ck_assert(sent[0] > sent[1] && sent[1] > 0);
    json_decref(document);
}
END_TEST

START_TEST(both_print_tables_for_a_plugin_with_one_device)
{
    struct run run =
        run_expecting(CLI_OK, WRAPPED SMALL_FOOTPRINT
                      "threads --turns 1 --plugin \"$BUILD\"libironrail-old-plugin.so");

    assert_contains(run.out, "# Resident with the first pair of comms: ");
    assert_contains(run.out, "registrations         300 ");
    assert_contains(run.out, "# No second device: the plugin has only one");
    assert_contains(run.out, "two, on one device");
    ck_assert_ptr_null(strstr(run.out, "their own devices"));
}
END_TEST

static const struct {
    const char *command;
    int status;
    const char *message;
} failures[] = {
    {"SABOTAGE=flip " WRAPPED SMALL_FOOTPRINT SABOTEUR, CLI_FAILED, "arrived wrong"},
    {"SABOTAGE=flip " WRAPPED THREADS SABOTEUR "-b 4K", CLI_FAILED, "arrived wrong"},
    {"SABOTAGE=fail " WRAPPED THREADS SABOTEUR "-b 4K", CLI_FAILED, "isend failed"},
    {"prlimit --nofile=256 " FOOTPRINT, CLI_FAILED, "`ulimit -Hn` allows 256"},
    {FOOTPRINT "--pairs 0", CLI_USAGE, "--pairs '0'"},
    {FOOTPRINT "--idle soon", CLI_USAGE, "--idle 'soon'"},
    {FOOTPRINT "-e 200M", CLI_USAGE, "ten times"},
    {THREADS "-b 2G", CLI_USAGE, "up to 1G"},
    {THREADS "--pairs 5", CLI_USAGE, "only with footprint"},
    {THREADS "--timeline 1s", CLI_USAGE, "only with allreduce"},
};

START_TEST(a_failure_names_its_cause)
{
    struct run run = run_expecting(failures[_i].status, "%s", failures[_i].command);

    assert_contains(run.err, failures[_i].message);
}
END_TEST

START_TEST(tcp_stays_within_its_limits_of_memory)
{
    json_int_t resident;
    double each_pair;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip("a sanitizer's own memory would be counted");
#endif
    /* Where huge pages are the default, the figures would move in steps of 2 MiB. */
    ck_assert_int_eq(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
    use_provider(TCP);
    struct run run = run_expecting(CLI_OK, "IRONRAIL_RAILS=1 " FOOTPRINT "--pairs 20 -e 8 --json");
    json_t *document = run_json(&run);

    unpack(document, "{s{sI s[{} {sf}]}}", "footprint", "resident_bytes", &resident, "pairs",
           "memory_bytes", &each_pair);
    ck_assert_int_le(resident, 32 << 20);
    ck_assert_double_gt(each_pair, 0);
    ck_assert_double_le(each_pair, 10 << 10);
    json_decref(document);
}
END_TEST

void add_cost_tests(TCase *tests)
{
    add_on_each_provider(tests, footprint_reports_every_cost);
    add_on_each_provider(tests, threads_reports_three_arrangements);
    tcase_add_test(tests, both_print_tables_for_a_plugin_with_one_device);
    tcase_add_loop_test(tests, a_failure_names_its_cause, 0, IR_COUNT(failures));
    tcase_add_test(tests, tcp_stays_within_its_limits_of_memory);
}
