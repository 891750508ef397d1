/* SPDX-License-Identifier: Apache-2.0 */
/* The metrics files, as node_exporter and `ironrail top` find them. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "conformance/cli/processes.h"
#include "conformance/guest/host.h"
#include "conformance/guest/run.h"
#include "plugin/abi/metrics.h"

#define BENCH "IRONRAIL_RAILS=2 ironrail bench -p 2 -e 2M --timeline "

static const char *directory;
static atomic_bool disk_hangs, writer_hangs;

/* The plugin finds this one first. */
__attribute__((visibility("default"))) int rename(const char *from, const char *to)
{
    while (disk_hangs) {
        writer_hangs = true;
        usleep(1000);
    }
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

static void use_directory(void)
{
    directory = make_scratch_directory();
    setenv("IRONRAIL_METRICS_DIR", directory, 1);
}

static size_t count_files(void)
{
    return count_paths("%s/*.prom", directory);
}

/* Of a process's rail or link. */
static json_t *row_in(const json_t *processes, size_t process, const char *rows, size_t row)
{
    return json_array_get(json_object_get(json_array_get(processes, process), rows), row);
}

/* As it is now, in the first process. */
static double figure(const char *rows, size_t row, const char *name)
{
    json_t *processes = cli_read_processes(directory, NULL);
    double value = cli_number(row_in(processes, 0, rows, row), name);

    json_decref(processes);
    return value;
}

static bool top_says(const char *part)
{
    for (int tries = 0; tries < 100; tries++, usleep(100000))
        if (count_files() && strstr(run_expecting(CLI_OK, "ironrail top --once").out, part))
            return true;
    return false;
}

static void need_promtool(void)
{
    if (!*run_expecting(0, "sh -c 'command -v promtool || true'").out)
        skip("promtool is not installed");
}

START_TEST(counts_are_exact_and_outlast_their_comms)
{
    enum {
        ROUNDS = 20,
        BYTES = ROUNDS * ((1 << 20) + 8)
    };
    struct host host, other;

    use_provider(_i);
    setenv("IRONRAIL_RAILS", "2", 1);
    host_start(&host, NET_ANY_VERSION);
    other = host;
    host_connect(&other);
    for (int i = 1; i < ROUNDS; i++)
        host_transfer(i % 2 ? &host : &other);
    host_disconnect(&other);
    host_post_receive(&host);

    ck_assert(top_says("to send"));
    ck_assert_double_eq(figure("links", 0, "sent_messages_total"), 2 * ROUNDS);
    ck_assert_double_eq(figure("links", 0, "received_messages_total"), 2 * ROUNDS);
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "sent_bytes_total" : "received_bytes_total";
        ck_assert_double_ge(figure("links", 0, name), BYTES);
        ck_assert_double_lt(figure("links", 0, name), 2 * BYTES);
        ck_assert_double_ge(figure("rails", 0, name) + figure("rails", 1, name), BYTES);
        ck_assert_double_ge(figure("rails", i, "sent_messages_total"), ROUNDS / 4.0);
        ck_assert_double_ge(figure("rails", i, "received_messages_total"), ROUNDS / 4.0);
    }
    host_stop(&host);
    ck_assert_uint_eq(count_paths("%s/*", directory), 0);
    ck_assert(EVENTUALLY(count_threads() == 1));
    ck_assert_ptr_null(dlopen(cli_sibling(CLI_OWN_PLUGIN), RTLD_NOW | RTLD_NOLOAD));
}
END_TEST

START_TEST(top_names_the_peer_that_posts_no_receive)
{
    struct host host;
    void *request;
    char line[100];

    setenv("RANK", "7", 1);
    host_start(&host, NET_ANY_VERSION);
    ck_assert(!net_isend(&host.net, host.sender.comm, host.sender.buffer, 1 << 20, 0,
                         host.sender.memory, &request));
    snprintf(line, sizeof(line), ":%d) to post a receive\n", getpid());
    ck_assert(top_says(line));
    ck_assert(top_says(" s for rank 7 ("));
    host_stop(&host);
}
END_TEST

/*
 * The stripes are the first traffic after the cut. Anything before them could bring a probe, which
 * would find the dead rail at no cost.
 */
START_TEST(a_lost_stripe_counts_against_its_own_rail)
{
    static const char *const costs[] = {"resends_total", "fences_total", "failovers_total"};
    struct host host;

    setenv("IRONRAIL_RAILS", "2", 1);
    setenv("IRONRAIL_FAULTS", "at 500ms rail 1 drop", 1);
    host_start(&host, NET_ANY_VERSION);
    host_send_late(&host, 600000);
    for (int i = 0; i < 3; i++)
        host_transfer(&host);
    ck_assert(top_says("DOWN"));
    for (size_t i = 0; i < IR_COUNT(costs); i++)
        ck_assert_msg(figure("rails", 1, costs[i]) > 0 && figure("links", 0, costs[i]) > 0, "%s",
                      costs[i]);
    ck_assert_double_gt(figure("rails", 1, "stall_seconds_total"), 0);
    ck_assert_double_eq(figure("rails", 0, "failovers_total"), 0);
    ck_assert_double_eq(figure("links", 0, "sent_messages_total"), 9);
    host_stop(&host);
}
END_TEST

