/* SPDX-License-Identifier: Apache-2.0 */
/* `ironrail sim`, as a user runs it. Each test works in a directory of its own. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "conformance/guest/run.h"

#define SETTINGS "\"format\": 1, \"settings\": {\"peer_timeout\": \"never\""
#define PAIR "\"ranks\": [{}, {}], \"streams\": [{\"to\": 1}]"

/* At 1 Mbit/s no plugin can carry the third stream's messages before the deadline. */
static const char hopeless[] =
    "{" SETTINGS ", \"mbps\": 1}, \"ranks\": [{}, {\"rails\": 2}, {\"version\": 8}, {}],"
    " \"streams\": [{\"to\": 1, \"beats\": 9}, {\"from\": 1, \"to\": 2, \"group\": 4},"
    "  {\"from\": 2, \"to\": 3, \"beats\": 3, \"least\": 4000000, \"most\": 4000000}],"
    " \"faults\": [\"at 1ms rank 1 rail 0 drop for 50ms\", \"rank 0 pause for 3ms\"]}";

static char directory[] = P_tmpdir "/ironrail-sim-XXXXXX";

static void enter_directory(void)
{
    ck_assert(mkdtemp(directory) && !chdir(directory));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_directory(void)
{
    ck_assert_int_eq(nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    ck_assert(file && fputs(text, file) != EOF && !fclose(file));
}

static json_t *results_of(int status, const char *options)
{
    struct run run = run_expecting(status, "ironrail sim --json %s", options);

    return run_json(&run);
}

static const char *digest_of(const char *options)
{
    const char *digest;

    unpack(results_of(CLI_OK, options), "{ss}", "digest", &digest);
    return digest;
}

static const struct mistake {
    const char *options, *named;
    const char *file; /* the text of the file `f` */
} mistakes[] = {
    {"", "expected one of", NULL},
    {"--nonesuch", "nonesuch", NULL},
    {"--seed 1 stray", "stray", NULL},
    {"--seed -1", "--seed '-1'", NULL},
    {"--seeds 5", "such as 1..100", NULL},
    {"--seeds 5..4", "from 5", NULL},
    {"--seed 1 --sweep rail", "expected one of", NULL},
    {"--sweep nonesuch", "nonesuch", NULL},
    {"--seed 1 --quick", "--sweep", NULL},
    {"--seed 1 --profile verbs", "verbs", NULL},
    {"--seed 1 --ranks 1", "--ranks '1'", NULL},
    {"--seed 1 --rails 9", "--rails '9'", NULL},
    {"--seed 1 --jobs 0", "--jobs '0'", NULL},
    {"--seeds 1..2 --trace t", "single", NULL},
    {"--seed 1 --trace no/where", "no/where", NULL},
    {"--seed 1 --save no/where", "no/where", NULL},
    {"--seed 1 --out nowhere", "nowhere", NULL},
    {"--faults nowhere", "nowhere", NULL},
    {"--faults f", "line 2", "rail 0 down\nrail 0 sideways"},
    {"--faults f --rails 2", "rail below 2", "rail 2 down"},
    {"--case nowhere", "nowhere", NULL},
    {"--case .", "no *.json", NULL},
    {"--case f", "line 1", "at 1s rail 0 down"},
    {"--case f", "\"format\": 1", "{\"format\": 2}"},
    {"--case f", "`mbs`", "{" SETTINGS ", \"mbs\": 1}, " PAIR "}"},
    {"--case f", "`poll`", "{" SETTINGS ", \"poll\": 5}, " PAIR "}"},
    {"--case f", "fault 0", "{" SETTINGS "}, " PAIR ", \"faults\": [\"sideways\"]}"},
    {"--case f", "fualts", "{" SETTINGS "}, " PAIR ", \"fualts\": []}"},
    {"--case f", "stream 0", "{" SETTINGS "}, \"ranks\": [{}], \"streams\": [{\"to\": 1}]}"},
};

START_TEST(a_mistake_is_named_and_runs_nothing)
{
    if (mistakes[_i].file)
        write_file("f", mistakes[_i].file);

    struct run run = run_expecting(CLI_USAGE, "ironrail sim %s", mistakes[_i].options);
    assert_contains(run.err, mistakes[_i].named);
    ck_assert_str_eq(run.out, "");
}
END_TEST

START_TEST(a_seed_decides_the_digest)
{
    ck_assert_str_eq(digest_of("--seed 7"), digest_of("--seed 7 --verbose --trace t"));
    ck_assert_str_ne(digest_of("--seed 7"), digest_of("--seed 8"));
    ck_assert_str_eq(digest_of("--seeds 1..30 --jobs 1"), digest_of("--seeds 1..30 --jobs 3"));
    assert_contains(run_expecting(CLI_OK, "ironrail sim --seeds 1..5").out,
                    "\n5 passed, 0 failed, 0 skipped\n");
}
END_TEST

START_TEST(a_saved_seed_replays_as_a_case)
{
    char options[64];

    snprintf(options, sizeof(options), "--seed %d --save case.json", _i);
    const char *drawn = digest_of(options);
    ck_assert_str_eq(drawn, digest_of("--case case.json"));
}
END_TEST

static size_t count_events(const json_t *events, const char *category, const char *phase)
{
    size_t index, count = 0;
    json_t *event;

    json_array_foreach(events, index, event) {
        const char *its_phase, *its_category = "", *name;
        int rank;
        unpack(event, "{ss ss si s?s}", "ph", &its_phase, "name", &name, "pid", &rank, "cat",
               &its_category);
        ck_assert(*its_phase == 'M' || json_is_number(json_object_get(event, "ts")));
        count += !strcmp(its_category, category) && !strcmp(its_phase, phase);
    }
    return count;
}

START_TEST(a_script_of_ones_own_shows_in_the_log_and_the_trace)
{
    write_file("f", "at 1s rail 0 down for 1s\n");

    struct run run = run_expecting(CLI_OK, "ironrail sim --faults f --ranks 2 --verbose --trace t");
    assert_contains(run.err, "warning: rail down");

    json_t *events = json_object_get(json_load_file("t", 0, NULL), "traceEvents");
    ck_assert_uint_eq(count_events(events, "fault", "e"), 2);
    ck_assert_uint_gt(count_events(events, "request", "b"), 0);
    ck_assert_uint_eq(count_events(events, "request", "b"), count_events(events, "request", "e"));
    ck_assert_uint_gt(count_events(events, "warning", "i"), 0);
    ck_assert_uint_gt(count_events(events, "wire", "i"), 0);
}
END_TEST

START_TEST(a_failure_shrinks_and_its_commands_replay_it)
{
    const char *oracle, *replay, *path;
    json_t *ranks, *streams, *faults;

    write_file("it's a \"$case\".json", hopeless);
    unpack(results_of(CLI_FAILED, "--case ./it* --out . --trace t"), "{s[{ss ss ss}!]}", "failures",
           "oracle", &oracle, "replay", &replay, "case", &path);
    ck_assert_uint_eq(
        count_events(json_object_get(json_load_file("t", 0, NULL), "traceEvents"), "broken", "i"),
        1);
    assert_contains(run_expecting(CLI_FAILED, "%s", replay).out, oracle);

    unpack(json_load_file(path, 0, NULL), "{so so so}", "ranks", &ranks, "streams", &streams,
           "faults", &faults);
    ck_assert(json_array_size(ranks) == 2 && json_array_size(streams) == 1);
    ck_assert_uint_eq(json_array_size(faults), 0);
    write_file("sound.json", "\xef\xbb\xbf{" SETTINGS "},\r\n" PAIR "}\r\n");
    assert_contains(run_expecting(CLI_FAILED, "ironrail sim --case .").out,
                    "\n1 passed, 2 failed, 0 skipped\n");
}
END_TEST

/* The limit on processor time kills a worker in the middle of some seed. */
START_TEST(a_worker_that_is_killed_fails_its_seed_and_ends_the_campaign)
{
    struct run run = run_expecting(
        CLI_FAILED, "prlimit --cpu=1 ironrail sim --seeds 1..1000000 --jobs 1 --rails 2 --ranks 2 "
                    "--profile shm --no-shrink");

    assert_contains(run.out, "crash (the process)");
    assert_contains(run.out, "replay: ironrail sim --seed ");
    assert_contains(run.out, " --profile shm --ranks 2 --rails 2\n");
    ck_assert_ptr_null(strstr(run.out, " 0 skipped"));
}
END_TEST

static bool libfabric_takes_gpu_memory(void)
{
    return !strstr(run_expecting(CLI_OK, "ironrail --version").out, "(libfabric 1.17)");
}

/* A case file holds neither the machine nor the provider's variables. */
START_TEST(a_campaign_on_a_machine_names_it_in_its_replay_or_is_refused)
{
    if (!libfabric_takes_gpu_memory()) {
        assert_contains(run_expecting(CLI_USAGE, "ironrail sim --machine p4d --seed 1").err,
                        "need libfabric 1.18");
        return;
    }
    if (access(cli_sibling("cuda/libcuda.so.1"), F_OK))
        skip("this build has no CUDA");
    struct run run = run_expecting(CLI_FAILED, "SIM_EFA_LACKS=efa,efa-direct ironrail sim "
                                               "--machine p4d --seed 1 --no-shrink");
    assert_contains(run.out, "replay: SIM_EFA_LACKS='efa,efa-direct' ironrail sim --machine p4d ");

    const char *replay = strstr(run.out, "replay: ") + strlen("replay: ");
    struct run again =
        run_expecting(CLI_FAILED, "%.*s --no-shrink", (int)strcspn(replay, "\n"), replay);
    assert_contains(again.out, "FAIL seed-1: ");
}
END_TEST

void add_sim_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, enter_directory, remove_directory);
    tcase_add_loop_test(tests, a_mistake_is_named_and_runs_nothing, 0, IR_COUNT(mistakes));
    tcase_add_test(tests, a_seed_decides_the_digest);
    tcase_add_loop_test(tests, a_saved_seed_replays_as_a_case, 1, 21);
    tcase_add_test(tests, a_script_of_ones_own_shows_in_the_log_and_the_trace);
    tcase_add_test(tests, a_failure_shrinks_and_its_commands_replay_it);
    tcase_add_test(tests, a_worker_that_is_killed_fails_its_seed_and_ends_the_campaign);
    tcase_add_test(tests, a_campaign_on_a_machine_names_it_in_its_replay_or_is_refused);
}
