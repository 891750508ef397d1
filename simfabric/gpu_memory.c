/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Stand-in GPU memory. Its addresses are mapped with no access, and its bytes are kept elsewhere,
 * twice: as they have landed and as they are visible. Each byte remembers the NIC that last wrote
 * it until that is flushed, so a late flush never brings back an older value.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "simfabric/world.h"

enum {
    VIEWS = 4, /* the addresses, `landed`, `visible` and `writers` */
    NO_WRITER = 0,
    MOST_NICS = UINT8_MAX,
};

struct span {
    size_t begin, end;
};

struct sim_gpu_block {
    LIST_ENTRY(sim_gpu_block) in_rank;
    struct sim_rank *rank;
    int gpu;
    uint64_t serial;
    size_t length;
    char *base, *landed, *visible;
    uint8_t *writers;                 /* for each byte, a NIC's number plus one */
    struct span unflushed[MOST_NICS]; /* bounds the bytes that name each NIC */
};

static struct sim_gpu_block *block_in(const struct sim_rank *rank, const void *address)
{
    struct sim_gpu_block *block;

    LIST_FOREACH(block, &rank->gpu_blocks, in_rank)
        if ((uintptr_t)address - (uintptr_t)block->base < block->length)
            return block;
    return NULL;
}

static struct sim_gpu_block *block_at(const void *address)
{
    struct sim_gpu_block *block = NULL;

    for (unsigned number = 0; sim.gpu_blocks && !block && number < sim.rank_count; number++)
        block = block_in(&sim.ranks[number], address);
    return block;
}

static size_t offset_in(const struct sim_gpu_block *block, const void *address)
{
    return (size_t)((const char *)address - block->base);
}

void *sim_gpu_allocate(int gpu, size_t length)
{
    struct sim_gpu_block *block = sim_alloc(sizeof(*block));

    length = ir_round_up(ir_max(length, 1), (size_t)getpagesize());
    block->base = mmap(NULL, VIEWS * length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block->base == MAP_FAILED || mprotect(block->base, length, PROT_NONE))
        abort();
    block->landed = block->base + length;
    block->visible = block->landed + length;
    block->writers = (uint8_t *)block->visible + length;
    madvise(block->landed, (VIEWS - 1) * length, MADV_HUGEPAGE);
    block->length = length;
    block->rank = sim.entered;
    block->gpu = gpu;
    block->serial = ++sim.last_gpu_block;
    LIST_INSERT_HEAD(&block->rank->gpu_blocks, block, in_rank);
    sim.gpu_blocks++;
    return block->base;
}

static void free_block(struct sim_gpu_block *block)
{
    sim_unmap(block->rank->number, block->base, block->length);
    munmap(block->base, VIEWS * block->length);
    LIST_REMOVE(block, in_rank);
    sim.gpu_blocks--;
    free(block);
}

void sim_gpu_free(void *base)
{
    struct sim_gpu_block *block = block_at(base);

    if (block && block->base == base)
        free_block(block);
    else
        sim_violate("rank %u freed what is no allocation of a GPU", sim_entered());
}

void sim_gpu_clear(struct sim_rank *rank)
{
    if (!LIST_EMPTY(&rank->gpu_blocks))
        sim_violate("rank %u left GPU memory allocated", rank->number);
    while (!LIST_EMPTY(&rank->gpu_blocks))
        free_block(LIST_FIRST(&rank->gpu_blocks)); // NOLINT(clang-analyzer-unix.Malloc): unlisted
    for (int gpu = 0; gpu < SIM_GPUS; gpu++)
        if (rank->cuda[gpu].retained)
            sim_violate("rank %u left a CUDA context retained", rank->number);
    if (rank->has_exported && sim_gpu_open_dmabufs(rank->number))
        sim_violate("rank %u left a dmabuf's descriptor open", rank->number);
}

bool sim_gpu_identify(const void *address, struct sim_gpu_allocation *found)
{
    const struct sim_gpu_block *block = block_at(address);

    if (!block)
        return false;
    *found = (struct sim_gpu_allocation){
        {.base = block->base, .length = block->length, .on_gpu = true, .gpu = block->gpu},
        block->rank,
        block->serial};
    return true;
}

bool sim_gpu_find(const void *address, struct ir_extent *allocation)
{
    struct sim_gpu_allocation found;

    if (!sim_gpu_identify(address, &found))
        return false;
    *allocation = found.extent;
    return true;
}

const void *sim_gpu_landed(const void *address)
{
    const struct sim_gpu_block *block = block_at(address);

    return block ? block->landed + offset_in(block, address) : address;
}

static const void *visible_bytes(const struct sim_gpu_block *block, const void *address)
{
    return block ? block->visible + offset_in(block, address) : address;
}

void sim_gpu_copy(void *to, const void *from, size_t length)
{
    struct sim_gpu_block *target = block_at(to), *source = block_at(from);

    if ((target && length > target->length - offset_in(target, to)) ||
        (source && length > source->length - offset_in(source, from))) {
        sim_violate("rank %u copied past the end of GPU memory", sim_entered());
        return;
    }
    if (!target) {
        memmove(to, visible_bytes(source, from), length);
        return;
    }
    size_t offset = offset_in(target, to);
    memmove(target->visible + offset, visible_bytes(source, from), length);
    memcpy(target->landed + offset, target->visible + offset, length);
    memset(target->writers + offset, NO_WRITER, length);
}

const void *sim_nic_view(const struct sim_port *port, const void *address)
{
    return visible_bytes(block_in(port->rank, address), address);
}

void *sim_nic_place(const struct sim_port *port, void *address, size_t length)
{
    struct sim_gpu_block *block = block_in(port->rank, address);

    if (!block)
        return address;
    size_t offset = offset_in(block, address);
    struct span *span = &block->unflushed[port->nic];
    span->begin = span->end ? ir_min(span->begin, offset) : offset;
    span->end = ir_max(span->end, offset + length);
    if (sim_gpu_has(SIM_GPU_ACCESS))
        memset(block->writers + offset, (int)port->nic + 1, length);
    return block->landed + offset;
}

static size_t run_length(const uint8_t *bytes, size_t most)
{
    size_t length = 1;

    for (size_t step = 1024; step; step /= 32)
        while (length + step <= most && !memcmp(bytes + length - 1, bytes + length, step))
            length += step;
    return length;
}

static void flush_block(struct sim_gpu_block *block, size_t nic)
{
    struct span *span = &block->unflushed[nic];
    uint8_t *run;

    while ((run = memchr(block->writers + span->begin, (int)nic + 1, span->end - span->begin))) {
        size_t offset = (size_t)(run - block->writers);
        size_t length = run_length(run, span->end - offset);
        memcpy(block->visible + offset, block->landed + offset, length);
        memset(run, NO_WRITER, length);
        span->begin = offset + length;
    }
    *span = (struct span){0};
}

static void flush_nic(const struct sim_rank *rank, int gpu, size_t nic)
{
    struct sim_gpu_block *block;

    LIST_FOREACH(block, &rank->gpu_blocks, in_rank)
        if (block->gpu == gpu)
            flush_block(block, nic);
}

const void *sim_nic_read(const struct sim_port *port, const void *address)
{
    const struct sim_gpu_block *block = block_in(port->rank, address);

    if (block)
        flush_nic(port->rank, block->gpu, port->nic);
    return visible_bytes(block, address);
}

void sim_gpu_flush(int gpu)
{
    sim.entered->census.runtime_flushes++;
    for (size_t nic = 0; nic < sim.entered->nic_count; nic++)
        flush_nic(sim.entered, gpu, nic);
}
