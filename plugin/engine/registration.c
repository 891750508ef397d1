/* SPDX-License-Identifier: Apache-2.0 */
/* A comm's memory: registering it, keeping it registered across fences, and taking it back. */
#include <stdlib.h>

#include "plugin/engine/comm.h"

static ir_status take_registration(struct ir_memory *memory, const struct ir_extent *extent,
                                   struct ir_cause *why)
{
    struct ir_device *device = memory->comm->device;
    ir_status status = ir_cache_get(device, extent, memory->comm->role, &memory->cached, why);

    if (status || !extent->on_gpu || memory->comm->role != IR_IN)
        return status;
    status = ir_flusher_get(device, memory->cached->extent.gpu, &memory->unflushed.flusher, why);
    if (status)
        ir_cache_put(device, memory->cached);
    return status;
}

static void ask_for_writes_only(struct ir_comm *comm)
{
    if (!comm->writes_only)
        ir_channel_put_value(comm->link, IR_RECORD_WRITES_ONLY, comm->peer_id, 0);
    comm->writes_only = true;
}

static ir_status add_memory(struct ir_memory *memory, const struct ir_extent *extent,
                            struct ir_cause *why)
{
    struct ir_comm *comm = memory->comm;
    struct ir_device *device = comm->device;

    ir_lock(&device->lock);
    if (TAILQ_EMPTY(&comm->memories))
        comm->stamp = device->stamp;
    ir_unlock(&device->lock);
    ir_status status = extent->length ? take_registration(memory, extent, why) : IR_OK;
    if (status)
        return status;

    ir_lock(&device->lock);
    TAILQ_INSERT_TAIL(&comm->memories, memory, in_comm);
    if (comm->link && memory->unflushed.flusher)
        ask_for_writes_only(comm);
    if (comm->link)
        ir_lanes_announce(comm->link, comm->role);
    ir_device_flush(device);
    ir_unlock(&device->lock);
    return IR_OK;
}

ir_status ir_register(struct ir_comm *comm, const struct ir_extent *extent, struct ir_memory **out,
                      struct ir_cause *why)
{
    if ((!extent->base && extent->length) || extent->length > UINTPTR_MAX - (uintptr_t)extent->base)
        return ir_fail(why, IR_INVALID, "%zu bytes at %p are no range of memory", extent->length,
                       extent->base);

    struct ir_memory *memory = malloc(sizeof(*memory));
    if (!memory)
        return ir_no_memory(why);
    *memory = (struct ir_memory){.comm = comm,
                                 .base = extent->base,
                                 .length = extent->length,
                                 .on_gpu = extent->on_gpu && extent->length};

    ir_lock(&comm->device->memory_lock);
    ir_status status = add_memory(memory, extent, why);
    ir_unlock_memory(comm->device);
    if (status) {
        free(memory);
        return status;
    }
    *out = memory;
    return IR_OK;
}

void ir_memory_renew(struct ir_comm *comm)
{
    struct ir_device *device = comm->device;
    struct ir_memory *memory;
    ir_status status = IR_OK;
    struct ir_cause why;

    ir_lock(&device->memory_lock);
    ir_lock(&device->lock);
    comm->stamp = device->stamp;
    ir_unlock(&device->lock);

    TAILQ_FOREACH(memory, &comm->memories, in_comm)
        if (memory->cached && !status)
            status = ir_cache_renew(device, memory->cached, &why);

    ir_lock(&device->lock);
    if (status)
        ir_comm_fail(comm, status, &why);
    if (comm->link) {
        ir_lanes_announce(comm->link, comm->role);
        if (comm->role == IR_OUT)
            ir_sends_resume(comm);
        else
            ir_receives_resume(comm);
    }
    ir_unlock(&device->lock);
    ir_unlock_memory(device);
}

static bool rail_reads(const struct ir_rail *rail, const struct ir_memory *memory)
{
    const struct ir_write *write;

    TAILQ_FOREACH(write, &rail->writes, in_rail)
        if (write->memory == memory)
            return true;
    return false;
}

/* Often the provider is done and has only to say so, which spares other comms a fence. */
static void take_back_source(struct ir_device *device, const struct ir_memory *memory)
{
    enum {
        LOOKS = 8
    };

    for (unsigned look = 0; memory->writes && look <= LOOKS; look++) {
        if (look)
            device->ops->pause(device->fabric, device->policy->release_wait / LOOKS);
        for (unsigned rail = 0; rail < device->rail_count; rail++)
            ir_poll_port(device, rail, IR_OUT);
    }
    for (unsigned rail = 0; memory->writes && rail < device->rail_count; rail++)
        if (rail_reads(&device->rails[rail], memory))
            ir_close_out_port(device, rail);
}

static const struct ir_cause aborted = {"the comm was aborted: memory was deregistered while "
                                        "requests still needed it"};

static void cut_off(struct ir_comm *comm, const struct ir_memory *memory)
{
    if (comm->role == IR_OUT) {
        if (ir_sends_need(comm, memory))
            ir_comm_fail(comm, IR_MISUSE, &aborted);
        take_back_source(comm->device, memory);
    } else if (ir_receives_need(comm, memory)) {
        ir_comm_fail(comm, IR_MISUSE, &aborted);
        ir_receives_revoke(comm);
    }
}

void ir_deregister(struct ir_memory *memory)
{
    struct ir_comm *comm = memory->comm;
    struct ir_device *device = comm->device;

    ir_lock(&device->memory_lock);
    ir_lock(&device->lock);
    cut_off(comm, memory);
    bool placing = ir_placings_need(comm, memory);
    if (placing)
        ir_comm_abort(comm, IR_MISUSE, &aborted);
    TAILQ_REMOVE(&comm->memories, memory, in_comm);
    ir_device_flush(device);
    ir_unlock(&device->lock);
    ir_unlock_memory(device);

    if (placing)
        ir_loopback_close(comm);
    ir_lock(&device->memory_lock);
    if (memory->cached)
        ir_cache_put(device, memory->cached);
    ir_unlock_memory(device);
    if (memory->is_stage)
        free(memory->base);
    free(memory);
}
