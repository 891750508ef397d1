/* SPDX-License-Identifier: Apache-2.0 */
/* The catalogue of cases, and the scenes that several of its groups share. */
#ifndef SUITE_CASES_CASES_H
#define SUITE_CASES_CASES_H

#include "conformance/suite/harness/flow.h"
#include "conformance/suite/harness/warnings.h"
#include "simfabric/sim.h"

extern const struct case_group *const case_groups[]; /* ends with NULL */

/* A run on GPUs is not begun unless this passes. */
extern const struct test_case gpu_is_usable;

/* Large messages that keep coming, so that there is always something in flight. */
extern const struct plan endless_stream;

/* Skips unless the plugin groups receives. Returns how many buffers a group can have. */
unsigned need_groups(void);

/* Opens a flow from SENDER whose receives are all posted before its first send. */
struct flow *flow_open_and_fill(const struct plan *plan);

/* Carries one large message, so that the device has made whatever it makes at first use and keeps.
 */
void warm_up(struct channel *channel);

/* Both ends of a connection from this rank to itself: the sending one, then the receiving one. */
void connect_to_self(struct channel *ends[2]);

/* An error must come within the short timeout, which only the simulator can time exactly. */
void expect_within_timeout(uint64_t since);

/* The plugin's next init starts from nothing, as in a new process. */
void start_afresh(void);

#endif
