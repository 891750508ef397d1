/* SPDX-License-Identifier: Apache-2.0 */
/* The fault language: what it reads, what it refuses, and what a script means. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conformance/unit/unit.h"
#include "plugin/base/quantity.h"
#include "plugin/base/text.h"
#include "plugin/faults/script.h"

#define CUT "at 1s rail 0 down for 1s"

static const struct {
    const char *typed, *meant;
} readable[] = {
    {CUT, CUT},
    {"AT 1S\tRail0  DOWN For 1000 MS", CUT},
    {"\ufeff# a drill; nothing more\r\n\r\nVersion 1\r\n" CUT " // why\r\n", CUT},
    {"for 1 second, rail=0 goes down, after 1.000 s;", CUT},
    {"at\u00a01s: rail 0 is down until 2s", CUT},
    {"from 1s to 2s down on rail 0", CUT},
    {"rail 0 down\rrail 1 drops;;rank 3 dies",
     "at 0s rail 0 down; at 0s rail 1 drop; at 0s rank 3 die"},
    {"at 0 rail 7 silently drops everything forever", "at 0s rail 7 drop"},
    {"rank 2 rail 1 drops incoming only for 48 hours", "at 0s rank 2 rail 1 drop incoming for 48h"},
    {"every rail out loss 0.5 %", "at 0s all rails loss 0.5% outgoing"},
    {"rail * drops 5% of packets for ever", "at 0s all rails loss 5%"},
    {"rank all rail 1 .0001% duplication", "at 0s rail 1 duplicate 0.0001%"},
    {"rail 1 reorders 100 percent", "at 0s rail 1 reorder 100%"},
    {"at 1.5m rail 1 delayed by 250\u00b5s", "at 90s rail 1 delay 250us"},
    {"rail 1 10x slower", "at 0s rail 1 slow 10x"},
    {"rail 1 slows down by 3 times", "at 0s rail 1 slow 3x"},
    {"rail 1 flaps every 0.2s for 1d", "at 0s rail 1 flap every 200ms for 24h"},
    {CUT " and returns with a new address", CUT " with new address"},
    {"at 172800.000000001s peer 1 pauses for 1ns", "at 172800.000000001s rank 1 pause for 0.001us"},
    {"all ranks pause for 5ms", "at 0s all ranks pause for 5ms"},
    {"# nothing\n", ""},
};

static const struct {
    const char *typed, *complaint;
} unreadable[] = {
    {"\n\r\n\rrail 0 dwon", "line 4: expected at, for, until, rank, rail or a fault"},
    {CUT "\nat 1s rail 0\n" CUT, "line 2: expected a fault: down,"},
    {"at 1 rail 0 down", "line 1: expected a unit of time"},
    {"rail 0 down for\n1s", "line 1: expected a time such as 1.5s"},
    {"rail 0 down 1s", "but found '1'"},
    {"at 1,5s rail 0 down", "but found '1,5'"},
    {"at 1m 30s rail 0 down", "but found '30'"},
    {"at -1s rail 0 down", "but found '-'"},
    {"at 1e3s rail 0 down", "but found 'e'"},
    {"at 0.5ns rail 0 down", "whole nanoseconds"},
    {"at 18446744073709551617ns rail 0 down", "up to 100 years"},
    {"at 00000000000000000000000000000000000000000001s down", "expected a time"},
    {"at 2s until 1s down", "not before the start"},
    {"rail 0 down and returns at 2s", "an end is 'for' or 'until'"},
    {"delay 1ms to 5ms", "but found 'to'"},
    {"from 1s to 2s down for 3s", "one end in a statement"},
    {"rail 8 down", "a rail from 0 to 7"},
    {"rail 0,1 down", "but found '0,1'"},
    {"rail 0 and rail 1 down", "one rail in a statement"},
    {"rank 1.000 down", "a rank's number"},
    {"rank 4294967296 down", "a rank's number"},
    {"all down", "'ranks' or 'rails'"},
    {CUT " at 3s rail 1 down", "one start in a statement"},
    {"loss 1% delay 1ms", "one fault in a statement"},
    {"loss 0.5", "'%' after the chance"},
    {"loss 100.1%", "from 0% to 100%"},
    {"loss 0.00001%", "steps of 0.0001%"},
    {"slow 1.5x", "a whole factor"},
    {"slow 0x", "a whole factor"},
    {"slow 50%", "'x' after the factor"},
    {"flap every 0s", "a period of 1us or more"},
    {"rail 0 down incoming", "'drop' takes one"},
    {"rail 0 dies", "a whole rank"},
    {"rank 0 dies for 1s", "no end to 'die'"},
    {"rail 0 down with new address", "that ends"},
    {"version 2\nsomething new", "line 1: expected version 1"},
    {"version 1 rail 0 down", "nothing after the version"},
    {"rail 0 %n%s", "but found '%'"},
};

static struct ir_script parsed(const char *text)
{
    struct ir_script script;
    struct ir_cause why;

    require(!ir_script_parse(text, strlen(text), &script, &why), "'%s': %s", text, why.text);
    return script;
}

START_TEST(script_is_read_as_people_type_it)
{
    struct ir_script script = parsed(readable[_i].typed);
    char text[512] = "";

    for (size_t i = 0; i < script.count; i++)
        ir_append(text, sizeof(text), "%s%s", i ? "; " : "",
                  ir_fault_format(&script.faults[i]).text);
    ck_assert_str_eq(text, readable[_i].meant);
    ir_script_free(&script);
}
END_TEST

START_TEST(mistake_is_refused_with_its_line_and_what_was_expected)
{
    const char *text = unreadable[_i].typed;
    struct ir_script script;
    struct ir_cause why;

    ck_assert_int_eq(ir_script_parse(text, strlen(text), &script, &why), IR_INVALID);
    ck_assert_msg(strstr(why.text, unreadable[_i].complaint), "'%s': %s", text, why.text);
}
END_TEST

static struct ir_fault draw_fault(uint64_t (*draw_time)(void))
{
    struct ir_fault fault = {
        .kind = draw_below(IR_FAULT_KINDS), .line = 1, .at = draw_time(), .rail = IR_EVERY};

    fault.rank = (int)draw_below(3) - 1;
    fault.duration = fault.kind == IR_FAULT_DIE || !draw_below(4) ? IR_NEVER : draw_time();
    fault.direction = ir_fault_has_direction(&fault) ? draw_below(3) : IR_DIRECTIONS;
    if (!ir_fault_is_of_rank(&fault))
        fault.rail = (int)draw_below(3) - 1;
    if (fault.kind <= IR_FAULT_DROP)
        fault.new_address = fault.duration != IR_NEVER && draw_below(2);
    else if (fault.kind <= IR_FAULT_DUPLICATE)
        fault.chance = draw_below(IR_CERTAIN + 1);
    else if (fault.kind == IR_FAULT_SLOW)
        fault.factor = 1 + draw_below(1000000);
    else if (!ir_fault_is_of_rank(&fault))
        fault.time = ir_max(draw_time(), IR_US);
    return fault;
}

static uint64_t draw_any_time(void)
{
    uint64_t time = draw_below(100 * IR_YEAR) >> draw_below(62);
    uint64_t grain = (uint64_t[]){1, IR_US, IR_MS, IR_SECOND, IR_HOUR}[draw_below(5)];

    return time - time % grain;
}

static bool same_fault(const struct ir_fault *a, const struct ir_fault *b)
{
    return a->kind == b->kind && a->at == b->at && a->duration == b->duration &&
           a->rank == b->rank && a->rail == b->rail && a->direction == b->direction &&
           a->chance == b->chance && a->factor == b->factor && a->time == b->time &&
           a->new_address == b->new_address;
}

static void require_round_trip(const struct ir_fault *fault)
{
    struct ir_fault_text line = ir_fault_format(fault);
    struct ir_script script = parsed(line.text);

    require(script.count == 1 && same_fault(fault, script.faults), "'%s' changed", line.text);
    ir_script_free(&script);
}

START_TEST(every_fault_is_written_and_read_back_to_the_nanosecond)
{
    seed_draws(_i);
    for (int round = 0; round < 1000; round++) {
        struct ir_fault fault = draw_fault(draw_any_time);

        require_round_trip(&fault);
    }
}
END_TEST

/* The text has no NUL and no room behind it, so that a sanitizer sees any overrun. */
START_TEST(damaged_script_is_refused_or_means_something_that_can_be_written)
{
    seed_draws(_i);
    for (int round = 0; round < 2000; round++) {
        const char *typed = readable[draw_below(IR_COUNT(readable))].typed;
        size_t length = 1 + draw_below(strlen(typed));
        char *text = malloc(length);
        struct ir_script script = {0};
        struct ir_cause why;

        memcpy(text, typed, length);
        text[draw_below(length)] = (char)(1 + draw_below(255));
        if (ir_script_parse(text, length, &script, &why))
            require(!strncmp(why.text, "line ", 5) && strstr(why.text, "expected"), "%s", why.text);
        for (size_t i = 0; i < script.count; i++)
            require_round_trip(&script.faults[i]);
        ir_script_free(&script);
        free(text);
    }
}
END_TEST

