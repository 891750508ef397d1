/* SPDX-License-Identifier: Apache-2.0 */
/* Drills through the shipped library and the command, and the timeline that shows them. */
#include <stdio.h>

#include "conformance/guest/run.h"

#define TIMELINE "IRONRAIL_RAILS=2 ironrail bench -p 3 -e 2M --timeline 600ms "

static double gigabytes_on(json_t *timeline, size_t rail)
{
    double step = json_real_value(json_object_get(timeline, "step_s")), sum = 0;
    json_t *rate;
    size_t i;

    json_array_foreach(json_array_get(json_object_get(timeline, "rails"), rail), i, rate)
        sum += json_real_value(rate) * step;
    return sum;
}

static json_int_t received_on(json_t *document, size_t rail)
{
    json_t *row = json_array_get(json_object_get(document, "rails"), rail);

    return json_integer_value(json_object_get(row, "received"));
}

/* Only if each spawned process knows its rank does one of them, and no other, have the fault. */
START_TEST(allreduce_is_right_through_a_drill_of_one_rank)
{
    int allreduces, wrong_bytes;

    use_provider(_i);
    struct run run = run_expecting(
        CLI_OK, "IRONRAIL_FAULTS='at 100ms rank 2 rail 0 down for 200ms' " TIMELINE "--json");
    json_t *document = run_json(&run), *timeline = json_object_get(document, "timeline");

    assert_contains(run.err, "rank 0: NET/ironrail: IRONRAIL_FAULTS: this is a drill, timed from "
                             "the first connection: no fault for this rank");
    assert_contains(run.err, "rank 2: NET/ironrail: IRONRAIL_FAULTS: this is a drill, timed from "
                             "the first connection: at 100ms rank 2 rail 0 down for 200ms");
    unpack(timeline, "{si si}", "allreduces", &allreduces, "wrong_bytes", &wrong_bytes);
    ck_assert(allreduces > 0 && wrong_bytes == 0);
    for (size_t rail = 0; rail < 2; rail++) {
        ck_assert_double_gt(gigabytes_on(timeline, rail), 0);
        ck_assert_double_le(gigabytes_on(timeline, rail) * 0.999e9, received_on(document, rail));
    }
    json_decref(document);
}
END_TEST

START_TEST(timeline_needs_no_fault_and_is_drawn_in_the_users_character_set)
{
    struct run run = run_expecting(CLI_OK, "LC_ALL=%s " TIMELINE, _i ? "C.UTF-8" : "C");
    bool ascii = true;

    for (const char *c = run.out; *c; c++)
        ascii &= *c == '\n' || (*c >= ' ' && *c <= '~');
    ck_assert_int_eq(ascii, !_i);
    assert_contains(run.out, "# rail 1\n");
    assert_contains(run.out, "each checked in full: 0 wrong bytes");
}
END_TEST

START_TEST(timeline_counts_wrong_bytes)
{
    struct run run =
        run_expecting(CLI_FAILED, "SABOTAGE=flip VICTIM=\"$BUILD\"" CLI_OWN_PLUGIN " " TIMELINE
                                  "--plugin \"$BUILD\"libironrail-saboteur.so --json");
    json_t *document = run_json(&run);
    int wrong_bytes;

    unpack(document, "{s{si}}", "timeline", "wrong_bytes", &wrong_bytes);
    ck_assert_int_gt(wrong_bytes, 0);
    json_decref(document);
}
END_TEST

static const char *const rank_variables[] = {"RANK=1 OMPI_COMM_WORLD_RANK=0 SLURM_PROCID=0",
                                             "OMPI_COMM_WORLD_RANK=1 SLURM_PROCID=0", "PMI_RANK=1",
                                             "RANK= SLURM_PROCID=1"};

START_TEST(info_shows_this_ranks_part_of_a_script_in_a_file)
{
    int file = open_scratch();
    const char *fault;

    dprintf(file, "rank 0 rail 0 down\r\nRank 1 rail 0 loses 0.50 %%\r\n");
    struct run run = run_expecting(CLI_OK, "%s IRONRAIL_FAULTS=/proc/%d/fd/%d ironrail info --json",
                                   rank_variables[_i], getpid(), file);
    json_t *document = run_json(&run);

    unpack(document, "{s[s!]}", "drill", &fault);
    ck_assert_str_eq(fault, "at 0s rank 1 rail 0 loss 0.5%");
    json_decref(document);
}
END_TEST

static const struct {
    const char *command;
    int status;
    const char *named;
} mistakes[] = {
    {"IRONRAIL_FAULTS='rail 0 dwon' ironrail info", CLI_FAILED,
     "IRONRAIL_FAULTS: line 1: expected"},
    {"IRONRAIL_FAULTS='rail 1 down' ironrail info", CLI_FAILED, "no device has a rail 1"},
    {"IRONRAIL_FAULTS='rank 1 down' ironrail info", CLI_FAILED, "rank is unknown"},
    {"IRONRAIL_FAULTS=$(printf %01024d 0) ironrail info", CLI_FAILED, "a long script needs a file"},
    {"IRONRAIL_FAULTS='rank 2 down' ironrail bench -p 2", CLI_FAILED, "there is no rank 2"},
    {"ironrail bench --timeline soon", CLI_USAGE, "--timeline 'soon'"},
    {"ironrail bench latency --timeline 1s", CLI_USAGE, "only with allreduce"},
};

START_TEST(a_mistaken_drill_is_named_and_fails)
{
    assert_contains(run_expecting(mistakes[_i].status, "%s", mistakes[_i].command).err,
                    mistakes[_i].named);
}
END_TEST

void add_drill_tests(TCase *tests)
{
    add_on_each_provider(tests, allreduce_is_right_through_a_drill_of_one_rank);
    tcase_add_loop_test(tests, timeline_needs_no_fault_and_is_drawn_in_the_users_character_set, 0,
                        2);
    tcase_add_test(tests, timeline_counts_wrong_bytes);
    tcase_add_loop_test(tests, info_shows_this_ranks_part_of_a_script_in_a_file, 0,
                        IR_COUNT(rank_variables));
    tcase_add_loop_test(tests, a_mistaken_drill_is_named_and_fails, 0, IR_COUNT(mistakes));
}
