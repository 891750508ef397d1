/* SPDX-License-Identifier: Apache-2.0 */
/* The GPU runtime that the simulated build gets in place of CUDA. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "simfabric/world.h"

struct runtime {
    struct ir_gpus base;
    long allocations, dmabufs;
};

static struct runtime *runtime_of(struct ir_gpus *gpus)
{
    return IR_CONTAINER(gpus, struct runtime, base);
}

bool sim_gpu_has(enum sim_gpu_feature feature)
{
    return !(sim.profile.gpu_lacks & feature);
}

static void export(struct ir_extent *extent, struct ir_cause *why)
{
    size_t page = (size_t)getpagesize(), offset = (uintptr_t)extent->base % page;

    extent->offset = offset;
    extent->dmabuf =
        sim_gpu_export((char *)extent->base - offset, ir_round_up(offset + extent->length, page));
    extent->has_dmabuf = extent->dmabuf >= 0;
    if (!extent->has_dmabuf)
        ir_cause_set(why, "the GPU's driver exports no dmabuf");
}

static ir_status adopt(struct ir_gpus *gpus, struct ir_extent *extent, struct ir_cause *why)
{
    struct ir_extent allocation;

    if (!sim_gpu_find(extent->base, &allocation))
        return ir_fail(why, IR_INVALID, "the buffer is not in a GPU's memory");
    if (extent->has_dmabuf) {
        int duplicate = fcntl(extent->dmabuf, F_DUPFD_CLOEXEC, 0);
        if (duplicate < 0)
            return ir_fail(why, errno == EBADF ? IR_INVALID : IR_EXHAUSTED,
                           "cannot keep the dmabuf's descriptor %d: %m", extent->dmabuf);
        extent->dmabuf = duplicate;
    } else {
        export(extent, why);
    }
    extent->on_gpu = true;
    extent->gpu = allocation.gpu;
    runtime_of(gpus)->dmabufs += extent->has_dmabuf;
    return IR_OK;
}

static void disown(struct ir_gpus *gpus, struct ir_extent *extent)
{
    if (extent->has_dmabuf && close(extent->dmabuf))
        sim_violate("rank %u closed a dmabuf twice", sim_entered());
    runtime_of(gpus)->dmabufs -= extent->has_dmabuf;
    extent->has_dmabuf = false;
}

static ir_status allocate(struct ir_gpus *gpus, int gpu, size_t length, struct ir_extent *extent,
                          struct ir_cause *why)
{
    ir_status status = sim_call_status(sim.entered, SIM_GPU_ALLOCATE, why);

    if (status)
        return status;
    if (gpu < -1 || gpu >= SIM_GPUS)
        return ir_fail(why, IR_INVALID, "there is no GPU %d", gpu);
    gpu = gpu < 0 ? 0 : gpu;
    *extent = (struct ir_extent){
        .base = sim_gpu_allocate(gpu, length), .length = length, .on_gpu = true, .gpu = gpu};
    runtime_of(gpus)->allocations++;
    return IR_OK;
}

static void free_memory(struct ir_gpus *gpus, const struct ir_extent *extent)
{
    sim_gpu_free(extent->base);
    runtime_of(gpus)->allocations--;
}

static ir_status copy(struct ir_gpus *gpus, int gpu, void *to, const void *from, size_t length,
                      struct ir_cause *why)
{
    struct ir_extent allocation;

    (void)gpus;
    if (!(sim_gpu_find(to, &allocation) || sim_gpu_find(from, &allocation)) ||
        allocation.gpu != gpu)
        return ir_fail(why, IR_INVALID, "neither side of the copy is on GPU %d", gpu);
    sim_gpu_copy(to, from, length);
    return IR_OK;
}

static ir_status flush(struct ir_gpus *gpus, int gpu, struct ir_cause *why)
{
    (void)gpus;
    if (!sim_gpu_has(SIM_GPU_FLUSH))
        return ir_fail(why, IR_FABRIC, "GPU %d cannot flush remote writes", gpu);
    sim_gpu_flush(gpu);
    return IR_OK;
}

static void close_runtime(struct ir_gpus *gpus)
{
    struct runtime *runtime = runtime_of(gpus);

    if (runtime->allocations || runtime->dmabufs)
        sim_violate("rank %u closed the GPU runtime with %ld allocations and %ld dmabufs held",
                    sim_entered(), runtime->allocations, runtime->dmabufs);
    free(runtime);
}

ir_status sim_open_gpus(struct ir_gpus **gpus, struct ir_cause *why)
{
    static const struct ir_gpu_ops ops = {
        .adopt = adopt,
        .disown = disown,
        .allocate = allocate,
        .free = free_memory,
        .copy = copy,
        .flush = flush,
        .close = close_runtime,
    };

    if (!sim_gpu_has(SIM_GPU_DRIVER))
        return ir_fail(why, IR_FABRIC, "this machine has no GPU driver");
    struct runtime *runtime = sim_alloc(sizeof(*runtime));
    runtime->base.ops = &ops;
    *gpus = &runtime->base;
    return IR_OK;
}
