/* SPDX-License-Identifier: Apache-2.0 */
/* The campaign's own parts: drawing, what a script permits, workers, shrinking, and the heap. */
#include <signal.h>

#include "conformance/campaign/crew.h"
#include "conformance/campaign/draw.h"
#include "conformance/campaign/fields.h"
#include "conformance/campaign/reach.h"
#include "conformance/campaign/shrink.h"
#include "conformance/nccl/net.h"
#include "conformance/unit/unit.h"

static const struct overrides none;

START_TEST(seeds_draw_valid_scenarios_with_every_kind_of_fault)
{
    uint64_t kinds = 0, profiles = 0;
    struct ir_cause why;

    for (uint64_t seed = 0; seed < 5000; seed++) {
        struct scenario scenario = draw_scenario(seed, &none);
        require(!scenario_check(&scenario, &why), "%s", why.text);
        profiles |= IR_BIT(scenario.settings.profile);
        for (size_t i = 0; i < scenario.script.count; i++) {
            struct ir_fault_text line = ir_fault_format(&scenario.script.faults[i]);
            struct ir_script parsed;
            require(!ir_script_parse(line.text, strlen(line.text), &parsed, &why), "%s: %s",
                    line.text, why.text);
            kinds |= IR_BIT(parsed.faults[0].kind);
            ir_script_free(&parsed);
        }
        scenario_free(&scenario);
    }
    ck_assert(kinds == ir_first_bits(IR_FAULT_KINDS) && profiles == ir_first_bits(3));
}
END_TEST

/* Between two ranks of three rails, in the first 10 s. */
static const struct outlook {
    const char *script;
    bool needs_handle;
    unsigned troubled, impassable; /* seconds */
} outlooks[] = {
    {"rail 0 down; rail 1 drop", false, 0, 0},
    {"rail 0 down; rail 1 drop", true, 10, 0},
    {"rank 0 rail 0 down; rank 0 rail 1 down; rank 1 rail 2 down", true, 0, 0},
    {"at 1s rank 1 all rails drop incoming for 2s", false, 2, 2},
    {"rank 0 all rails loss 50% for 3s", false, 3, 0},
    {"rank 0 pause for 1s; at 8s rank 1 die", false, 3, 2},
    {"at 7s rank 0 pause for 4s", false, 3, 3},
    {"rank 1 all rails down for 1s with new address", false, 1, 1},
    {"rank 1 all rails down for 1s with new address", true, 10, 1},
    {"all rails down for 1s with new address", false, 10, 1},
    {"rank 0 all rails down for 1s with new address\n"
     "at 5s rank 1 all rails down for 1s with new address",
     false, 2, 2},
};

START_TEST(a_script_excuses_only_the_time_that_no_rail_joins_two_ranks)
{
    const struct outlook *outlook = &outlooks[_i];
    struct rank_plan ranks[] = {{.rails = 3}, {.rails = 3}};
    struct scenario scenario = {.ranks = ranks, .rank_count = 2};
    struct route route = {
        &scenario, {0, 1}, .needs_handle = outlook->needs_handle, .now = 10 * IR_SECOND};
    struct ir_cause why;

    require(!ir_script_parse(outlook->script, strlen(outlook->script), &scenario.script, &why),
            "%s", why.text);
    ck_assert_uint_eq(route_spell(&route, route_is_troubled, 0, 10 * IR_SECOND).total,
                      outlook->troubled * IR_SECOND);
    ck_assert_uint_eq(route_spell(&route, route_is_passable, 0, 10 * IR_SECOND).total,
                      (10 - outlook->impassable) * IR_SECOND);
    ir_script_free(&scenario.script);
}
END_TEST

enum {
    RUNS = 12,
    CRASHES = 3,
    SPINS = 7,
};

static struct scenario make_or_die(const struct batch *batch, uint64_t index)
{
    (void)batch;
    if (index == CRASHES || index == SPINS)
        raise(index == CRASHES ? SIGKILL : SIGVTALRM);
    return draw_scenario(index, &(struct overrides){.script = &(struct ir_script){0}});
}

static bool count_verdict(void *counts, uint64_t index, const struct verdict *verdict)
{
    ((unsigned(*)[ORACLES])counts)[index][verdict->broken]++;
    return true;
}

