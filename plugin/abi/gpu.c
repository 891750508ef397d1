/* SPDX-License-Identifier: Apache-2.0 */
/* Whether NCCL is offered GPUDirect. Attributes can say yes where registering fails, so we try. */
#include "plugin/abi/process.h"

enum {
    SAMPLE_BYTES = 4096
};

/* A NIC that has failed says nothing of the others. */
static ir_status try_registering(struct ir_process *process, const struct ir_extent *extent,
                                 struct ir_cause *why)
{
    const struct ir_fabric_ops *ops = process->fabric->ops;
    const struct ir_planned_device *device = &process->plan.devices[0];
    ir_status status = IR_FABRIC;

    for (unsigned rail = 0; status && rail < device->rails; rail++) {
        struct ir_region *region;
        struct ir_port *port;
        status = ops->open_port(process->fabric, device->nics[rail], rail, IR_OUT, &port, why);
        if (status)
            continue;
        status = ops->register_memory(port, extent, &region, why);
        if (!status)
            process->pointer_kinds |= NCCL_PTR_CUDA | (region->by_dmabuf ? NCCL_PTR_DMABUF : 0);
        ops->close_port(port);
    }
    return status;
}

static ir_status try_sample(struct ir_process *process, struct ir_cause *why)
{
    struct ir_gpus *gpus = process->gpus;
    struct ir_extent sample;
    ir_status status = gpus->ops->allocate(gpus, -1, SAMPLE_BYTES, &sample, why);

    if (status)
        return status;
    struct ir_extent adopted = sample;
    status = gpus->ops->adopt(gpus, &adopted, why);
    if (!status) {
        status = try_registering(process, &adopted, why);
        gpus->ops->disown(gpus, &adopted);
    }
    gpus->ops->free(gpus, &sample);
    return status;
}

void ir_process_open_gpus(struct ir_process *process)
{
    struct ir_cause *why = &process->no_gpu_direct;

    process->pointer_kinds = NCCL_PTR_HOST;
    ir_status status = ir_fabric_takes_gpu_memory(process->fabric, why);
    if (!status)
        status = ir_host_open_gpus(&process->gpus, why);
    if (!status)
        status = try_sample(process, why);
    if (!status) {
        ir_info(&process->log, "GPUDirect is on, by %s",
                process->pointer_kinds & NCCL_PTR_DMABUF ? "dmabuf" : "peer memory");
        return;
    }
    /* Where the GPU and the NIC are both there, losing it is a fault that costs much speed. */
    if (process->gpus && process->instance && process->instance->gpus)
        ir_warn(&process->log, "GPUDirect is off, so NCCL stages through the host: %s", why->text);
    else
        ir_info(&process->log, "GPUDirect is off, so NCCL stages through the host: %s", why->text);
    ir_process_close_gpus(process);
}

void ir_process_close_gpus(struct ir_process *process)
{
    if (process->gpus)
        process->gpus->ops->close(process->gpus);
    process->gpus = NULL;
}
