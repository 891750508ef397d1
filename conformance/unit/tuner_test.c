/* SPDX-License-Identifier: Apache-2.0 */
/* The tuner's promises, through its exported tables in the simulated build, and the model's shape.
 */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "conformance/nccl/net.h"
#include "conformance/nccl/tuner.h"
#include "conformance/unit/unit.h"
#include "plugin/abi/process.h"
#include "simfabric/sim.h"

enum {
    ROUNDS = 2000,
    MOST_ALGORITHMS = IR_ALGORITHMS + 2,
};

static const char *const products[] = {"p4d.24xlarge",     "p5.48xlarge", "p5en.48xlarge",
                                       "p6-b200.48xlarge", "p5.4xlarge",  "unheard.of"};

struct question {
    size_t ranks, nodes;
    struct ir_operation operation;
    int algorithms;
    float costs[MOST_ALGORITHMS][IR_PROTOCOLS];
};

static unsigned warnings;

static void count_warning(int level, unsigned long subsystems, const char *file, int line,
                          const char *format, ...)
{
    (void)subsystems, (void)file, (void)line, (void)format;
    warnings += level == NCCL_LOG_WARN;
}

static struct tuner table_of(int version)
{
    static const void *const tables[] = {[2] = &ncclTunerPlugin_v2,
                                         [3] = &ncclTunerPlugin_v3,
                                         [4] = &ncclTunerPlugin_v4,
                                         [5] = &ncclTunerPlugin_v5,
                                         [6] = &ncclTunerPlugin_v6};

    return (struct tuner){.version = version, .table = tables[version]};
}

/* Leaves the rank entered. */
static void *start_network(unsigned rank, const char *mode)
{
    struct net net = {.version = NET_NEWEST, .table = sim_table(NET_NEWEST)};
    void *context;

    sim_enter(rank);
    sim_setenv(rank, "IRONRAIL_TUNER", mode);
    ck_assert_int_eq(net_init(&net, 1, count_warning, &context), NCCL_SUCCESS);
    return context;
}

static void start_world(bool whole_lines, unsigned ranks)
{
    ck_assert(sim_start("tcp", 1, ranks, 2));
    sim_profile()->caps.whole_lines = whole_lines;
}

/* Older releases have fewer algorithms, and later ones may have more, and other collectives. */
static struct question draw_question(void)
{
    struct question question = {.nodes = 1 + draw_below(IR_BIT(draw_below(13)))};
    unsigned sparseness = 1 + (unsigned)draw_below(8);

    question.ranks = question.nodes * (1 + draw_below(8)) + draw_below(2);
    question.operation.collective = draw_below(8) ? (int)draw_below(5) : (int)draw_below(16);
    question.operation.bytes = draw() >> draw_below(64);
    question.operation.grouped = (int)draw_below(9);
    question.algorithms = IR_ALGORITHMS - 1 + (int)draw_below(4);
    for (int a = 0; a < MOST_ALGORITHMS; a++)
        for (int p = 0; p < IR_PROTOCOLS; p++)
            question.costs[a][p] =
                draw_below(sparseness) ? IR_RULED_OUT : 1.0F + (float)draw_below(90);
    return question;
}

static struct question answer(int version, struct question question)
{
    struct tuner tuner = table_of(version);
    int channels = 0;

    require(!tuner_init(&tuner, question.ranks, question.nodes, count_warning), "init failed");
    require(
        !tuner_edit(&tuner, &question.operation,
                    &(struct ir_costs){(float *)question.costs, question.algorithms, IR_PROTOCOLS},
                    &channels),
        "getCollInfo failed");
    require(!channels && !tuner_finalize(&tuner), "it set the channels, or finalize failed");
    return question;
}

static int draw_version(void)
{
    return 3 + (int)draw_below(TUNER_NEWEST - 2);
}

static bool allows(const struct question *question, int protocol)
{
    for (int a = 0; a < question->algorithms; a++)
        if (question->costs[a][protocol] >= 0)
            return true;
    return false;
}

static bool same_costs(const struct question *a, const struct question *b, int from, int protocol)
{
    for (int row = from; row < MOST_ALGORITHMS; row++)
        if (a->costs[row][protocol] != b->costs[row][protocol])
            return false;
    return true;
}

static bool same_table(const struct question *a, const struct question *b)
{
    return same_costs(a, b, 0, IR_LL) && same_costs(a, b, 0, IR_LL128) &&
           same_costs(a, b, 0, IR_SIMPLE);
}

static void check_promises(const struct question *asked, const struct question *given,
                           bool whole_lines, bool model)
{
    bool must_guard = !whole_lines && asked->nodes > 1 && allows(asked, IR_SIMPLE);

    for (int p = 0; p < IR_PROTOCOLS; p++) {
        bool banned = must_guard && p != IR_SIMPLE;

        require(same_costs(asked, given, asked->algorithms, p), "it wrote past the table");
        for (int a = 0; a < asked->algorithms; a++) {
            float before = asked->costs[a][p], after = given->costs[a][p];
            if (before < 0 || banned)
                require(after == IR_RULED_OUT, "cell %d,%d is allowed, at %g", a, p, after);
            else if (model && asked->nodes > 1)
                require(after > 0 && after <= before, "cell %d,%d became %g", a, p, after);
            else
                require(after == before, "cell %d,%d changed for no reason", a, p);
        }
    }
}

