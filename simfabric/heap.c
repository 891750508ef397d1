/* SPDX-License-Identifier: Apache-2.0 */
/* The plugin's allocations, counted for the entered rank. Unit tests make some with no world. */
#include <stdlib.h>

#include "simfabric/world.h"

static bool is_refused(void)
{
    if (!sim.entered)
        return false;
    sim.entered->census.calls[SIM_ALLOCATE]++;
    return sim_count_down(&sim.entered->failing[SIM_ALLOCATE]);
}

static void *counted(void *memory)
{
    if (memory && sim.entered)
        sim.entered->census.allocations++;
    return memory;
}

void *sim_plugin_malloc(size_t bytes)
{
    return is_refused() ? NULL : counted(malloc(bytes));
}

void *sim_plugin_calloc(size_t count, size_t each)
{
    return is_refused() ? NULL : counted(calloc(count, each));
}

void *sim_plugin_aligned_alloc(size_t alignment, size_t bytes)
{
    return is_refused() ? NULL : counted(aligned_alloc(alignment, bytes));
}

void *sim_plugin_reallocarray(void *memory, size_t count, size_t each)
{
    if (is_refused())
        return NULL;
    return memory ? reallocarray(memory, count, each) : counted(reallocarray(NULL, count, each));
}

void sim_plugin_free(void *memory)
{
    if (memory && sim.entered)
        sim.entered->census.allocations--;
    free(memory);
}