START_TEST(faults_hold_where_and_when_they_say)
{
    struct ir_script script = parsed("at 10ns rank 1 rail 0 down for 10ns with new address\n"
                                     "rail 1 loss 1%; rail 1 loss 2% in; rail 1 drop out for 5ns\n"
                                     "at 1s rail 2 flap every 2s for 5s\n"
                                     "at 1s rank 2 pause for 2s; at 2s rank 2 die");

    for (uint64_t time = 9; time <= 20; time++) {
        struct ir_condition cut = ir_script_condition(&script, 1, 0, time);

        ck_assert_int_eq(cut.down, time >= 10 && time < 20);
        ck_assert_int_eq(cut.ways[IR_INCOMING].blocked, cut.down);
        ck_assert_int_eq(cut.addresses, time == 20);
        ck_assert(!ir_script_condition(&script, 0, 0, time).down);
    }

    struct ir_condition lossy = ir_script_condition(&script, 5, 1, 0);
    ck_assert(!lossy.down && lossy.ways[IR_OUTGOING].blocked && !lossy.ways[IR_INCOMING].blocked);
    ck_assert_uint_eq(lossy.ways[IR_OUTGOING].loss, 10000);
    ck_assert_uint_eq(lossy.ways[IR_INCOMING].loss, 20000);

    for (unsigned second = 0; second < 9; second++) {
        ck_assert_int_eq(ir_script_condition(&script, 0, 2, second * IR_SECOND).down,
                         second == 1 || second == 3 || second == 5);
        ck_assert_int_eq(ir_script_fate(&script, 2, second * IR_SECOND), ir_min(second, IR_DEAD));
        ck_assert_int_eq(ir_script_fate(&script, 1, second * IR_SECOND), IR_RUNS);
    }
    ck_assert_uint_eq(ir_script_next_change(&script, 0, 6 * IR_SECOND), IR_NEVER);
    ir_script_free(&script);
}
END_TEST

