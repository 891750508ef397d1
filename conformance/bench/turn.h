/* SPDX-License-Identifier: Apache-2.0 */
/* One burst of traffic between two ranks, which ends with a message to the leader, or to itself. */
#ifndef CONFORMANCE_BENCH_TURN_H
#define CONFORMANCE_BENCH_TURN_H

#include "conformance/bench/fifo.h"
#include "conformance/bench/options.h"

struct turn {
    struct fifo *fifo;
    enum benchmark benchmark; /* a stream from the leader or to itself, or else round trips */
    bool leads;
    size_t size;
    long messages;
    bool checked; /* fill each message, and compare every byte */

    double seconds; /* what it took */
    uint64_t wrong; /* bytes */
};

ir_status turn_take(struct turn *turn, struct ir_cause *why);

#endif