START_TEST(it_removes_what_is_unsafe_and_no_more_and_enables_nothing)
{
    bool whole_lines = _i & 1, model = _i & 2;
    unsigned changed = 0;

    seed_draws(_i);
    start_world(whole_lines, 1);
    start_network(0, model ? "model" : NULL);
    ir_host_process()->instance = ir_instance_named(products[draw_below(IR_COUNT(products))]);
    for (int round = 0; round < ROUNDS; round++) {
        struct question asked = draw_question(), given = answer(draw_version(), asked);
        check_promises(&asked, &given, whole_lines, model);
        changed += !same_table(&asked, &given);
    }
    ck_assert_int_eq(changed > 0, model || !whole_lines);
    sim_stop();
}
END_TEST

START_TEST(ranks_agree_whatever_their_nics_and_version)
{
    struct ir_nic slow = {.name = "other0", .mbps = 1000};

    seed_draws(_i);
    start_world(_i & 1, 2);
    sim_set_nics(1, &slow, 1);
    sim_setenv(0, "IRONRAIL_RAILS", "2");
    start_network(0, "model");
    start_network(1, "model");
    for (int round = 0; round < ROUNDS; round++) {
        struct question asked = draw_question();
        sim_cut_nic(0, 0, round & 1);
        sim_enter(0);
        struct question first = answer(draw_version(), asked);
        sim_enter(1);
        struct question second = answer(draw_version(), asked);
        require(same_table(&first, &second), "they differ in round %d", round);
    }
    sim_stop();
}
END_TEST

static struct question all_reduce(size_t nodes, size_t bytes)
{
    struct question question = {
        8 * nodes, nodes, {IR_ALL_REDUCE, bytes, 1}, .algorithms = IR_ALGORITHMS};

    for (int a = 0; a < MOST_ALGORITHMS; a++)
        for (int p = 0; p < IR_PROTOCOLS; p++)
            question.costs[a][p] = a == IR_TREE || a == IR_RING ? 10 : IR_RULED_OUT;
    return question;
}

static int choice(struct question question)
{
    question = answer(TUNER_NEWEST, question);
    return ir_cheapest(
        &(struct ir_costs){(float *)question.costs, question.algorithms, IR_PROTOCOLS});
}

#define CELL(algorithm, protocol) ((algorithm)*IR_PROTOCOLS + (protocol))

START_TEST(it_changes_nothing_before_the_network_starts_or_after_it_ends)
{
    struct question asked = all_reduce(4, 8);

    start_world(false, 1);
    sim_enter(0);
    ck_assert_int_eq(choice(asked), CELL(IR_TREE, IR_LL));
    void *context = start_network(0, NULL);
    ck_assert_int_eq(choice(asked), CELL(IR_TREE, IR_SIMPLE));
    ncclNetPlugin_v12.finalize(context);
    ck_assert_int_eq(choice(asked), CELL(IR_TREE, IR_LL));
    sim_stop();
}
END_TEST

START_TEST(a_last_choice_stays_with_one_warning)
{
    struct question question = all_reduce(2, 8);
    struct ir_costs costs = {(float *)question.costs, IR_ALGORITHMS, IR_PROTOCOLS};
    struct tuner tuner = table_of(TUNER_NEWEST);
    int channels = 0;

    start_world(false, 1);
    start_network(0, NULL);
    question.costs[IR_TREE][IR_SIMPLE] = question.costs[IR_RING][IR_SIMPLE] = IR_RULED_OUT;
    ck_assert_int_eq(tuner_init(&tuner, 16, 2, count_warning), NCCL_SUCCESS);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(tuner_edit(&tuner, &question.operation, &costs, &channels), NCCL_SUCCESS);
    ck_assert_int_eq(ir_cheapest(&costs), CELL(IR_TREE, IR_LL));
    ck_assert_uint_eq(warnings, 1);
    tuner_finalize(&tuner);
    sim_stop();
}
END_TEST

static void start_model(const char *product)
{
    start_world(true, 1);
    start_network(0, "Model");
    ir_host_process()->instance = ir_instance_named(product);
    ir_host_process()->latency_us = ir_host_process()->instance->latency_us;
}

START_TEST(the_model_goes_from_trees_and_flags_to_a_simple_ring)
{
    start_model(products[_i]);
    ck_assert_int_eq(choice(all_reduce(16, 8)), CELL(IR_TREE, IR_LL));
    ck_assert_int_eq(choice(all_reduce(16, 16 << 20)) / IR_PROTOCOLS, IR_TREE);
    ck_assert_int_eq(choice(all_reduce(16, 64ULL << 30)), CELL(IR_RING, IR_SIMPLE));
    sim_stop();
}
END_TEST

