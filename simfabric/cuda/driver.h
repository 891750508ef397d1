/* SPDX-License-Identifier: Apache-2.0 */
/* A stand-in for NVIDIA's libcuda.so.1, on the simulated world's GPUs. */
#ifndef SIM_CUDA_DRIVER_H
#define SIM_CUDA_DRIVER_H

#include <cuda.h>

/* The header turns some of these names into those of later versions. */
#define SIM_CUDA_CALLS(X)                                                                          \
    X(cuCtxGetDevice, get_device)                                                                  \
    X(cuCtxPopCurrent, pop_context)                                                                \
    X(cuCtxPushCurrent, push_context)                                                              \
    X(cuDeviceGet, find_device)                                                                    \
    X(cuDeviceGetAttribute, describe_device)                                                       \
    X(cuDeviceGetCount, count_devices)                                                             \
    X(cuDevicePrimaryCtxGetState, describe_context)                                                \
    X(cuDevicePrimaryCtxRelease, release_context)                                                  \
    X(cuDevicePrimaryCtxRetain, retain_context)                                                    \
    X(cuFlushGPUDirectRDMAWrites, flush)                                                           \
    X(cuGetErrorName, name_error)                                                                  \
    X(cuInit, start)                                                                               \
    X(cuMemAlloc, allocate)                                                                        \
    X(cuMemFree, free_memory)                                                                      \
    X(cuMemGetAddressRange, find_allocation)                                                       \
    X(cuMemGetHandleForAddressRange, export_dmabuf)                                                \
    X(cuMemcpy, copy)                                                                              \
    X(cuPointerGetAttributes, describe_pointer)                                                    \
    X(cuStreamSynchronize, synchronize)                                                            \
    X(cuThreadExchangeStreamCaptureMode, exchange_capture_mode)

#define SIM_CUDA_ENTRY(call, entry) __typeof__(call) *(entry);
struct sim_cuda {
    SIM_CUDA_CALLS(SIM_CUDA_ENTRY)
};

/* The program's own if it has a simulated world, and otherwise that of the efa provider's module.
 */
__attribute__((visibility("default"))) const struct sim_cuda *sim_cuda_driver(void);

#endif
