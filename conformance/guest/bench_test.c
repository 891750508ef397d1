/* SPDX-License-Identifier: Apache-2.0 */
/* What `ironrail bench` reports, and that it notices a bad plugin. No speed is asserted. */
#include "conformance/guest/run.h"

#define BENCH "ironrail bench -n 1 --turns 1 "
#define SABOTAGED_BENCH                                                                            \
    "VICTIM=\"$BUILD\"" CLI_OWN_PLUGIN " " BENCH "--plugin \"$BUILD\"libironrail-saboteur.so "

static const struct table {
    const char *name;
    const char *sides[2];
} tables[] = {
    {"latency", {"plugin", "baseline"}},
    {"bandwidth", {"plugin", "baseline"}},
    {"allreduce", {"out_of_place", "in_place"}},
};

static json_t *row_of(json_t *document, const char *table, size_t index)
{
    return json_array_get(json_object_get(document, table), index);
}

static int wrong_in(json_t *row, const char *side)
{
    double time;
    int wrong;

    unpack(row, "{s{sf si}}", side, "time_us", &time, "wrong", &wrong);
    ck_assert_double_gt(time, 0);
    return wrong;
}

static void expect_sound_rows(json_t *document, const struct table *table, const int *sizes,
                              size_t count)
{
    ck_assert_uint_eq(json_array_size(json_object_get(document, table->name)), count);
    for (size_t i = 0; i < count; i++) {
        json_t *row = row_of(document, table->name, i);

        ck_assert_int_eq(json_integer_value(json_object_get(row, "size")), sizes[i]);
        ck_assert_int_eq(wrong_in(row, table->sides[0]), 0);
        ck_assert_int_eq(wrong_in(row, table->sides[1]), 0);
    }
}

START_TEST(it_measures_all_three_beside_the_bare_provider)
{
    static const int sizes[] = {8, 1 << 20};
    const char *provider, *nic;
    double median, extra, min, max;

    use_provider(_i);
    struct run run = run_expecting(CLI_OK, BENCH "-b 8 -e 1MiB -f 131072 --json");
    json_t *document = run_json(&run);

    ck_assert_str_eq(run.err, "");
    for (size_t i = 0; i < IR_COUNT(tables); i++)
        expect_sound_rows(document, &tables[i], sizes, IR_COUNT(sizes));
    unpack(document, "{s{ss ss}}", "baseline", "provider", &provider, "nic", &nic);
    ck_assert_str_eq(nic, _i == SHM ? "shm" : "lo");
    ck_assert_ptr_null(strstr(provider, "rxm"));
    unpack(row_of(document, "latency", 0), "{s{sf sf sf}}", "ratio", "median", &median, "min", &min,
           "max", &max);
    ck_assert(0 < min && min <= median && median <= max);
    unpack(row_of(document, "latency", 0), "{s{sf sf sf}}", "extra_us", "median", &extra, "min",
           &min, "max", &max);
    ck_assert(min <= extra && extra <= max);
    ck_assert((extra > 0) == (median > 1));
    ck_assert(!json_object_get(document, "footprint") && !json_object_get(document, "threads"));
    json_decref(document);
}
END_TEST

START_TEST(the_baseline_follows_fi_provider)
{
    struct run run =
        run_expecting(CLI_OK, "IRONRAIL_PROVIDER= FI_PROVIDER=tcp " BENCH "latency -e 8");

    assert_contains(run.out, "# Bare provider: tcp");
    assert_contains(run.out,
                    "size       count    type  redop  root       time   algbw   busbw #wrong");
    assert_contains(run.out, "# Out of bounds values : 0 OK");
}
END_TEST

START_TEST(it_goes_on_without_a_baseline)
{
    struct run run = run_expecting(CLI_OK, "SABOTAGE=rename " SABOTAGED_BENCH "latency -e 8");

    assert_contains(run.out, "has no NIC named 'nonesuch'");
    assert_contains(run.out, "# Out of bounds values : 0 OK");
}
END_TEST

