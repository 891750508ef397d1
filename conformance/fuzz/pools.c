/* SPDX-License-Identifier: Apache-2.0 */
/* Gives each pooled object a slab of its own, so that ASan sees one overrun into the next. */
#include "plugin/base/pool.h"

#include "simfabric/world.h"

enum {
    CACHE_LINE = 64
};

bool __wrap_ir_pool_grow(struct ir_pool *pool);

bool __wrap_ir_pool_grow(struct ir_pool *pool)
{
    struct ir_pool_link *slab =
        sim_plugin_aligned_alloc(CACHE_LINE, CACHE_LINE + pool->object_bytes);

    if (!slab)
        return false;
    slab->next = pool->slabs;
    pool->slabs = slab;
    ir_pool_give(pool, (char *)slab + CACHE_LINE);
    return true;
}
