/* SPDX-License-Identifier: Apache-2.0 */
/* libcuda.so.1 itself. Each symbol resolves to the driver of the world that the NICs are in. */
#include "simfabric/cuda/driver.h"

#define FORWARD(call, entry)                                                                       \
    static __attribute__((used)) __typeof__(call) *resolve_##entry(void)                           \
    {                                                                                              \
        return sim_cuda_driver()->entry;                                                           \
    }                                                                                              \
    __attribute__((visibility("default"), ifunc("resolve_" #entry))) __typeof__(call)(call);

SIM_CUDA_CALLS(FORWARD)
