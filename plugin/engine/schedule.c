/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/engine/schedule.h"

#include "plugin/base/containers.h"

/* A lane that was passed over for long makes up only this much. */
#define MOST_LAG (512ULL << 10)
#define SLOWNESS_UNIT 16
#define MOST_SLOWNESS 1e6
/* Rates change slowly, and comparing them costs more than choosing a lane by them. */
#define REVIEW_PERIOD (250 * IR_US)

struct ir_cut ir_cut_message(size_t size, unsigned lanes, size_t stripe_bytes, size_t split_bytes)
{
    size_t largest = ir_max(stripe_bytes / IR_STRIPE_ALIGNMENT, 1) * IR_STRIPE_ALIGNMENT;

    if (size <= largest && (lanes == 1 || size < 2 * split_bytes))
        return (struct ir_cut){.stripe_bytes = ir_round_up(size, IR_STRIPE_ALIGNMENT),
                               .stripes = 1};

    size_t stripes = ir_divide_up(size, largest);
    if (stripes > lanes)
        stripes = ir_round_up(stripes, lanes);
    else
        stripes = ir_max(stripes, ir_min(lanes, size / split_bytes));
    size_t each =
        ir_round_up(ir_divide_up(size, ir_min(stripes, IR_MAX_STRIPES)), IR_STRIPE_ALIGNMENT);
    return (struct ir_cut){.stripe_bytes = each, .stripes = (unsigned)ir_divide_up(size, each)};
}

/* In nanoseconds a byte, or 0 if unknown. A lane that was slow is forgiven, so it is tried again.
 */
static double pace(const struct ir_schedule *schedule, struct ir_lane_load *load, uint64_t now)
{
    if (!load->queued && now - load->measured > schedule->memory)
        memset(load->paces, 0, sizeof(load->paces));

    double best = load->paces[0];
    for (unsigned i = 1; i < IR_PACE_SAMPLES; i++)
        if (load->paces[i] < best)
            best = load->paces[i];
    return best;
}

static uint64_t lag(const struct ir_schedule *schedule, unsigned lane)
{
    return ir_min(schedule->most_carried - schedule->load[lane].carried, MOST_LAG);
}

/* Within a factor of two a difference may be noise, and a true one shows as a queue. */
static IR_STRETCH void review(struct ir_schedule *schedule, uint64_t lanes, uint64_t now)
{
    double paces[IR_MAX_LANES];
    double fastest = 0;

    IR_EACH_BIT(lane, lanes) {
        paces[lane] = pace(schedule, &schedule->load[lane], now);
        if (paces[lane] > 0 && (fastest == 0 || paces[lane] < fastest))
            fastest = paces[lane];
    }
    IR_EACH_BIT(lane, lanes) {
        double slowness = paces[lane] > 2 * fastest ? paces[lane] / fastest : 1;
        schedule->load[lane].slowness =
            (uint32_t)(SLOWNESS_UNIT * (slowness < MOST_SLOWNESS ? slowness : MOST_SLOWNESS));
    }
    schedule->reviewed = lanes;
    schedule->reviewed_at = now;
}

unsigned ir_schedule_pick(struct ir_schedule *schedule, uint64_t candidates, size_t bytes,
                          uint64_t now)
{
    unsigned best = (unsigned)__builtin_ctzll(candidates);
    uint64_t soonest = UINT64_MAX;

    if (candidates == IR_BIT(best))
        return best;
    if (schedule->reviewed != candidates || now - schedule->reviewed_at >= REVIEW_PERIOD)
        review(schedule, candidates, now);
    IR_EACH_BIT(lane, candidates) {
        const struct ir_lane_load *load = &schedule->load[lane];
        uint64_t finish = (load->queued + bytes) * load->slowness;
        if (finish < soonest ||
            (finish == soonest && load->carried < schedule->load[best].carried)) {
            best = (unsigned)lane;
            soonest = finish;
        }
    }
    return best;
}

struct ir_posting ir_schedule_posted(struct ir_schedule *schedule, unsigned lane, size_t bytes,
                                     uint64_t now)
{
    struct ir_lane_load *load = &schedule->load[lane];

    load->queued += bytes;
    schedule->queued += bytes;
    load->carried = schedule->most_carried - lag(schedule, lane) + bytes;
    schedule->most_carried = ir_max(schedule->most_carried, load->carried);
    return (struct ir_posting){lane, bytes, load->queued, now};
}

void ir_schedule_finished(struct ir_schedule *schedule, const struct ir_posting *posting,
                          uint64_t now)
{
    struct ir_lane_load *load = &schedule->load[posting->lane];

    ir_schedule_dropped(schedule, posting);
    if (posting->backlog <= schedule->tiny_bytes)
        return;
    load->paces[load->next_pace++ % IR_PACE_SAMPLES] =
        (double)(int64_t)(now - posting->time) / (double)(int64_t)posting->backlog;
    load->measured = now;
}

void ir_schedule_rejoined(struct ir_schedule *schedule, unsigned lane)
{
    schedule->load[lane].carried = schedule->most_carried;
    schedule->reviewed = 0;
    memset(schedule->load[lane].paces, 0, sizeof(schedule->load[lane].paces));
}

void ir_schedule_dropped(struct ir_schedule *schedule, const struct ir_posting *posting)
{
    schedule->load[posting->lane].queued -= posting->bytes;
    schedule->queued -= posting->bytes;
}
