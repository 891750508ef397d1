/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/nccl/tuner.h"

#include <dlfcn.h>
#include <stdio.h>

struct tuner tuner_find(void *library, int version)
{
    char symbol[32];

    snprintf(symbol, sizeof(symbol), "ncclTunerPlugin_v%d", version);
    return (struct tuner){.version = version, .table = dlsym(library, symbol)};
}

nccl_result tuner_init(struct tuner *tuner, size_t ranks, size_t nodes, nccl_logger logger)
{
    int nvlink_domains[3] = {(int)nodes, (int)(ranks / nodes), (int)(ranks / nodes)};
    double constants[144] = {0};

    if (tuner->version < 5)
        return tuner->v2->init(ranks, nodes, logger, &tuner->context);
    return tuner->v5->init(&tuner->context, 1, ranks, nodes, logger, nvlink_domains, constants);
}

static nccl_result edit_v2(const struct tuner *tuner, const struct ir_operation *operation,
                           const struct ir_costs *costs, int *channels)
{
    int algorithm = -1, protocol = -1;
    nccl_result result =
        tuner->v2->choose(tuner->context, operation->collective, operation->bytes, 0, 0,
                          operation->grouped, &algorithm, &protocol, channels);
    int cell = algorithm * costs->protocols + protocol;

    if (algorithm >= 0 && protocol >= 0 && costs->cells[cell] != IR_RULED_OUT)
        costs->cells[cell] = 0;
    return result;
}

nccl_result tuner_edit(const struct tuner *tuner, const struct ir_operation *operation,
                       const struct ir_costs *costs, int *channels)
{
    if (tuner->version == 2)
        return edit_v2(tuner, operation, costs, channels);
    if (tuner->version == 3)
        return tuner->v3->choose(tuner->context, operation->collective, operation->bytes,
                                 operation->grouped, costs->cells, costs->algorithms,
                                 costs->protocols, channels);
    return tuner->v4->choose(tuner->context, operation->collective, operation->bytes,
                             operation->grouped, costs->cells, costs->algorithms, costs->protocols,
                             0, channels);
}

nccl_result tuner_finalize(const struct tuner *tuner)
{
    return tuner->v2->finalize(tuner->context);
}