/* A failover need not stall a link for as long as counts, but an outage does. */
START_TEST(an_outage_counts_as_a_stall_of_the_link)
{
    struct host host;

    setenv("IRONRAIL_FAULTS", "at 500ms drop for 2s", 1);
    host_start(&host, NET_ANY_VERSION);
    usleep(600000);
    host_transfer(&host);
    ck_assert(EVENTUALLY(figure("links", 0, "stall_seconds_total") > 0.1));
    host_stop(&host);
}
END_TEST

START_TEST(top_shows_a_drill)
{
    struct run job = run_start("IRONRAIL_FAULTS='at 200ms rail 0 down' " BENCH "6s");

    ck_assert(top_says("DOWN"));
    struct run top = run_expecting(CLI_OK, "ironrail top --once --json");
    json_t *document = run_json(&top), *processes = json_object_get(document, "processes");

    ck_assert_uint_eq(json_array_size(processes), 2);
    for (size_t i = 0; i < 2; i++) {
        json_t *cut = row_in(processes, i, "rails", 0), *sound = row_in(processes, i, "rails", 1);
        json_t *link = row_in(processes, i, "links", 0);
        double ago = cli_number(json_array_get(processes, i), "updated_timestamp_seconds") -
                     cli_number(cut, "last_failover_timestamp_seconds");

        ck_assert(cli_number(cut, "up") == 0 && cli_number(sound, "up") == 1);
        ck_assert(cli_number(cut, "failovers_total") == 1 && ago > 0 && ago < 60);
        ck_assert(cli_number(link, "lanes_down") == 1 && cli_number(link, "up") == 1);
        ck_assert_double_gt(cli_number(sound, "sent_bytes_per_second"), 0);
        ck_assert_str_eq(cli_text(link, "peer"),
                         cli_text(json_array_get(processes, !i), "process"));
    }
    json_decref(document);
    assert_contains(run_expecting(CLI_OK, "ironrail top").out, " s ago\n");
    run_finish(&job, CLI_OK);
    ck_assert_uint_eq(count_files(), 0);
}
END_TEST

START_TEST(top_tells_of_a_stopped_rank_at_both_ends)
{
    struct run job = run_start(BENCH "4s");

    ck_assert(top_says(" up "));
    json_t *processes = cli_read_processes(directory, NULL);
    const char *name = cli_text(row_in(processes, 0, "links", 0), "peer");
    ck_assert_ptr_nonnull(strrchr(name, ':'));
    pid_t victim = (pid_t)strtol(strrchr(name, ':') + 1, NULL, 10);

    ck_assert(victim > 1 && !kill(victim, SIGSTOP));
    bool told = top_says("it is stopped or killed") && top_says("answers on no rail") &&
                top_says("has waited");
    kill(victim, SIGCONT);
    ck_assert(told);
    json_decref(processes);
    run_finish(&job, CLI_OK);
}
END_TEST

static void leave_file(const char *name, time_t age)
{
    const struct timespec times[2] = {{time(NULL) - age, 0}, {time(NULL) - age, 0}};
    int file = open(name, O_WRONLY | O_CREAT, 0644);

    ck_assert(!futimens(file, times) && !close(file));
}

START_TEST(only_old_files_of_the_plugin_are_swept)
{
    struct host host;

    ck_assert(!chdir(directory));
    setenv("IRONRAIL_METRICS_DIR", " ./ ", 1);
    leave_file("ironrail-1-0123abcd.prom", 700);
    leave_file("ironrail-1-0123abcd.prom.new", 700);
    leave_file("ironrail-2-0123abcd.prom", 500);
    leave_file("ironrail-2-by-hand.prom", 700);
    host_start(&host, NET_ANY_VERSION);
    ck_assert(!chdir("/"));
    setenv("IRONRAIL_METRICS_DIR", directory, 1);
    ck_assert(top_says(" up "));
    host_stop(&host);
    ck_assert_uint_eq(count_paths("%s/*", directory), 2);
    ck_assert_uint_eq(count_paths("%s/ironrail-2-*", directory), 2);
}
END_TEST

START_TEST(exit_removes_a_process_s_own_file_and_no_other)
{
    struct host host;

    host_start(&host, NET_ANY_VERSION);
    pid_t child = cli_fork();
    if (child == 0) {
        host_init(&host);
        exit(!EVENTUALLY(count_files() == 2));
    }
    ck_assert_int_eq(await_exit(child), 0);
    ck_assert_uint_eq(count_files(), 1);
    ck_assert_uint_eq(count_paths("%s/ironrail-%d-*.prom", directory, getpid()), 1);
    host_stop(&host);
}
END_TEST

