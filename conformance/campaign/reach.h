/* SPDX-License-Identifier: Apache-2.0 */
/* What a script leaves possible between two ranks. It reads the script and asks nobody. */
#ifndef CAMPAIGN_REACH_H
#define CAMPAIGN_REACH_H

#include "conformance/campaign/scenario.h"

struct route {
    const struct scenario *scenario;
    unsigned ranks[SIDES];
    uint64_t handle_made_at;
    bool needs_handle; /* they know nothing else of each other */
    uint64_t now;
};

typedef bool route_test(const struct route *route, uint64_t time);
/* The plugin may be unable to get through: a rank does not run, or has no usable rail at a known
 * address. */
route_test route_is_troubled;
/* The same, while either rank runs, so that a timeout can be running too. */
route_test route_is_strained;
/* It may be able to: both run, or have since, and each has some way out and some way in. */
route_test route_is_passable;

struct spell {
    uint64_t total; /* how long the test held */
    uint64_t last;  /* when it last did; the start, if never */
};
struct spell route_spell(const struct route *route, route_test *test, uint64_t from, uint64_t to);

/* Every rail of a rank is between addresses, so that no port may open there. */
bool reach_lacks_address(const struct scenario *scenario, unsigned rank, uint64_t time);
/* When a rank dies or stops for good, or IR_NEVER. */
uint64_t reach_gone_at(const struct scenario *scenario, unsigned rank);
/* When the last fault of a rank begins or ends. */
uint64_t reach_calm_at(const struct scenario *scenario, unsigned rank);
/* When the first fault of one of its rails begins, or IR_NEVER. */
uint64_t reach_first_rail_fault(const struct scenario *scenario, unsigned rank);
bool reach_ends_sound(const struct scenario *scenario, unsigned rank, unsigned rail);
/* The most that the script can add to a round trip. */
uint64_t reach_longest_delay(const struct scenario *scenario);

static inline bool fault_hits_rank(const struct ir_fault *fault, unsigned rank)
{
    return fault->rank == IR_EVERY || fault->rank == (int)rank;
}

#endif
