/* SPDX-License-Identifier: Apache-2.0 */
/* What the cases about failing rails share. All of it needs the simulator. */
#ifndef SUITE_CASES_OUTAGES_H
#define SUITE_CASES_OUTAGES_H

#include "conformance/suite/cases/cases.h"

/* Every rank calls this. It plays a fault script from now on, in place of the last. */
void play(const char *format, ...) IR_PRINTF(1);

/* Calls `action` just after the simulator's `count`th event from now, or never if that is 0. */
void at_event(uint64_t count, void (*action)(void));

/* An endless flow from SENDER, of messages that are written but cheap to simulate. */
extern const struct plan trickle_plan;
struct flow *trickle_open(void);
/* Moves it at a pace at which seconds are cheap. Returns its longest wait for a message. */
uint64_t trickle(struct flow *flow, uint64_t nanoseconds);
void trickle_close(struct flow *flow);

/* Trickles for a while, and checks that each of SENDER's `rails` carried an even share. */
void expect_even_shares(struct flow *flow, unsigned rails);

/* How many warnings this rank has given of a change to its rail's lane with the peer's same rail.
 */
unsigned rail_warnings(const char *change, unsigned rail);
/* The first so many, as a warning lists them. */
const char *nic_names(unsigned count);

#endif