START_TEST(a_worker_that_dies_fails_its_own_run_and_loses_no_other)
{
    unsigned counts[RUNS][ORACLES] = {{0}};

    crew_run(&(struct crew){.workers = _i, .hear = count_verdict, .listener = counts},
             &(struct batch){.count = RUNS, .make = make_or_die});
    for (int i = 0; i < RUNS; i++)
        ck_assert_uint_eq(counts[i][i == CRASHES ? ORACLE_CRASH
                                    : i == SPINS ? ORACLE_ENDLESS
                                                 : ORACLE_NONE],
                          1);
}
END_TEST

/* Fails while a large stream meets a flap. With too few beats, it fails in another way. */
static struct verdict object_to_flaps(const struct scenario *scenario, enum oracle broken)
{
    const struct stream_plan *large = NULL;
    bool flaps = false;

    (void)broken;
    for (size_t i = 0; i < scenario->stream_count; i++)
        if (scenario->streams[i].most > 100000)
            large = &scenario->streams[i];
    for (size_t i = 0; i < scenario->script.count; i++)
        flaps |= scenario->script.faults[i].kind == IR_FAULT_FLAP &&
                 scenario->script.faults[i].rank == IR_EVERY &&
                 scenario->script.faults[i].at >= 1200 * IR_MS;
    if (!large || !flaps)
        return (struct verdict){0};
    return (struct verdict){.broken = large->beats < 4 ? ORACLE_LEAK : ORACLE_INTACT};
}

START_TEST(shrinking_keeps_only_what_the_same_failure_needs)
{
    struct scenario scenario = draw_scenario(_i, &(struct overrides){.ranks = 9});
    struct verdict verdict = {.broken = ORACLE_INTACT};

    for (size_t i = 0; i < scenario.stream_count; i++)
        scenario.streams[i].least = scenario.streams[i].most = 1000;
    scenario.streams[5].most = 500000;
    scenario.streams[5].beats = 64;
    scenario_add_fault(&scenario, (struct ir_fault){.kind = IR_FAULT_FLAP,
                                                    .at = 1234567 * IR_US,
                                                    .rank = IR_EVERY,
                                                    .direction = IR_DIRECTIONS});
    shrink(&scenario, &verdict, object_to_flaps);
    ck_assert_int_eq(verdict.broken, ORACLE_INTACT);
    ck_assert_uint_eq(scenario.rank_count, 2);
    ck_assert_uint_eq(scenario.stream_count, 1);
    ck_assert_uint_eq(scenario.script.count, 1);
    ck_assert(scenario.streams[0].most == 125000 && scenario.streams[0].beats == 4);
    ck_assert_uint_eq(scenario.script.faults[0].at, 1200 * IR_MS);
    scenario_free(&scenario);
}
END_TEST

START_TEST(the_plugins_allocations_are_counted_and_can_fail)
{
    const struct net net = {.version = NET_NEWEST, .table = sim_table(NET_NEWEST)};
    void *context;

    ck_assert(sim_start("efa", 1, 2, 1));
    sim_enter(1);
    sim_fail(1, SIM_ALLOCATE, 1, 1, IR_EXHAUSTED);
    ck_assert_int_eq(net_init(&net, 1, NULL, &context), NCCL_SYSTEM_ERROR);
    ck_assert_int_eq(net_init(&net, 1, NULL, &context), NCCL_SUCCESS);
    ck_assert(sim_census(1).allocations > 0 && !sim_census(0).allocations);
    ck_assert_int_eq(net_finalize(&net, context), NCCL_SUCCESS);
    ck_assert_int_eq(sim_census(1).allocations, 0);
    sim_stop();
}
END_TEST

void add_campaign_tests(TCase *tests)
{
    tcase_add_test(tests, seeds_draw_valid_scenarios_with_every_kind_of_fault);
    tcase_add_loop_test(tests, a_script_excuses_only_the_time_that_no_rail_joins_two_ranks, 0,
                        IR_COUNT(outlooks));
    tcase_add_loop_test(tests, a_worker_that_dies_fails_its_own_run_and_loses_no_other, 1, 4);
    tcase_add_loop_test(tests, shrinking_keeps_only_what_the_same_failure_needs, 0, SEEDS);
    tcase_add_test(tests, the_plugins_allocations_are_counted_and_can_fail);
}
