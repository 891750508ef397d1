/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The calls of NCCL and of CUDA's driver that a job makes. They are found at run time, so that the
 * program builds without the Toolkit. Where its headers exist, pins.c holds these against them.
 */
#ifndef CONFORMANCE_JOB_RUNTIME_H
#define CONFORMANCE_JOB_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>

#include "plugin/base/status.h"

enum {
    JOB_NCCL_UINT32 = 3,
    JOB_NCCL_SUM = 0,
    JOB_CUDA_NOT_READY = 600,
    JOB_CUDA_COMPUTE_MODE = 20, /* an attribute, which is 0 if processes can share the GPU */
};

struct job_id {
    char bytes[128];
};

/* Each gives 0 for success. Handles and GPU addresses are all as wide as a pointer. */
#define JOB_NCCL_CALLS(X)                                                                          \
    X(ncclGetVersion, (int *version))                                                              \
    X(ncclGetUniqueId, (struct job_id * id))                                                       \
    X(ncclCommInitRank, (void **comm, int ranks, struct job_id id, int rank))                      \
    X(ncclCommGetAsyncError, (void *comm, int *error))                                             \
    X(ncclCommDestroy, (void *comm))                                                               \
    X(ncclAllReduce,                                                                               \
      (const void *in, void *out, size_t count, int type, int op, void *comm, void *stream))       \
    X(ncclAllGather,                                                                               \
      (const void *in, void *out, size_t count, int type, void *comm, void *stream))               \
    X(ncclSend, (const void *in, size_t count, int type, int peer, void *comm, void *stream))      \
    X(ncclRecv, (void *out, size_t count, int type, int peer, void *comm, void *stream))           \
    X(ncclGroupStart, (void))                                                                      \
    X(ncclGroupEnd, (void))

#define JOB_CUDA_CALLS(X)                                                                          \
    X(cuInit, (unsigned flags))                                                                    \
    X(cuDeviceGet, (int *device, int ordinal))                                                     \
    X(cuDeviceGetAttribute, (int *value, int attribute, int device))                               \
    X(cuDevicePrimaryCtxRetain, (void **context, int device))                                      \
    X(cuCtxSetCurrent, (void *context))                                                            \
    X(cuCtxSynchronize, (void))                                                                    \
    X(cuStreamCreate, (void **stream, unsigned flags))                                             \
    X(cuStreamQuery, (void *stream))                                                               \
    X(cuMemAlloc_v2, (void **address, size_t bytes))                                               \
    X(cuMemcpyHtoD_v2, (void *to, const void *from, size_t bytes))                                 \
    X(cuMemcpyDtoH_v2, (void *to, const void *from, size_t bytes))

#define JOB_POINTER(name, parameters)                                                              \
    int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */

struct job_nccl {
    JOB_NCCL_CALLS(JOB_POINTER)
};

struct job_cuda {
    JOB_CUDA_CALLS(JOB_POINTER)
};

/* Each takes a handle from dlopen. */
ir_status job_find_nccl(void *library, struct job_nccl *nccl, struct ir_cause *why);
ir_status job_find_cuda(void *library, struct job_cuda *cuda, struct ir_cause *why);

/* Fails unless there is a GPU that two processes can share. It leaves CUDA unstarted in this one.
 */
ir_status job_probe_gpu(const struct job_cuda *cuda, struct ir_cause *why);

#endif