START_TEST(a_disk_that_hangs_holds_up_neither_traffic_nor_unloading)
{
    struct host host;

    disk_hangs = true;
    host_start(&host, NET_ANY_VERSION);
    ck_assert(EVENTUALLY(writer_hangs));
    ck_assert_uint_eq(count_files(), 0);
    host_transfer(&host);
    host_stop(&host);
    disk_hangs = false;
    ck_assert(EVENTUALLY(count_threads() == 1));
    ck_assert_uint_eq(count_paths("%s/*", directory), 0);
}
END_TEST

/* With no finalize, which v10 does not have and a later host may leave out. */
START_TEST(a_writer_that_the_disk_holds_outlives_dlclose)
{
    struct host host;

    disk_hangs = true;
    host_start(&host, _i);
    ck_assert(EVENTUALLY(writer_hangs));
    host_disconnect(&host);
    host_unload(&host);
    disk_hangs = false;
    ck_assert(EVENTUALLY(count_files() == 1));
    host_start(&host, _i);
    host_stop(&host);
}
END_TEST

START_TEST(a_directory_that_cannot_be_written_draws_a_warning_and_is_tried_again)
{
    struct host host;

    ck_assert(!chdir(directory));
    setenv("IRONRAIL_METRICS_DIR", "later/metrics", 1);
    host_start(&host, NET_ANY_VERSION);
    ck_assert(EVENTUALLY(strstr(host_warnings(), "later/metrics: No such file")));
    ck_assert(!mkdir("later", 0755));
    ck_assert(EVENTUALLY(count_paths("later/metrics/*.prom")));
    host_stop(&host);
}
END_TEST

static const char *const names[][2] = {
    {"a\"b\\c} 1,d=\"", "a\"b\\c} 1,d=\""},
    {"a\nb\033[2J\302\233", "a\\x0ab\\x1b[2J\\xc2\\x9b"},
    {"Zürich-東京-🚆", "Zürich-東京-🚆"},
    {"\377\300\257\355\240\200\364\220\200\200\346\235",
     "\\xff\\xc0\\xaf\\xed\\xa0\\x80\\xf4\\x90\\x80\\x80\\xe6\\x9d"},
};

START_TEST(names_stay_text)
{
    struct ir_reading readings[2] = {{.nic = names[_i][0]}, {.waits = {IR_SECOND}}};
    struct ir_metrics_source source = {.identity.pid = 1};
    char peer[100];

    snprintf(source.identity.host, sizeof(source.identity.host), "%s", names[_i][0]);
    readings[1].peer = source.identity;
    ck_assert(!chdir(directory));
    FILE *file = fopen("ironrail-1-00000000.prom", "w");
    ir_metrics_print(file, &source, &(struct ir_snapshot){readings, 2}, 0, IR_SECOND);
    fclose(file);

    json_t *processes = cli_read_processes(directory, NULL);
    snprintf(peer, sizeof(peer), "%s:1", names[_i][1]);
    ck_assert_str_eq(cli_text(row_in(processes, 0, "rails", 0), "nic"), names[_i][1]);
    ck_assert_str_eq(cli_text(row_in(processes, 0, "links", 0), "peer"), peer);
    json_decref(processes);
    need_promtool();
    run_expecting(0, "sh -c 'cat *.prom | promtool check metrics'");
}
END_TEST

START_TEST(promtool_accepts_a_live_file)
{
    struct host host;

    need_promtool();
    host_start(&host, NET_ANY_VERSION);
    host_post_receive(&host);
    ck_assert(top_says("to send"));
    run_expecting(0, "sh -c 'cat %s/*.prom | promtool check metrics'", directory);
    host_stop(&host);
}
END_TEST

static void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, use_directory, NULL);
    add_on_each_provider(tests, counts_are_exact_and_outlast_their_comms);
    tcase_add_test(tests, top_names_the_peer_that_posts_no_receive);
    tcase_add_test(tests, a_lost_stripe_counts_against_its_own_rail);
    tcase_add_test(tests, an_outage_counts_as_a_stall_of_the_link);
    tcase_add_test(tests, top_shows_a_drill);
    tcase_add_test(tests, top_tells_of_a_stopped_rank_at_both_ends);
    tcase_add_test(tests, only_old_files_of_the_plugin_are_swept);
    tcase_add_test(tests, exit_removes_a_process_s_own_file_and_no_other);
    tcase_add_test(tests, a_disk_that_hangs_holds_up_neither_traffic_nor_unloading);
    tcase_add_loop_test(tests, a_writer_that_the_disk_holds_outlives_dlclose, 10, NET_NEWEST + 1);
    tcase_add_test(tests, a_directory_that_cannot_be_written_draws_a_warning_and_is_tried_again);
    tcase_add_loop_test(tests, names_stay_text, 0, IR_COUNT(names));
    tcase_add_test(tests, promtool_accepts_a_live_file);
}

int main(void)
{
    isolate_environment();
    return run_test_groups("monitor", &(struct test_group){"monitor", add_tests}, 1, 60);
}
