/* SPDX-License-Identifier: Apache-2.0 */
/* A copy's allocator. It also frees what libc has allocated for it, which is not counted. */
#include <stdlib.h>

#include "simfabric/shipped/copy.h"

static struct block {
    UT_hash_handle hh;
    void *memory;
} * blocks;

static void *remember(void *memory)
{
    if (!memory)
        return NULL;
    struct block *block = sim_alloc(sizeof(*block));
    block->memory = memory;
    HASH_ADD_PTR(blocks, memory, block);
    return memory;
}

static bool forget(void *memory)
{
    struct block *block;

    HASH_FIND_PTR(blocks, &memory, block);
    if (!block)
        return false;
    HASH_DEL(blocks, block); // NOLINT(clang-analyzer-*): it cannot follow uthash
    free(block);
    return true;
}

static void *take(size_t bytes)
{
    return remember(sim_plugin_malloc(bytes));
}

static void *take_zeroed(size_t count, size_t each)
{
    return remember(sim_plugin_calloc(count, each));
}

static void *take_aligned(size_t alignment, size_t bytes)
{
    return remember(sim_plugin_aligned_alloc(alignment, bytes));
}

static void *resize(void *memory, size_t count, size_t each)
{
    bool counted = !memory || forget(memory);
    void *resized = sim_plugin_reallocarray(memory, count, each);

    if (counted)
        remember(resized ? resized : memory);
    return resized;
}

static void give_back(void *memory)
{
    if (forget(memory))
        sim_plugin_free(memory);
    else
        free(memory);
}

const struct sim_import sim_heap_imports[] = {
    SIM_IMPORT(malloc, take),
    SIM_IMPORT(calloc, take_zeroed),
    SIM_IMPORT(aligned_alloc, take_aligned),
    SIM_IMPORT(reallocarray, resize),
    SIM_IMPORT(free, give_back),
    {0},
};
