/* SPDX-License-Identifier: Apache-2.0 */
/* Seeded random numbers (SplitMix64), so that ranks can agree on a script without talking. */
#ifndef SUITE_HARNESS_DICE_H
#define SUITE_HARNESS_DICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct dice {
    uint64_t state;
};

static inline uint64_t dice_roll(struct dice *dice)
{
    uint64_t bits = dice->state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Each stream of a seed is unrelated to the others. */
static inline struct dice dice_from(uint64_t seed, uint64_t stream)
{
    struct dice dice = {seed};

    dice.state = dice_roll(&dice) + stream;
    return (struct dice){dice_roll(&dice)};
}

static inline unsigned dice_below(struct dice *dice, size_t bound)
{
    return (unsigned)(dice_roll(dice) % bound);
}

static inline bool dice_one_in(struct dice *dice, unsigned chances)
{
    return dice_below(dice, chances) == 0;
}

static inline void dice_fill(struct dice *dice, uint8_t *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = (uint8_t)dice_roll(dice);
}

#endif
