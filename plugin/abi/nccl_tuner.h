/* SPDX-License-Identifier: Apache-2.0 */
/* Our own declarations of NCCL's tuner interface, versions 2 to 6. layout.c pins every offset. */
#ifndef IR_ABI_NCCL_TUNER_H
#define IR_ABI_NCCL_TUNER_H

#include "plugin/abi/nccl_net.h"

typedef nccl_result nccl_tuner_init_v2(size_t ranks, size_t nodes, nccl_logger logger,
                                       void **context);
/* `nvlink_domains` and `constants` are NCCL's own structs, which we neither read nor change. */
typedef nccl_result nccl_tuner_init_v5(void **context, uint64_t comm_id, size_t ranks, size_t nodes,
                                       nccl_logger logger, void *nvlink_domains, void *constants);

/* Outputs that are left alone stay with NCCL. */
typedef nccl_result nccl_tuner_choose_v2(void *context, int collective, size_t bytes,
                                         int has_collnet, int has_nvls, int grouped, int *algorithm,
                                         int *protocol, int *channels);
/* NCCL calls `costs` a float **, but passes one flat array with a row for each algorithm. */
typedef nccl_result nccl_tuner_choose_v3(void *context, int collective, size_t bytes, int grouped,
                                         float *costs, int algorithms, int protocols,
                                         int *channels);
typedef nccl_result nccl_tuner_choose_v4(void *context, int collective, size_t bytes, int grouped,
                                         float *costs, int algorithms, int protocols,
                                         int registered, int *channels);
typedef nccl_result nccl_tuner_chunk_v6(void *context, int collective, size_t bytes, int algorithm,
                                        int protocol, int channels, size_t *chunk_bytes);

#define NCCL_TUNER_ENTRIES(init_version, choose_version)                                           \
    const char *name;                                                                              \
    nccl_tuner_init_##init_version *init;                                                          \
    nccl_tuner_choose_##choose_version *choose;                                                    \
    nccl_close_v6 *finalize

struct nccl_tuner_v2 {
    NCCL_TUNER_ENTRIES(v2, v2);
};

struct nccl_tuner_v3 {
    NCCL_TUNER_ENTRIES(v2, v3);
};

struct nccl_tuner_v4 {
    NCCL_TUNER_ENTRIES(v2, v4);
};

struct nccl_tuner_v5 {
    NCCL_TUNER_ENTRIES(v5, v4);
};

struct nccl_tuner_v6 {
    NCCL_TUNER_ENTRIES(v5, v4);
    nccl_tuner_chunk_v6 *chunk; /* optional */
};

/* The symbols that NCCL looks up. */
#pragma GCC visibility push(default)
extern const struct nccl_tuner_v2 ncclTunerPlugin_v2;
extern const struct nccl_tuner_v3 ncclTunerPlugin_v3;
extern const struct nccl_tuner_v4 ncclTunerPlugin_v4;
extern const struct nccl_tuner_v5 ncclTunerPlugin_v5;
extern const struct nccl_tuner_v6 ncclTunerPlugin_v6;
#pragma GCC visibility pop

#endif
