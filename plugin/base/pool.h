/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Objects of one size, kept for reuse so that the steady path never allocates. Not locked.
 *
 * Under a memory checker they lie between red zones, and free ones wait in a queue, which puts off
 * their reuse. `spare` then stays empty, so taking has no test of its own for that.
 */
#ifndef IR_BASE_POOL_H
#define IR_BASE_POOL_H

#include <stdbool.h>
#include <stddef.h>

#include "plugin/base/checker.h"
#include "plugin/base/hints.h"

struct ir_pool_link {
    struct ir_pool_link *next;
};

struct ir_pool {
    struct ir_pool_link *spare;
    struct ir_pool_link *oldest, *newest; /* the queue */
    struct ir_pool_link *slabs;
    size_t object_bytes;
    size_t place_bytes; /* with padding and red zones */
    size_t kept_at, kept_bytes;
};

/* The pool must not move until it is destroyed. */
void ir_pool_init(struct ir_pool *pool, size_t object_bytes);
/* For a new pool: these bytes, past an object's link, start as zero and stay valid while free. */
void ir_pool_keep(struct ir_pool *pool, size_t offset, size_t bytes);
/* Frees every object, given back or not. */
void ir_pool_destroy(struct ir_pool *pool);

/*
 * Makes a free object in `place_bytes` of the caller's, on a cache line, and returns it. Once the
 * pool is destroyed, the caller must mark them as undefined or give them to free().
 */
void *ir_pool_adopt(struct ir_pool *pool, void *place);

IR_RARE void *ir_pool_take_slowly(struct ir_pool *pool);
IR_RARE void ir_pool_queue_spare(struct ir_pool *pool);

static inline bool ir_pool_is_empty(const struct ir_pool *pool)
{
    return !pool->spare && !pool->oldest;
}

/* An uninitialised object on its own cache lines, or NULL. */
static inline void *ir_pool_take(struct ir_pool *pool)
{
    struct ir_pool_link *object = pool->spare;

    if (!object)
        return ir_pool_take_slowly(pool);
    pool->spare = object->next;
    return object;
}

static inline void ir_pool_give(struct ir_pool *pool, void *object)
{
    struct ir_pool_link *link = object;

    link->next = pool->spare;
    pool->spare = link;
    if (ir_checked)
        ir_pool_queue_spare(pool);
}

#endif
