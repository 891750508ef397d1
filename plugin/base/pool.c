/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/pool.h"

#include <stdlib.h>
#include <string.h>

#include "plugin/base/containers.h"

enum {
    CACHE_LINE = 64,
    SLAB_BYTES = 16384,
};

bool ir_checked;

__attribute__((constructor)) static void look_for_checker(void)
{
    ir_checked = IR_ASAN || ir_under_memcheck();
}

static size_t red_zone(void)
{
    return ir_checked ? CACHE_LINE : 0;
}

/* Red zones do not count, so that a checker sees a pool grow when it otherwise would. */
static size_t places_in_slab(const struct ir_pool *pool)
{
    return ir_max(1, SLAB_BYTES / (pool->place_bytes - 2 * red_zone()));
}

void ir_pool_init(struct ir_pool *pool, size_t object_bytes)
{
    *pool = (struct ir_pool){.object_bytes = ir_max(object_bytes, sizeof(struct ir_pool_link)),
                             .place_bytes = ir_round_up(object_bytes, CACHE_LINE) + 2 * red_zone()};
    if (ir_checked)
        VALGRIND_CREATE_MEMPOOL(pool, red_zone(), false);
}

void ir_pool_keep(struct ir_pool *pool, size_t offset, size_t bytes)
{
    pool->kept_at = offset;
    pool->kept_bytes = bytes;
}

void ir_pool_destroy(struct ir_pool *pool)
{
    if (ir_checked && VALGRIND_MEMPOOL_EXISTS(pool))
        VALGRIND_DESTROY_MEMPOOL(pool);
    while (pool->slabs) {
        struct ir_pool_link *slab = pool->slabs;
        pool->slabs = slab->next;
        if (ir_checked)
            ir_mark_forbidden((char *)slab + CACHE_LINE, places_in_slab(pool) * pool->place_bytes);
        free(slab);
    }
    pool->spare = pool->oldest = pool->newest = NULL;
}

static void set_next(struct ir_pool_link *link, struct ir_pool_link *next)
{
    ir_mark_undefined(link, sizeof(*link));
    link->next = next;
    ir_mark_forbidden(link, sizeof(*link));
}

static void enqueue(struct ir_pool *pool, void *object)
{
    ir_mark_forbidden(object, pool->object_bytes);
    ir_mark_defined((char *)object + pool->kept_at, pool->kept_bytes);
    set_next(object, NULL);
    if (pool->oldest)
        set_next(pool->newest, object);
    else
        pool->oldest = object;
    pool->newest = object;
}

static void *dequeue(struct ir_pool *pool)
{
    struct ir_pool_link *object = pool->oldest;

    ir_mark_defined(object, sizeof(*object));
    pool->oldest = object->next;
    VALGRIND_MEMPOOL_ALLOC(pool, object, pool->object_bytes);
    ir_mark_undefined(object, pool->object_bytes);
    ir_mark_defined((char *)object + pool->kept_at, pool->kept_bytes);
    return object;
}

void ir_pool_queue_spare(struct ir_pool *pool)
{
    struct ir_pool_link *object = pool->spare;

    pool->spare = NULL;
    VALGRIND_MEMPOOL_FREE(pool, object);
    enqueue(pool, object);
}

void *ir_pool_adopt(struct ir_pool *pool, void *place)
{
    char *object = (char *)place + red_zone();

    if (ir_checked) {
        ir_mark_forbidden(place, pool->place_bytes);
        enqueue(pool, object);
    } else {
        ir_pool_give(pool, object);
    }
    memset(object + pool->kept_at, 0, pool->kept_bytes);
    return object;
}

static bool grow(struct ir_pool *pool)
{
    size_t count = places_in_slab(pool), bytes = CACHE_LINE + count * pool->place_bytes;
    struct ir_pool_link *slab = aligned_alloc(CACHE_LINE, bytes);

    if (!slab)
        return false;
    slab->next = pool->slabs;
    pool->slabs = slab;
    /* Or memcheck would describe the slab, and not the object, and lose the list of slabs. */
    if (ir_checked)
        VALGRIND_RESIZEINPLACE_BLOCK(slab, bytes, sizeof(*slab), 0);
    while (count--)
        ir_pool_adopt(pool, (char *)slab + CACHE_LINE + count * pool->place_bytes);
    return true;
}

void *ir_pool_take_slowly(struct ir_pool *pool)
{
    if (ir_pool_is_empty(pool) && !grow(pool))
        return NULL;
    if (ir_checked)
        return dequeue(pool);

    struct ir_pool_link *object = pool->spare;
    pool->spare = object->next;
    return object;
}
