/* SPDX-License-Identifier: Apache-2.0 */
/* Faults come in plots. Each is aimed at one stream, at a moment when that has something to lose.
 */
#include "conformance/campaign/draw.h"

struct aim {
    struct dice *dice;
    struct scenario *scenario;
    int rank, other; /* the stream's two, in either order */
    int rail, rails; /* of `rank` */
    uint64_t at;
};

/* The handshake, a transfer, the last transfer and the close, or the abort. */
static uint64_t draw_moment(struct dice *dice, const struct stream_plan *plan)
{
    uint64_t beat = DRAW_ONE_OF(dice, 0, plan->beats - 1, plan->beats / 2, plan->beats / 3,
                                dice_below(dice, plan->beats));
    uint64_t into = dice_one_in(dice, 8) ? 0 : draw_time(dice, 8 * IR_US, 1000 * IR_US);

    if (plan->aborts && dice_one_in(dice, 2))
        return plan->abort_at - ir_min(plan->abort_at, draw_time(dice, 8 * IR_US, 60 * IR_MS));
    return plan->start + beat * plan->period + into;
}

/* Past 6.2 s, a stuck connection's next retransmission is too late for a rejoin. */
static uint64_t draw_length(struct dice *dice)
{
    if (dice_one_in(dice, 25))
        return draw_time(dice, 6300 * IR_MS, dice_one_in(dice, 8) ? 70 * IR_SECOND : 8 * IR_SECOND);
    return draw_time(dice, dice_one_in(dice, 5) ? 50 * IR_US : 16 * IR_MS, 2 * IR_SECOND);
}

static struct ir_fault fault_at(const struct aim *aim, enum ir_fault_kind kind, uint64_t duration)
{
    return (struct ir_fault){.kind = kind,
                             .at = aim->at,
                             .duration = duration,
                             .rank = aim->rank,
                             .rail = aim->rail,
                             .direction = IR_DIRECTIONS};
}

static void add_outage(const struct aim *aim, uint64_t duration)
{
    struct ir_fault fault = fault_at(aim, IR_FAULT_DROP, duration);

    if (dice_one_in(aim->dice, 3))
        fault.kind = IR_FAULT_DOWN;
    else if (dice_one_in(aim->dice, 3))
        fault.direction = dice_below(aim->dice, IR_DIRECTIONS);
    fault.new_address = duration != IR_NEVER && dice_one_in(aim->dice, 8);
    scenario_add_fault(aim->scenario, fault);
}

static uint64_t draw_length_or_never(struct dice *dice)
{
    return dice_one_in(dice, 7) ? IR_NEVER : draw_length(dice);
}

static void next_rail(struct aim *aim)
{
    aim->rail = (aim->rail + 1) % aim->rails;
}

static void swap_ranks(struct aim *aim)
{
    int rank = aim->other;

    aim->other = aim->rank;
    aim->rank = rank;
    aim->rails = (int)aim->scenario->ranks[rank].rails;
    aim->rail %= aim->rails;
}

static void single(struct aim aim)
{
    if (dice_one_in(aim.dice, 5))
        aim.rank = IR_EVERY;
    add_outage(&aim, draw_length_or_never(aim.dice));
}

static void in_turn(struct aim aim)
{
    for (uint64_t turns = draw_between(aim.dice, 2, 5); turns; turns--) {
        uint64_t length = draw_time(aim.dice, 30 * IR_MS, IR_SECOND);
        add_outage(&aim, length);
        aim.at += length + draw_time(aim.dice, IR_MS, IR_SECOND);
        next_rail(&aim);
        if (dice_one_in(aim.dice, 3))
            swap_ranks(&aim);
    }
}

static void together(struct aim aim)
{
    for (int i = 1; i < aim.rails; i++) {
        next_rail(&aim);
        add_outage(&aim, draw_length_or_never(aim.dice));
    }
}

/* Each end keeps one rail, and the two are no pair. */
static void crosswise(struct aim aim)
{
    together(aim);
    swap_ranks(&aim);
    next_rail(&aim);
    aim.at += DRAW_ONE_OF(aim.dice, 0, draw_time(aim.dice, IR_MS, 100 * IR_MS));
    together(aim);
}

static void impairment(struct aim aim)
{
    struct dice *dice = aim.dice;
    struct ir_fault fault = fault_at(&aim, IR_FAULT_DELAY, draw_length_or_never(dice));

    fault.kind = DRAW_ONE_OF(dice, IR_FAULT_LOSS, IR_FAULT_REORDER, IR_FAULT_DUPLICATE,
                             IR_FAULT_DELAY, IR_FAULT_DELAY, IR_FAULT_SLOW);
    fault.direction = DRAW_ONE_OF(dice, IR_OUTGOING, IR_INCOMING, IR_DIRECTIONS);
    if (fault.kind == IR_FAULT_DELAY)
        fault.time = draw_time(dice, 500 * IR_US, 300 * IR_MS);
    else if (fault.kind == IR_FAULT_SLOW)
        fault.factor = DRAW_ONE_OF(dice, 3, 10, 100, 1000);
    else
        fault.chance = DRAW_ONE_OF(dice, 1, 5, 20, 50) * (IR_CERTAIN / 100);
    scenario_add_fault(aim.scenario, fault);
}

