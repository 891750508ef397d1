/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/job/runtime.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "conformance/guest/guest.h"

static void find(void *library, const char *name, void *pointer, const char **missing)
{
    void *symbol = dlsym(library, name);

    memcpy(pointer, &symbol, sizeof(symbol));
    if (!symbol)
        *missing = name;
}

#define FIND(name, parameters) find(library, #name, &calls->name, &missing);

ir_status job_find_nccl(void *library, struct job_nccl *calls, struct ir_cause *why)
{
    const char *missing = NULL;

    JOB_NCCL_CALLS(FIND)
    return missing ? ir_fail(why, IR_INVALID, "NCCL has no %s", missing) : IR_OK;
}

ir_status job_find_cuda(void *library, struct job_cuda *calls, struct ir_cause *why)
{
    const char *missing = NULL;

    JOB_CUDA_CALLS(FIND)
    return missing ? ir_fail(why, IR_INVALID, "CUDA's driver has no %s", missing) : IR_OK;
}

static ir_status probe(const struct job_cuda *cuda, struct ir_cause *why)
{
    int device, mode = 0, result = cuda->cuInit(0);

    if (!result)
        result = cuda->cuDeviceGet(&device, 0);
    if (!result)
        result = cuda->cuDeviceGetAttribute(&mode, JOB_CUDA_COMPUTE_MODE, device);
    if (result)
        return ir_fail(why, IR_INVALID, "there is no GPU: CUDA's driver gives error %d", result);
    return mode ? ir_fail(why, IR_INVALID, "the GPU's compute mode forbids two processes") : IR_OK;
}

/* In a child, because CUDA does not work in the fork of a process that has started it. */
ir_status job_probe_gpu(const struct job_cuda *cuda, struct ir_cause *why)
{
    struct ir_cause *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    ck_assert_ptr_ne(shared, MAP_FAILED);
    pid_t child = cli_fork();
    if (child == 0)
        _exit(probe(cuda, shared));
    int status = await_exit(child);
    ck_assert_msg(status == IR_OK || status == IR_INVALID, "the probe ended with %d", status);
    *why = *shared;
    munmap(shared, sizeof(*shared));
    return (ir_status)status;
}