START_TEST(the_model_defers_to_what_only_nccl_knows)
{
    struct question lossy = all_reduce(16, 64ULL << 30), offloaded = lossy;

    start_model("p5.48xlarge");
    for (int p = 0; p < IR_PROTOCOLS; p++)
        lossy.costs[IR_RING][p] = 1024 * 5; /* as for 8-bit floats */
    ck_assert_int_eq(choice(lossy) / IR_PROTOCOLS, IR_TREE);
    offloaded.costs[IR_COLLNET_CHAIN][IR_SIMPLE] = 9;
    ck_assert_int_eq(choice(offloaded), CELL(IR_COLLNET_CHAIN, IR_SIMPLE));
    sim_stop();
}
END_TEST

START_TEST(a_modelled_time_grows_with_size_nodes_and_latency)
{
    unsigned modelled = 0;

    seed_draws(_i);
    for (int round = 0; round < ROUNDS; round++) {
        struct question q = draw_question();
        int a = (int)draw_below(MOST_ALGORITHMS), p = (int)draw_below(IR_PROTOCOLS);
        struct ir_tuner tuner = {q.ranks, q.nodes, .latency_us = (float)draw_below(200),
                                 .instance =
                                     ir_instance_named(products[draw_below(IR_COUNT(products))])};
        struct ir_tuner wider = tuner, farther = tuner;
        struct ir_operation smaller = q.operation;
        double time = ir_model_time(&tuner, &q.operation, a, p);

        if (time < 0)
            continue;
        modelled++;
        wider.ranks *= 2, wider.nodes *= 2, farther.latency_us += 10, smaller.bytes /= 2;
        require(time > 0 && isfinite(time), "a time of %g", time);
        require(ir_model_time(&tuner, &smaller, a, p) <= time, "half the bytes take longer");
        require(ir_model_time(&wider, &q.operation, a, p) >= time, "twice the nodes are faster");
        require(ir_model_time(&farther, &q.operation, a, p) >= time, "more latency is faster");
    }
    ck_assert_uint_gt(modelled, ROUNDS / 20);
}
END_TEST

static const struct {
    bool whole_lines;
    const char *mode, *name, *value;
    unsigned nodes;
    int protocol; /* -1 if it must leave the choice to NCCL */
} old_cases[] = {
    {false, "safe", "OTHER", "", 4, IR_SIMPLE},
    {false, "model", "OTHER", "", 1, -1},
    {false, "safe", "NCCL_PROTO", "simple", 4, -1},
    {false, "model", "NCCL_PROTO", "Simple", 4, IR_SIMPLE},
    {false, "model", "NCCL_PROTO", "LL", 4, -1},
    {false, "model", "NCCL_ALGO", "Ring", 4, -1},
    {true, "safe", "OTHER", "", 4, -1},
    {true, "model", "OTHER", "", 4, IR_LL},
};

START_TEST(version_2_names_only_what_nccl_is_sure_to_allow)
{
    struct tuner tuner = table_of(2);

    start_world(old_cases[_i].whole_lines, 1);
    sim_setenv(0, old_cases[_i].name, old_cases[_i].value);
    start_network(0, old_cases[_i].mode);
    ck_assert_int_eq(tuner_init(&tuner, 32, old_cases[_i].nodes, count_warning), NCCL_SUCCESS);
    for (int collective = 0; collective < 16; collective++) {
        int algorithm = -1, protocol = -1, channels = 0;
        int expected = collective <= IR_ALL_REDUCE ? old_cases[_i].protocol : -1;

        ck_assert(!tuner.v2->choose(tuner.context, collective, 8, 0, 0, 1, &algorithm, &protocol,
                                    &channels));
        ck_assert_int_eq(protocol, expected);
        ck_assert_int_eq(algorithm, expected < 0                  ? -1
                                    : collective == IR_ALL_REDUCE ? IR_TREE
                                                                  : IR_RING);
    }
    tuner_finalize(&tuner);
    sim_stop();
}
END_TEST

void add_tuner_tests(TCase *tests)
{
    tcase_add_loop_test(tests, it_removes_what_is_unsafe_and_no_more_and_enables_nothing, 0, SEEDS);
    tcase_add_loop_test(tests, ranks_agree_whatever_their_nics_and_version, 0, 2);
    tcase_add_test(tests, it_changes_nothing_before_the_network_starts_or_after_it_ends);
    tcase_add_test(tests, a_last_choice_stays_with_one_warning);
    tcase_add_loop_test(tests, the_model_goes_from_trees_and_flags_to_a_simple_ring, 0, 4);
    tcase_add_test(tests, the_model_defers_to_what_only_nccl_knows);
    tcase_add_loop_test(tests, a_modelled_time_grows_with_size_nodes_and_latency, 0, SEEDS);
    tcase_add_loop_test(tests, version_2_names_only_what_nccl_is_sure_to_allow, 0,
                        IR_COUNT(old_cases));
}