/* Stripes are still on their way over one rail when another is fenced. */
static void beside_a_laggard(struct aim aim)
{
    add_outage(&aim, draw_length(aim.dice));
    next_rail(&aim);

    struct ir_fault lag = fault_at(&aim, IR_FAULT_DELAY, draw_time(aim.dice, IR_MS, IR_SECOND));
    lag.time = draw_time(aim.dice, 2 * IR_MS, 100 * IR_MS);
    lag.direction = dice_below(aim.dice, IR_DIRECTIONS);
    scenario_add_fault(aim.scenario, lag);
}

static void flapping(struct aim aim)
{
    struct ir_fault fault = fault_at(&aim, IR_FAULT_FLAP, 0);

    fault.time = draw_time(aim.dice, 2 * IR_MS, 500 * IR_MS);
    fault.duration = fault.time * draw_between(aim.dice, 2, 20);
    scenario_add_fault(aim.scenario, fault);
}

/* Mostly well within the peer timeout, and now and then beyond it. */
static uint64_t draw_absence(const struct aim *aim)
{
    uint64_t timeout = ir_min(aim->scenario->settings.peer_timeout, 30 * IR_SECOND);

    if (dice_one_in(aim->dice, 6))
        return DRAW_ONE_OF(aim->dice, IR_NEVER, timeout + IR_SECOND,
                           timeout - 100 * IR_MS + draw_time(aim->dice, IR_MS, 200 * IR_MS));
    return draw_time(aim->dice, 4 * IR_MS, timeout / 4);
}

static void total_outage(struct aim aim)
{
    aim.rail = IR_EVERY;
    add_outage(&aim, draw_absence(&aim));
}

static void pause_rank(struct aim aim)
{
    aim.rail = IR_EVERY;
    scenario_add_fault(aim.scenario, fault_at(&aim, IR_FAULT_PAUSE, draw_absence(&aim)));
}

/* As when a scheduler suspends a job: however long that lasts, it is no reason to fail. */
static void pause_all(struct aim aim)
{
    uint64_t timeout = ir_min(aim.scenario->settings.peer_timeout, 30 * IR_SECOND);

    aim.rank = aim.rail = IR_EVERY;
    scenario_add_fault(aim.scenario, fault_at(&aim, IR_FAULT_PAUSE,
                                              draw_time(aim.dice, timeout / 2, 2 * timeout)));
}

static void death(struct aim aim)
{
    aim.rail = IR_EVERY;
    scenario_add_fault(aim.scenario, fault_at(&aim, IR_FAULT_DIE, IR_NEVER));
}

typedef void plot(struct aim aim);

static void in_a_recovery(struct aim aim)
{
    static plot *const sequels[] = {single, single, single, impairment, total_outage, pause_rank};

    add_outage(&aim, draw_length(aim.dice));
    aim.at += draw_between(aim.dice, 10000, 45000) * IR_US;
    next_rail(&aim);
    if (dice_one_in(aim.dice, 2))
        swap_ranks(&aim);
    sequels[dice_below(aim.dice, IR_COUNT(sequels))](aim);
}

static struct aim take_aim(struct dice *dice, struct scenario *scenario)
{
    const struct stream_plan *plan = &scenario->streams[dice_below(dice, scenario->stream_count)];
    enum side side = dice_below(dice, SIDES);
    struct aim aim = {.dice = dice,
                      .scenario = scenario,
                      .rank = (int)stream_rank(plan, side),
                      .other = (int)stream_rank(plan, !side)};

    aim.rails = (int)scenario->ranks[aim.rank].rails;
    aim.rail = (int)dice_below(dice, aim.rails);
    aim.at = draw_moment(dice, plan);
    return aim;
}

void draw_faults(struct dice *dice, struct scenario *scenario)
{
    static plot *const plots[] = {
        single,           single,           single,        single,
        in_turn,          in_turn,          together,      crosswise,
        crosswise,        in_a_recovery,    in_a_recovery, in_a_recovery,
        impairment,       impairment,       impairment,    flapping,
        beside_a_laggard, beside_a_laggard, pause_rank,    pause_rank,
        total_outage,     total_outage,     death,         pause_all,
    };
    uint64_t count = dice_one_in(dice, 30) ? 0 : DRAW_ONE_OF(dice, 1, 1, 1, 2, 2, 3);

    while (count--) {
        struct aim aim = take_aim(dice, scenario);
        plots[dice_below(dice, IR_COUNT(plots))](aim);
    }
}
