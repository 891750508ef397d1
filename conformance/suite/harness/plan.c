/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/plan.h"

#include "conformance/nccl/proxy.h"
#include "conformance/suite/harness/dice.h"

struct plan plan_with_defaults(const struct plan *plan)
{
    static const int rank_numbers[NET_MAX_GROUP] = {1, 2, 3, 4, 5, 6, 7, 8};
    struct plan full = *plan;

    full.receives = plan->receives ? plan->receives : plan->size_count;
    full.group = plan->group ? plan->group : 1;
    full.depth = plan->depth ? plan->depth : PROXY_STEPS;
    full.depth = full.depth < full.receives ? full.depth : full.receives;
    full.tags = plan->tags ? plan->tags : rank_numbers;
    return full;
}

size_t plan_largest(const struct plan *plan)
{
    size_t largest = 0;

    for (unsigned i = 0; i < plan->size_count; i++)
        largest = plan->sizes[i] > largest ? plan->sizes[i] : largest;
    return largest;
}

/* Tags come in any order, but the k-th send with a tag fills the k-th buffer with that tag. */
static void shuffle_sends(struct step *step, struct dice *dice)
{
    unsigned filled = 0;

    for (int turn = 0; turn < step->count;) {
        int tag = step->tags[dice_below(dice, (size_t)step->count)];
        for (int place = 0; place < step->count; place++) {
            if (step->tags[place] == tag && !(filled & 1U << place)) {
                filled |= 1U << place;
                step->send_order[turn++] = place;
                break;
            }
        }
    }
}

struct step plan_step(const struct plan *plan, uint64_t identity, uint64_t index)
{
    struct dice dice = dice_from(identity, index);
    struct step step = {.count = (int)plan->group};

    if (plan->varied)
        step.count = 1 + (int)dice_below(&dice, plan->group);
    for (int place = 0; place < step.count; place++) {
        uint64_t pick = plan->varied ? dice_roll(&dice) : index * plan->group + (uint64_t)place;
        step.sizes[place] = plan->sizes[pick % plan->size_count];
        step.tags[place] = plan->tags[place];
        step.identities[place] = dice_roll(&dice);
    }
    shuffle_sends(&step, &dice);
    return step;
}
