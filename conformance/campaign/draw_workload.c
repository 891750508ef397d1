/* SPDX-License-Identifier: Apache-2.0 */
/* Streams in the shapes that NCCL makes, and the things that applications do to them. */
#include "conformance/campaign/draw.h"

enum {
    MOST_PEERS = 3, /* that a rank sends to in one round of an all-to-all */
    REAL_MESSAGE = 600 << 10,
};

static struct stream_plan draw_traffic(struct dice *dice, const struct settings *settings)
{
    struct stream_plan plan = {0};

    plan.beats = draw_between(dice, 1, 8);
    plan.burst = DRAW_ONE_OF(dice, 1, 1, 2, 3, 4, 10);
    plan.period = draw_time(dice, 200 * IR_US, 400 * IR_MS);
    plan.depth = DRAW_ONE_OF(dice, 1, 2, 4, 8);
    plan.group = DRAW_ONE_OF(dice, 1, 1, 1, 1, 1, 2, 4, 8);
    plan.most = settings->stripe_bytes * DRAW_ONE_OF(dice, 1, 2, 3, 4, 4, 6, 8, 12);
    plan.most += settings->small_bytes + dice_below(dice, 100);
    plan.least = DRAW_ONE_OF(dice, 0, 0, plan.most / 2, plan.most);
    plan.eager = dice_one_in(dice, 2);
    plan.shared = dice_one_in(dice, 2);
    if (!settings->stripe_bytes) {
        plan.most = REAL_MESSAGE;
        plan.depth = plan.burst = plan.group = 1;
    } else if (dice_one_in(dice, 10)) { /* only small ones, and more than their credits */
        plan.least = 0;
        plan.most = settings->small_bytes;
        plan.burst *= 8;
    } else if (dice_one_in(dice, 40)) { /* more than the most stripes */
        plan.most = settings->stripe_bytes * 70;
        plan.burst = plan.group = 1;
    }
    if (plan.group > 2)
        plan.burst = ir_divide_up(plan.burst, 3);
    return plan;
}

/* A run that is aborted between beats would have nothing in flight. */
static void draw_abort(struct dice *dice, struct stream_plan *plan)
{
    plan->aborts = draw_between(dice, 1, 3);
    plan->abort_at = plan->start + plan->period * dice_below(dice, plan->beats);
    plan->abort_at += draw_time(dice, 10 * IR_US, DRAW_ONE_OF(dice, 500 * IR_US, 100 * IR_MS));
}

static void join(struct dice *dice, struct scenario *scenario, struct stream_plan plan, size_t from,
                 size_t to)
{
    plan.from = from;
    plan.to = to;
    plan.salt = scenario->stream_count;
    plan.encore = dice_one_in(dice, scenario->stream_count + 1);
    if (dice_one_in(dice, 6))
        plan.start = draw_time(dice, 100 * IR_US, 2 * IR_SECOND);
    if (dice_one_in(dice, 12))
        draw_abort(dice, &plan);
    scenario_add_stream(scenario, plan);
    if (!dice_one_in(dice, plan.aborts ? 2 : 12))
        return;
    plan.chained = true;
    plan.aborts = plan.abort_at = 0;
    scenario_add_stream(scenario, plan);
}

typedef void shape(struct dice *dice, struct scenario *scenario, struct stream_plan plan);

static void ring(struct dice *dice, struct scenario *scenario, struct stream_plan plan)
{
    for (size_t rank = 0; rank < scenario->rank_count; rank++)
        join(dice, scenario, plan, rank, (rank + 1) % scenario->rank_count);
}

static void tree(struct dice *dice, struct scenario *scenario, struct stream_plan plan)
{
    for (size_t rank = 1; rank < scenario->rank_count; rank++) {
        join(dice, scenario, plan, rank, (rank - 1) / 2);
        join(dice, scenario, plan, (rank - 1) / 2, rank);
    }
}

static void all_to_all(struct dice *dice, struct scenario *scenario, struct stream_plan plan)
{
    size_t count = scenario->rank_count;

    plan.shared = true;
    plan.burst = ir_divide_up(plan.burst, 2);
    for (size_t rank = 0; rank < count; rank++)
        for (size_t step = 1; step < count && step <= MOST_PEERS; step++)
            join(dice, scenario, plan, rank, (rank + step) % count);
}

static void gather(struct dice *dice, struct scenario *scenario, struct stream_plan plan)
{
    for (size_t rank = 1; rank < scenario->rank_count; rank++)
        join(dice, scenario, plan, rank, (rank - 1) / 8);
}

/* A stop takes in one stream, or all that a rank has. */
static void draw_stop(struct dice *dice, struct scenario *scenario)
{
    size_t chosen = dice_below(dice, scenario->stream_count);
    const struct stream_plan *first = &scenario->streams[chosen];
    unsigned rank = stream_rank(first, dice_below(dice, SIDES));
    uint64_t at = first->start + first->period * dice_below(dice, first->beats);
    uint64_t length = draw_time(dice, 5 * IR_MS, 6 * IR_SECOND);
    bool whole_rank = dice_one_in(dice, 2);

    at += draw_time(dice, 10 * IR_US, 50 * IR_MS);
    for (size_t i = 0; i < scenario->stream_count; i++) {
        struct stream_plan *plan = &scenario->streams[i];
        uint64_t sides = (plan->from == rank) << SENDER | (plan->to == rank) << RECEIVER;
        if (sides && (whole_rank || i == chosen)) {
            plan->stops = sides;
            plan->stop_at = at;
            plan->stop_for = length;
        }
    }
}

void draw_workload(struct dice *dice, struct scenario *scenario)
{
    static shape *const shapes[] = {ring, ring, tree, all_to_all, gather, gather};
    unsigned collectives = dice_one_in(dice, 4) ? 2 : 1;

    for (unsigned i = 0; i < collectives; i++) {
        struct stream_plan plan = draw_traffic(dice, &scenario->settings);
        shapes[dice_below(dice, IR_COUNT(shapes))](dice, scenario, plan);
    }
    if (dice_one_in(dice, 6))
        draw_stop(dice, scenario);
}