static const struct {
    const char *typed;
    int bytes;
} spellings[] = {
    {"4k", 4096}, {"' 4 KB '", 4096}, {"1.5KiB", 1536}, {"0.001g", 1073744}, {"5B", 8}};

/* An all-reduce rounds its size up to whole elements. */
START_TEST(sizes_are_read_as_people_type_them)
{
    const char *typed = spellings[_i].typed;
    struct run run = run_expecting(CLI_OK, BENCH "allreduce -p 2 -b %s -e %s --json", typed, typed);
    json_t *document = run_json(&run);

    expect_sound_rows(document, &tables[2], &spellings[_i].bytes, 1);
    json_decref(document);
}
END_TEST

/* Two rounds of the ring, the second with a ragged end. */
START_TEST(both_rails_carry_an_uneven_allreduce)
{
    enum {
        RANKS = 3,
        BYTES = 7000004,
        RUNS = 2 * 3
    }; /* each side: a check, one timed, a check */
    json_int_t sent[2], received[2];

    use_provider(_i);
    struct run run = run_expecting(CLI_OK, "IRONRAIL_RAILS=2 " BENCH "allreduce -p %d -b %d --json",
                                   RANKS, BYTES);
    json_t *document = run_json(&run);

    expect_sound_rows(document, &tables[2], &(int){BYTES}, 1);
    unpack(document, "{s[{sI sI} {sI sI} !]}", "rails", "sent", &sent[0], "received", &received[0],
           "sent", &sent[1], "received", &received[1]);
    for (int rail = 0; rail < 2; rail++) {
        ck_assert_int_gt(sent[rail], 0);
        ck_assert_int_gt(received[rail], 0);
    }
    json_int_t payload = 2LL * (RANKS - 1) * BYTES * RUNS;
    ck_assert_int_ge(sent[0] + sent[1], payload);
    ck_assert_int_ge(received[0] + received[1], payload);
    json_decref(document);
}
END_TEST

/* The saboteur spares the first of the two sizes. */
START_TEST(one_flipped_bit_is_caught)
{
    const struct table *table = &tables[_i];
    struct run run = run_expecting(
        CLI_FAILED, "SABOTAGE=flip " SABOTAGED_BENCH "%s -p 2 -e 64K -f 8192 --json", table->name);
    json_t *document = run_json(&run);

    assert_contains(run.err, "arrived wrong");
    ck_assert(json_is_false(json_object_get(document, "ok")));
    ck_assert_int_eq(wrong_in(row_of(document, table->name, 0), table->sides[0]), 0);
    ck_assert_int_gt(wrong_in(row_of(document, table->name, 1), table->sides[0]), 0);
    json_decref(document);
}
END_TEST

static const struct {
    const char *fault;
    const char *message;
} sabotages[] = {
    {"shorten", "4096 bytes was reported as 4095"},
    {"fail", "isend failed with NCCL error 2"},
    {"stall", "no progress for 2 s"},
    {"die", "rank 0 died: Killed"},
    {"quit", "a rank exited before the end"},
};

/* Only rank 0 sends. Its peer is left polling, and the third rank asleep. */
START_TEST(a_broken_rank_ends_the_run)
{
    struct run run = run_expecting(
        CLI_FAILED, "SABOTAGE=%s " SABOTAGED_BENCH "bandwidth -p 3 -b 4K -e 4K --timeout 2",
        sabotages[_i].fault);

    assert_contains(run.err, sabotages[_i].message);
}
END_TEST

void add_bench_tests(TCase *tests)
{
    add_on_each_provider(tests, it_measures_all_three_beside_the_bare_provider);
    tcase_add_test(tests, the_baseline_follows_fi_provider);
    tcase_add_test(tests, it_goes_on_without_a_baseline);
    tcase_add_loop_test(tests, sizes_are_read_as_people_type_them, 0, IR_COUNT(spellings));
    add_on_each_provider(tests, both_rails_carry_an_uneven_allreduce);
    tcase_add_loop_test(tests, one_flipped_bit_is_caught, 0, IR_COUNT(tables));
    tcase_add_loop_test(tests, a_broken_rank_ends_the_run, 0, IR_COUNT(sabotages));
}
