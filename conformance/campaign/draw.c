/* SPDX-License-Identifier: Apache-2.0 */
/* Settings and ranks. Stripes are tiny, so that few bytes take every path that many would. */
#include "conformance/campaign/draw.h"

#include "conformance/nccl/net.h"
#include "simfabric/sim.h"

enum part {
    SETTINGS,
    RANKS,
    WORKLOAD,
    FAULTS,
    MEMORY,
};

static void draw_settings(struct dice *dice, bool tunable, struct settings *settings)
{
    settings->profile = DRAW_ONE_OF(dice, 0, 0, 1, 1, 2);
    settings->peer_timeout = DRAW_ONE_OF(dice, 4 * IR_SECOND, 4 * IR_SECOND, 4 * IR_SECOND,
                                         10 * IR_SECOND, 10 * IR_SECOND, 30 * IR_SECOND, IR_NEVER);
    settings->poll = DRAW_ONE_OF(dice, 5 * IR_US, 20 * IR_US, 20 * IR_US, 100 * IR_US);
    settings->close_delay = dice_one_in(dice, 4) ? 0 : draw_time(dice, 100 * IR_US, 500 * IR_MS);
    if (!tunable)
        settings->profile = 0;
    if (!tunable || dice_one_in(dice, 400))
        return; /* the sizes of a real job */
    settings->small_bytes = DRAW_ONE_OF(dice, 8, 64, 256, 1024);
    settings->stripe_bytes = DRAW_ONE_OF(dice, 128, 256, 512, 1024);
    settings->split_bytes = DRAW_ONE_OF(dice, 128, settings->stripe_bytes);
    settings->write_credits = DRAW_ONE_OF(dice, 0, 0, 0, 64, 96);
    settings->small_streak = DRAW_ONE_OF(dice, 0, 0, 1, 2);
    settings->mtu = DRAW_ONE_OF(dice, settings->stripe_bytes / 2, 4096);
    settings->mbps = DRAW_ONE_OF(dice, 0, 200, 1000, 5000);
    settings->write_queue = DRAW_ONE_OF(dice, 0, 0, 0, 4, 16);
    settings->late_release = dice_one_in(dice, 2);
}

static uint64_t draw_first_count(struct dice *dice)
{
    uint64_t wrap = DRAW_ONE_OF(dice, IR_BIT(16), IR_BIT(31), IR_BIT(32), IR_BIT(63), 0);

    return dice_one_in(dice, 2) ? 0 : wrap - draw_between(dice, 1, 40);
}

static void draw_ranks(struct dice *dice, const struct overrides *overrides,
                       struct scenario *scenario)
{
    uint64_t count = DRAW_ONE_OF(dice, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 4, 4, 6);
    uint64_t rails = dice_one_in(dice, 60) ? IR_MAX_RAILS
                                           : DRAW_ONE_OF(dice, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 4);
    bool unequal = dice_one_in(dice, 5), hasty = dice_one_in(dice, 3);

    count = ir_max(count, overrides->least_ranks);
    for (unsigned i = 0; i < (overrides->ranks ? overrides->ranks : count); i++) {
        struct rank_plan rank = {0};
        rank.rails = ir_max(unequal ? draw_between(dice, 1, 4) : rails, overrides->least_rails);
        if (overrides->rails)
            rank.rails = overrides->rails;
        if (overrides->machine_nics)
            rank.rails = ir_min(rank.rails, overrides->machine_nics);
        rank.version = draw_between(dice, NET_OLDEST, NET_NEWEST);
        rank.fused = rank.version >= (rank.rails > 4 ? 12 : 9) && dice_one_in(dice, 3);
        if (overrides->machine_nics && rank.rails > overrides->machine_nics / 2)
            rank.fused = false; /* it would span both NUMA nodes */
        rank.first_count = draw_first_count(dice);
        rank.leaves_early = hasty && !dice_one_in(dice, 4);
        scenario_add_rank(scenario, rank);
    }
}

/* A third of the runs keep to the host, a third to GPUs, and the rest mix the two. */
static void draw_memory(struct dice *dice, struct scenario *scenario)
{
    const uint64_t both = IR_BIT(SENDER) | IR_BIT(RECEIVER);
    bool mixed = dice_one_in(dice, 3);

    if (!scenario_has_gpus(scenario) || (!mixed && dice_one_in(dice, 2)))
        return;
    scenario->settings.gpu_access = DRAW_ONE_OF(dice, BY_EITHER, BY_DMABUF, BY_PEER_MEMORY);
    for (size_t i = 0; i < scenario->stream_count; i++)
        scenario->streams[i].on_gpu =
            mixed ? DRAW_ONE_OF(dice, 0, IR_BIT(SENDER), IR_BIT(RECEIVER), IR_BIT(RECEIVER), both)
                  : both;
}

/* With no peer timeout, a call would rightly wait for ever on what never comes back. */
static bool needs_timeout(const struct scenario *scenario)
{
    for (size_t i = 0; i < scenario->script.count; i++)
        if (scenario->script.faults[i].duration == IR_NEVER ||
            scenario->script.faults[i].new_address)
            return true;
    for (size_t i = 0; i < scenario->rank_count; i++)
        if (scenario->ranks[i].leaves_early)
            return true;
    return false;
}

ir_status draw_adopt_script(struct overrides *overrides, const struct ir_script *script,
                            struct ir_cause *why)
{
    int ranks = overrides->ranks ? (int)overrides->ranks : SCENARIO_MAX_RANKS;
    int rails = overrides->rails ? (int)overrides->rails : IR_MAX_RAILS;

    overrides->script = script;
    overrides->least_rails = 2;
    for (size_t i = 0; i < script->count; i++) {
        const struct ir_fault *fault = &script->faults[i];
        if (fault->rank >= ranks || fault->rail >= rails)
            return ir_fail(why, IR_INVALID,
                           "line %u of the script: expected a rank below %d and a rail below %d",
                           fault->line, ranks, rails);
        overrides->least_ranks = ir_max(overrides->least_ranks, fault->rank + 1);
        overrides->least_rails = ir_max(overrides->least_rails, fault->rail + 1);
    }
    return IR_OK;
}

/* A user's script may strike at any time, so it must find traffic for as long as it runs. */
static void play_along(struct scenario *scenario, const struct ir_script *script)
{
    scenario_set_script(scenario, script);
    for (size_t i = 0; i < scenario->stream_count; i++)
        scenario->streams[i].encore = true;
}

struct scenario draw_scenario(uint64_t seed, const struct overrides *overrides)
{
    struct scenario scenario = {.settings.seed = seed};
    struct dice dice = dice_from(seed, SETTINGS);

    draw_settings(&dice, !overrides->machine_nics, &scenario.settings);
    if (overrides->profile)
        scenario.settings.profile = (uint64_t)(overrides->profile - sim_profile_names);
    dice = dice_from(seed, RANKS);
    draw_ranks(&dice, overrides, &scenario);
    dice = dice_from(seed, WORKLOAD);
    draw_workload(&dice, &scenario);
    dice = dice_from(seed, MEMORY);
    draw_memory(&dice, &scenario);
    dice = dice_from(seed, FAULTS);
    if (overrides->script)
        play_along(&scenario, overrides->script);
    else
        draw_faults(&dice, &scenario);
    if (scenario.settings.peer_timeout == IR_NEVER && needs_timeout(&scenario))
        scenario.settings.peer_timeout = 30 * IR_SECOND;
    return scenario;
}
