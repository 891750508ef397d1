/* SPDX-License-Identifier: Apache-2.0 */
/* Cutting messages into stripes, and sharing stripes among lanes that are modelled as queues. */
#include "conformance/unit/unit.h"
#include "plugin/engine/schedule.h"

/* Spread over every order of magnitude. */
static size_t draw_size(unsigned bits)
{
    return 1 + draw_below(IR_BIT(draw_below(bits + 1)));
}

START_TEST(stripes_are_aligned_bounded_and_cover_the_message)
{
    seed_draws(_i);
    for (int i = 0; i < 50000; i++) {
        size_t size = draw_size(30), most = 127 + draw_size(22), split = draw_size(18);
        unsigned lanes = 1 + (unsigned)draw_below(IR_MAX_RAILS);
        struct ir_cut cut = ir_cut_message(size, lanes, most, split);
        size_t forced = ir_round_up(ir_divide_up(size, IR_MAX_STRIPES), IR_STRIPE_ALIGNMENT);

        require(cut.stripes >= 1 && cut.stripes <= IR_MAX_STRIPES, "%u stripes", cut.stripes);
        require(cut.stripe_bytes % IR_STRIPE_ALIGNMENT == 0, "a stripe splits a line");
        require(cut.stripe_bytes * cut.stripes >= size &&
                    cut.stripe_bytes * (cut.stripes - 1) < size,
                "%u stripes of %zu do not make %zu", cut.stripes, cut.stripe_bytes, size);
        require(cut.stripe_bytes <= ir_max(most, forced), "a stripe is too large");
        require(split < 4096 || size / split < lanes || cut.stripes >= lanes,
                "%zu bytes leave one of %u lanes idle", size, lanes);
    }
}
END_TEST

struct trial {
    unsigned lanes, candidates;
    double pace[IR_MAX_RAILS]; /* nanoseconds a byte */
    uint64_t carried[IR_MAX_RAILS];
    uint64_t total, now;
};

/* Keeps `depth` writes in flight. One in fifty of them is held up for a long time. */
static void run_trial(struct trial *trial, unsigned depth)
{
    struct ir_lane_load loads[IR_MAX_RAILS] = {0};
    struct ir_schedule schedule = {.load = loads, .memory = 100 * IR_MS};
    struct {
        struct ir_posting posting;
        uint64_t end;
    } flying[64] = {0};
    uint64_t busy_until[IR_MAX_RAILS] = {0};

    for (int i = 0; i < 20000; i++) {
        unsigned next = 0;
        for (unsigned j = 0; j < depth; j++)
            next = flying[j].end < flying[next].end ? j : next;
        if (flying[next].end) {
            trial->now = flying[next].end;
            ir_schedule_finished(&schedule, &flying[next].posting, trial->now);
        }
        size_t bytes = (128 + draw_below(128)) << 10;
        unsigned lane = ir_schedule_pick(&schedule, trial->candidates, bytes, trial->now);
        require(trial->candidates & IR_BIT(lane), "lane %u was no candidate", lane);
        busy_until[lane] =
            ir_max(busy_until[lane], trial->now) + (uint64_t)((double)bytes * trial->pace[lane]);
        flying[next].posting = ir_schedule_posted(&schedule, lane, bytes, trial->now);
        flying[next].end = busy_until[lane] + (draw_below(50) ? 0 : 200 * IR_US);
        trial->carried[lane] += bytes;
        trial->total += bytes;
    }
}

static struct trial equal_lanes(unsigned lanes)
{
    struct trial trial = {.lanes = lanes, .candidates = (unsigned)ir_first_bits(lanes)};

    for (unsigned lane = 0; lane < lanes; lane++)
        trial.pace[lane] = 0.08;
    return trial;
}

START_TEST(equal_lanes_get_equal_shares_at_any_depth)
{
    seed_draws(_i);
    struct trial trial = equal_lanes(1 + (unsigned)_i % IR_MAX_RAILS);
    if (_i >= IR_MAX_RAILS)
        trial.candidates = 1 + (unsigned)draw_below(trial.candidates);

    run_trial(&trial, 1 + (unsigned)draw_below(16));
    IR_EACH_BIT(lane, trial.candidates)
        ck_assert_double_eq_tol((double)trial.carried[lane] / (double)trial.total *
                                    __builtin_popcount(trial.candidates),
                                1, 0.1);
}
END_TEST

START_TEST(unequal_lanes_together_carry_nearly_their_sum)
{
    double sum = 0;

    seed_draws(_i);
    struct trial trial = equal_lanes(2 + (unsigned)draw_below(IR_MAX_RAILS - 1));
    for (unsigned lane = 0; lane < trial.lanes; lane++) {
        trial.pace[lane] *= (double)(1 + draw_below(10));
        sum += 1 / trial.pace[lane];
    }
    run_trial(&trial, 64);
    ck_assert_double_ge((double)trial.total / (double)trial.now, 0.9 * sum);
}
END_TEST

START_TEST(slow_lane_is_passed_over_and_later_tried_again)
{
    struct ir_lane_load loads[2] = {0};
    struct ir_schedule schedule = {.load = loads, .memory = 100 * IR_MS};
    uint64_t now = 0;

    for (unsigned i = 0; i < 2 * IR_PACE_SAMPLES; i++) {
        struct ir_posting posting = ir_schedule_posted(&schedule, i % 2, 1000, now);
        now += i % 2 ? 100 : 1000;
        ir_schedule_finished(&schedule, &posting, now);
    }
    ck_assert_uint_eq(ir_schedule_pick(&schedule, 3, 1000, now), 1);
    ck_assert_uint_eq(ir_schedule_pick(&schedule, 3, 1000, now + 2 * schedule.memory), 0);
}
END_TEST

void add_schedule_tests(TCase *tests)
{
    tcase_add_loop_test(tests, stripes_are_aligned_bounded_and_cover_the_message, 0, SEEDS);
    tcase_add_loop_test(tests, equal_lanes_get_equal_shares_at_any_depth, 0, SEEDS);
    tcase_add_loop_test(tests, unequal_lanes_together_carry_nearly_their_sum, 0, SEEDS);
    tcase_add_test(tests, slow_lane_is_passed_over_and_later_tried_again);
}
