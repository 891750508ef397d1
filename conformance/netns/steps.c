/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/netns/steps.h"

#include "conformance/netns/ring.h"
#include "conformance/suite/harness/dice.h"

enum {
    SMALL_MAX = 8192, /* what travels without a grant */
    SLACK_MAX = 4096,
    SPELL_STEPS = 16, /* so many small messages in a row turn grants off */
};

static uint64_t seed_of(const char *name)
{
    uint64_t seed = 0;

    while (*name)
        seed = dice_from(seed, (uint8_t)*name++).state;
    return seed;
}

static size_t draw_size(struct dice *dice, bool only_small, int group)
{
    if (only_small || dice_one_in(dice, 3))
        return dice_below(dice, (dice_one_in(dice, 2) ? 16 : SMALL_MAX) + 1);
    return dice_below(dice, (dice_one_in(dice, 3) ? MESSAGE_MAX : MESSAGE_MAX / 8) / group + 1);
}

struct step step_draw(const char *stream, uint64_t number, size_t fixed_size)
{
    uint64_t seed = seed_of(stream);
    struct dice dice = dice_from(seed, number), spell = dice_from(~seed, number / SPELL_STEPS);
    bool only_small = dice_one_in(&spell, 4);
    struct step step = {.count = 1};

    if (!fixed_size && dice_one_in(&dice, 4))
        step.count = 2 + (int)dice_below(&dice, NET_MAX_GROUP - 1);
    for (int i = 0; i < step.count; i++) {
        struct message *message = &step.messages[i];

        message->identity = dice_roll(&dice);
        message->size = fixed_size ? fixed_size : draw_size(&dice, only_small, step.count);
        message->room = message->size + dice_below(&dice, SLACK_MAX);
        message->tag = i;
    }
    return step;
}
