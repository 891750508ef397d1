/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The exported tuner tables. NCCL takes them from this library even when it uses another network,
 * and initialises a communicator's tuner after its network and finalizes it before.
 */
#include <stdlib.h>
#include <strings.h>

#include "plugin/abi/nccl_tuner.h"
#include "plugin/abi/process.h"
#include "plugin/base/environment.h"

struct context {
    struct ir_tuner tuner;
    bool has_warned;
};

/* To carry on with no tuner would make this rank differ from the others. */
static nccl_result init_v2(size_t ranks, size_t nodes, nccl_logger logger, void **out)
{
    struct context *context = calloc(1, sizeof(*context));

    *out = context;
    if (!context) {
        if (logger)
            logger(NCCL_LOG_WARN, ~0UL, __FILE__, __LINE__, "NET/ironrail: tuner: out of memory");
        return NCCL_SYSTEM_ERROR;
    }
    context->tuner = ir_process_tuner(ir_host_process(), logger, ranks, nodes);
    return NCCL_SUCCESS;
}

static nccl_result init_v5(void **context, uint64_t comm_id, size_t ranks, size_t nodes,
                           nccl_logger logger, void *nvlink_domains, void *constants)
{
    (void)comm_id, (void)nvlink_domains, (void)constants;
    return init_v2(ranks, nodes, logger, context);
}

static nccl_result finalize(void *context)
{
    free(context);
    return NCCL_SUCCESS;
}

/* The count of channels is always NCCL's. */
static nccl_result choose_v3(void *opaque, int collective, size_t bytes, int grouped, float *cells,
                             int algorithms, int protocols, int *channels)
{
    struct ir_operation operation = {collective, bytes, grouped};
    struct ir_costs costs = {cells, algorithms, protocols};
    struct context *context = opaque;

    (void)channels;
    if (ir_tune(&context->tuner, &operation, &costs) || context->has_warned)
        return NCCL_SUCCESS;
    context->has_warned = true;
    ir_warn(&ir_host_process()->log,
            "NCCL has only LL or LL128 left for a collective, and this fabric does not keep their "
            "lines whole; allow Simple in NCCL_PROTO");
    return NCCL_SUCCESS;
}

static nccl_result choose_v4(void *context, int collective, size_t bytes, int grouped, float *cells,
                             int algorithms, int protocols, int registered, int *channels)
{
    (void)registered;
    return choose_v3(context, collective, bytes, grouped, cells, algorithms, protocols, channels);
}

/*
 * Version 2 is shown no costs, and NCCL 2.21 obeys it even against NCCL_ALGO and NCCL_PROTO. These
 * are the cells that NCCL is sure to allow, all at one cost. False if that cannot be known.
 */
static bool imagine_costs(int collective, bool has_nvls, float cells[][IR_PROTOCOLS])
{
    const char *protocols = ir_environment_find(ir_host_environment(), "NCCL_PROTO");

    if (ir_environment_find(ir_host_environment(), "NCCL_ALGO") ||
        (protocols && strcasecmp(protocols, "simple") != 0))
        return false;
    for (int algorithm = 0; algorithm < IR_ALGORITHMS; algorithm++) {
        bool reduces = collective == IR_ALL_REDUCE;
        bool general = algorithm == IR_RING || (algorithm == IR_TREE && reduces);
        bool switched = algorithm == IR_NVLS_TREE && reduces && has_nvls;

        cells[algorithm][IR_LL] = general && !protocols ? 1 : IR_RULED_OUT;
        cells[algorithm][IR_LL128] = IR_RULED_OUT;
        cells[algorithm][IR_SIMPLE] = general || switched ? 1 : IR_RULED_OUT;
    }
    return true;
}

/* It cannot rule a protocol out without naming an algorithm too, so then the model must choose. */
static nccl_result choose_v2(void *opaque, int collective, size_t bytes, int has_collnet,
                             int has_nvls, int grouped, int *algorithm, int *protocol,
                             int *channels)
{
    float cells[IR_ALGORITHMS][IR_PROTOCOLS];
    struct ir_costs costs = {(float *)cells, IR_ALGORITHMS, IR_PROTOCOLS};
    struct ir_tuner tuner = ((struct context *)opaque)->tuner;
    bool forced = tuner.guards && !ir_environment_find(ir_host_environment(), "NCCL_PROTO");

    (void)channels;
    tuner.models = forced || (tuner.models && !has_collnet);
    if (tuner.nodes < 2 || !tuner.models || collective < 0 || collective > IR_ALL_REDUCE ||
        !imagine_costs(collective, has_nvls, cells))
        return NCCL_SUCCESS;
    ir_tune(&tuner, &(struct ir_operation){collective, bytes, grouped}, &costs);
    int cell = ir_cheapest(&costs);
    *algorithm = cell / IR_PROTOCOLS;
    *protocol = cell % IR_PROTOCOLS;
    return NCCL_SUCCESS;
}

const struct nccl_tuner_v2 ncclTunerPlugin_v2 = {"ironrail", init_v2, choose_v2, finalize};
const struct nccl_tuner_v3 ncclTunerPlugin_v3 = {"ironrail", init_v2, choose_v3, finalize};
const struct nccl_tuner_v4 ncclTunerPlugin_v4 = {"ironrail", init_v2, choose_v4, finalize};
const struct nccl_tuner_v5 ncclTunerPlugin_v5 = {"ironrail", init_v5, choose_v4, finalize};
const struct nccl_tuner_v6 ncclTunerPlugin_v6 = {"ironrail", init_v5, choose_v4, finalize, NULL};
