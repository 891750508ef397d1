/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Receives that the GPU polls, as NCCL's LL and LL128 protocols do. LL has a flag in each aligned
 * 8 bytes, and LL128 one at the end of each aligned 128, and no flag may be seen before its data.
 * Where the fabric cannot promise that, writes land in a stage, and the CPU copies them from there.
 */
#include <stdlib.h>

#include "plugin/engine/comm.h"

/* Whole words, each visible only after those before it. NCCL's buffers are aligned. */
void ir_copy_lines(char *to, const char *from, size_t size)
{
    size_t in_words = (uintptr_t)to % sizeof(uint64_t) ? 0 : size - size % sizeof(uint64_t);

    for (size_t done = 0; done < in_words; done += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, from + done, sizeof(word));
        __atomic_store_n((uint64_t *)(to + done), word, __ATOMIC_RELEASE);
    }
    if (in_words < size)
        memcpy(to + in_words, from + in_words, size - in_words);
}

static struct ir_memory *take_idle_stage(struct ir_comm *comm, size_t size)
{
    struct ir_memory *memory;

    ir_lock(&comm->device->lock);
    TAILQ_FOREACH(memory, &comm->memories, in_comm)
        if (memory->is_stage && !memory->busy && memory->length >= size)
            break;
    if (memory)
        memory->busy = true;
    ir_unlock(&comm->device->lock);
    return memory;
}

/* Sizes are powers of two, so that a comm collects only a few. They go when it is closed. */
static ir_status add_stage(struct ir_comm *comm, size_t size, struct ir_memory **stage,
                           struct ir_cause *why)
{
    struct ir_extent extent = {.length = IR_PAGE};

    while (extent.length < size)
        extent.length *= 2;
    extent.base = aligned_alloc(IR_PAGE, extent.length);
    ir_status status = extent.base ? ir_register(comm, &extent, stage, why) : ir_no_memory(why);
    if (status) {
        free(extent.base);
        return status;
    }
    ir_lock(&comm->device->lock);
    (*stage)->is_stage = (*stage)->busy = true;
    ir_unlock(&comm->device->lock);
    return IR_OK;
}

static IR_RARE ir_status find_stage(struct ir_comm *comm, size_t size, struct ir_memory **stage,
                                    struct ir_cause *why)
{
    *stage = take_idle_stage(comm, size);
    return *stage ? IR_OK : add_stage(comm, size, stage, why);
}

ir_status ir_stage_for(struct ir_comm *comm, const struct ir_span *span, struct ir_memory **stage,
                       struct ir_cause *why)
{
    *stage = NULL;
    if (!span->polled || !span->size || comm->device->policy->whole_lines)
        return IR_OK;
    if (ir_memory_on_gpu(span->memory))
        return ir_fail(
            why, IR_MISUSE,
            "NCCL chose its LL or LL128 protocol, which would read wrong bytes: provider "
            "%s may show a flag before its data. Set NCCL_PROTO=simple",
            comm->device->fabric->caps.provider);
    return find_stage(comm, span->size, stage, why);
}
