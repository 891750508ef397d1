/* SPDX-License-Identifier: Apache-2.0 */
/* From a seed to a scenario. */
#ifndef CAMPAIGN_DRAW_H
#define CAMPAIGN_DRAW_H

#include "conformance/campaign/scenario.h"
#include "conformance/suite/harness/dice.h"

/* What the user has fixed. 0 or NULL leaves it to the seed. */
struct overrides {
    const char *const *profile; /* in sim_profile_names */
    unsigned ranks, rails;
    unsigned machine_nics; /* if not 0, the shipped library runs, and nothing can tune it */
    const struct ir_script *script;
    unsigned least_ranks, least_rails; /* so that all that the script names exists */
};

/* Fails if the script names a rank or a rail that the overrides rule out. */
ir_status draw_adopt_script(struct overrides *overrides, const struct ir_script *script,
                            struct ir_cause *why);
struct scenario draw_scenario(uint64_t seed, const struct overrides *overrides);

/* The parts of that. */
void draw_workload(struct dice *dice, struct scenario *scenario);
void draw_faults(struct dice *dice, struct scenario *scenario);

#define DRAW_ONE_OF(dice, ...)                                                                     \
    ((const uint64_t[]){__VA_ARGS__})[dice_below(dice, IR_COUNT(((const uint64_t[]){__VA_ARGS__})))]

static inline uint64_t draw_between(struct dice *dice, uint64_t least, uint64_t most)
{
    return least + dice_roll(dice) % (most - least + 1);
}

/* Whole microseconds, with each doubling from `least` to `most` as likely as the next. */
static inline uint64_t draw_time(struct dice *dice, uint64_t least, uint64_t most)
{
    uint64_t floor = least << dice_below(dice, 64 - __builtin_clzll(most / least));

    return draw_between(dice, floor, ir_min(2 * floor, most)) / IR_US * IR_US;
}

#endif
