/* SPDX-License-Identifier: Apache-2.0 */
/* Two simulated ranks with the plugin loaded. Sizes and times are scaled down, so a run is short.
 */
#ifndef CONFORMANCE_FUZZ_PAIR_H
#define CONFORMANCE_FUZZ_PAIR_H

#include "conformance/fuzz/fuzz.h"
#include "conformance/nccl/proxy.h"
#include "simfabric/sim.h"

enum {
    RANKS = 2,
    MOST_RAILS = 3,
    PACKET_ROOM = 2048,
};
#define PEER_TIMEOUT (60 * IR_MS)

/* Set once a rank has been told something false. From then on only safety is required of it. */
extern bool pair_deceived;

/* The provider, the rails of each rank and the simulator's seed are the first choices. */
void pair_start(struct choices *choices);
/* Finalizes, which must not take long and must leave nothing. */
void pair_stop(void);

struct proxy *pair_enter(unsigned rank);
/* Lets time pass, and more of it the longer that nothing has happened. */
void pair_wait(bool advanced);
void pair_require_prompt(const char *call, uint64_t began);

/* A logger that only checks that each message is one line of text. */
void log_one_line(int level, unsigned long subsystems, const char *file, int line,
                  const char *format, ...) IR_PRINTF(5);

#endif
