/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Which algorithm and protocol a collective uses. Each rank decides alone, and ranks that differ
 * hang, so an answer depends only on what they share: never on a rank's NICs or their health.
 */
#ifndef IR_TUNER_TUNER_H
#define IR_TUNER_TUNER_H

#include <stdbool.h>
#include <stddef.h>

#include "plugin/platform/instance.h"

/* These three have NCCL's numbers. A later NCCL may pass others. */
enum ir_collective {
    IR_BROADCAST,
    IR_REDUCE,
    IR_ALL_GATHER,
    IR_REDUCE_SCATTER,
    IR_ALL_REDUCE,
};

enum ir_algorithm {
    IR_TREE,
    IR_RING,
    IR_COLLNET_DIRECT,
    IR_COLLNET_CHAIN,
    IR_NVLS,
    IR_NVLS_TREE,
    IR_PAT,
    IR_ALGORITHMS,
};

enum ir_protocol {
    IR_LL,
    IR_LL128,
    IR_SIMPLE,
    IR_PROTOCOLS,
};

#define IR_RULED_OUT (-1.0F)

/* One for each communicator. With `guards` and `models` both false it changes nothing. */
struct ir_tuner {
    size_t ranks, nodes;
    bool guards; /* against LL and LL128, since the fabric does not keep lines whole */
    bool models;
    float latency_us;
    const struct ir_instance *instance; /* or NULL */
};

struct ir_operation {
    int collective;
    size_t bytes; /* of the larger of a rank's two buffers */
    int grouped;  /* operations that are launched with it, itself included */
};

/* NCCL's estimates, a row for each algorithm. It takes the least that is not negative. */
struct ir_costs {
    float *cells;
    int algorithms, protocols;
};

/* Edits the costs. False if LL or LL128 had to stay although the tuner guards against them. */
bool ir_tune(const struct ir_tuner *tuner, const struct ir_operation *operation,
             const struct ir_costs *costs);
/* The cell that NCCL would take, or -1. */
int ir_cheapest(const struct ir_costs *costs);

/* The model's time in microseconds, across two nodes or more. Negative if it has none. */
double ir_model_time(const struct ir_tuner *tuner, const struct ir_operation *operation,
                     int algorithm, int protocol);

#endif