static uint64_t draw_short_time(void)
{
    return draw_below(4 * IR_US);
}

static bool same_way(const struct ir_way *a, const struct ir_way *b)
{
    return a->blocked == b->blocked && a->loss == b->loss && a->reorder == b->reorder &&
           a->duplicate == b->duplicate && a->slowness == b->slowness && a->delay == b->delay;
}

START_TEST(nothing_changes_before_the_next_change)
{
    struct ir_fault faults[12];
    struct ir_script script = {faults, IR_COUNT(faults)};

    seed_draws(_i);
    for (size_t i = 0; i < script.count; i++)
        faults[i] = draw_fault(draw_short_time);
    for (uint64_t time = 0; time < 10 * IR_US; time++) {
        uint64_t next = ir_script_next_change(&script, 0, time);
        struct ir_condition a = ir_script_condition(&script, 0, 0, time);
        struct ir_condition b = ir_script_condition(&script, 0, 0, time + 1);
        bool same = a.down == b.down && a.addresses == b.addresses &&
                    same_way(&a.ways[0], &b.ways[0]) && same_way(&a.ways[1], &b.ways[1]) &&
                    ir_script_fate(&script, 0, time) == ir_script_fate(&script, 0, time + 1);

        require(next > time && (same || next == time + 1), "at %ju ns", (uintmax_t)time);
    }
}
END_TEST

static void require_load(const char *path, const char *complaint)
{
    struct ir_script script;
    struct ir_cause why = {""};

    ck_assert_int_ne(ir_script_load(path, &script, &why), IR_OK);
    ck_assert_msg(strstr(why.text, path) && strstr(why.text, complaint), "%s", why.text);
}

static void write_lines(const char *path, const char *line, unsigned count)
{
    FILE *file = fopen(path, "w");

    ck_assert_ptr_nonnull(file);
    while (count--)
        fputs(line, file);
    ck_assert_int_eq(fclose(file), 0);
}

START_TEST(file_is_loaded_up_to_the_limits_and_nothing_else_is)
{
    char directory[] = "/tmp/ironrail-script-XXXXXX";
    struct ir_script script;
    struct ir_cause why;

    ck_assert(mkdtemp(directory) && !chdir(directory) && !mkfifo("fifo", 0600));
    require_load("absent", "No such file");
    require_load("fifo", "regular file");
    require_load(directory, "regular file");
    require_load("/dev/zero", "regular file");

    write_lines("script", CUT "\n", IR_SCRIPT_MAX_FAULTS);
    ck_assert_int_eq(ir_script_load("script", &script, &why), IR_OK);
    ck_assert_uint_eq(script.count, IR_SCRIPT_MAX_FAULTS);
    ck_assert_uint_eq(script.faults[script.count - 1].line, IR_SCRIPT_MAX_FAULTS);
    ir_script_free(&script);
    write_lines("script", CUT "\n", IR_SCRIPT_MAX_FAULTS + 1);
    require_load("script", "line 4097: expected at most 4096 faults");

    write_lines("script", "#", IR_SCRIPT_MAX_BYTES);
    ck_assert_int_eq(ir_script_load("script", &script, &why), IR_OK);
    ck_assert_int_eq(truncate("script", 1LL << 40), 0);
    require_load("script", "at most 1048576 bytes");
    ck_assert(!unlink("script") && !unlink("fifo") && !rmdir(directory));
}
END_TEST

void add_script_tests(TCase *tests)
{
    tcase_add_loop_test(tests, script_is_read_as_people_type_it, 0, IR_COUNT(readable));
    tcase_add_loop_test(tests, mistake_is_refused_with_its_line_and_what_was_expected, 0,
                        IR_COUNT(unreadable));
    tcase_add_loop_test(tests, every_fault_is_written_and_read_back_to_the_nanosecond, 0, SEEDS);
    tcase_add_loop_test(tests, damaged_script_is_refused_or_means_something_that_can_be_written, 0,
                        SEEDS);
    tcase_add_test(tests, faults_hold_where_and_when_they_say);
    tcase_add_loop_test(tests, nothing_changes_before_the_next_change, 0, SEEDS);
    tcase_add_test(tests, file_is_loaded_up_to_the_limits_and_nothing_else_is);
}
