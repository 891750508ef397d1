/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/pool.h"

#include <stdlib.h>

#include "plugin/base/containers.h"

enum {
    CACHE_LINE = 64,
    SLAB_BYTES = 16384,
};

void ir_pool_init(struct ir_pool *pool, size_t object_bytes)
{
    *pool = (struct ir_pool){.object_bytes = ir_round_up(object_bytes, CACHE_LINE)};
}

void ir_pool_destroy(struct ir_pool *pool)
{
    while (pool->slabs) {
        struct ir_pool_link *slab = pool->slabs;
        pool->slabs = slab->next;
        free(slab);
    }
    pool->spare = NULL;
}

void *ir_pool_grow_and_take(struct ir_pool *pool)
{
    size_t count = ir_max(1, SLAB_BYTES / pool->object_bytes);
    struct ir_pool_link *slab = aligned_alloc(CACHE_LINE, CACHE_LINE + count * pool->object_bytes);

    if (!slab)
        return NULL;
    slab->next = pool->slabs;
    pool->slabs = slab;
    while (--count)
        ir_pool_give(pool, (char *)slab + CACHE_LINE + count * pool->object_bytes);
    return (char *)slab + CACHE_LINE;
}
