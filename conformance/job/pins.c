/* SPDX-License-Identifier: Apache-2.0 */
/* Holds runtime.h against NCCL's and CUDA's own headers, where those are installed. */
#include "conformance/job/runtime.h"

#if __has_include(<cuda.h>)
#include <cuda.h>

_Static_assert((int)CUDA_ERROR_NOT_READY == JOB_CUDA_NOT_READY, "not ready");
_Static_assert((int)CU_DEVICE_ATTRIBUTE_COMPUTE_MODE == JOB_CUDA_COMPUTE_MODE, "compute mode");
_Static_assert(CU_COMPUTEMODE_DEFAULT == 0, "shared");
_Static_assert(sizeof(CUdeviceptr) == sizeof(void *), "an address");
_Static_assert(sizeof(CUdevice) == sizeof(int), "a device");
#endif

#if __has_include(<nccl.h>) && __has_include(<cuda_runtime.h>) && __has_include(<crt/host_config.h>)
#include <nccl.h>

_Static_assert((int)ncclUint32 == JOB_NCCL_UINT32, "type");
_Static_assert((int)ncclSum == JOB_NCCL_SUM, "operation");
_Static_assert(sizeof(ncclUniqueId) == sizeof(struct job_id), "id");
#endif
