/* SPDX-License-Identifier: Apache-2.0 */
/* Calls a tuner's table of any version, as NCCL's own adapters do. */
#ifndef CONFORMANCE_NCCL_TUNER_H
#define CONFORMANCE_NCCL_TUNER_H

#include "plugin/abi/nccl_tuner.h"
#include "plugin/tuner/tuner.h"

enum {
    TUNER_OLDEST = 2,
    TUNER_NEWEST = 6,
};

/* One communicator's. */
struct tuner {
    int version;
    union {
        const void *table;
        const struct nccl_tuner_v2 *v2;
        const struct nccl_tuner_v3 *v3;
        const struct nccl_tuner_v4 *v4;
        const struct nccl_tuner_v5 *v5;
    };
    void *context;
};

/* Its table is NULL if the library lacks that version. */
struct tuner tuner_find(void *library, int version);

nccl_result tuner_init(struct tuner *tuner, size_t ranks, size_t nodes, nccl_logger logger);
/* What version 2 names is given a cost of 0, unless it is ruled out. */
nccl_result tuner_edit(const struct tuner *tuner, const struct ir_operation *operation,
                       const struct ir_costs *costs, int *channels);
nccl_result tuner_finalize(const struct tuner *tuner);

#endif
