/* SPDX-License-Identifier: Apache-2.0 */
/* Objects of one size, kept for reuse so that the steady path never allocates. Not locked. */
#ifndef IR_BASE_POOL_H
#define IR_BASE_POOL_H

#include <stdbool.h>
#include <stddef.h>

#include "plugin/base/hints.h"

struct ir_pool_link {
    struct ir_pool_link *next;
};

struct ir_pool {
    size_t object_bytes;
    struct ir_pool_link *spare;
    struct ir_pool_link *slabs;
};

void ir_pool_init(struct ir_pool *pool, size_t object_bytes);
/* Frees every object, given back or not. */
void ir_pool_destroy(struct ir_pool *pool);
IR_RARE void *ir_pool_grow_and_take(struct ir_pool *pool);

/* An uninitialised object on its own cache lines, or NULL. */
static inline void *ir_pool_take(struct ir_pool *pool)
{
    struct ir_pool_link *object = pool->spare;

    if (!object)
        return ir_pool_grow_and_take(pool);
    pool->spare = object->next;
    return object;
}

static inline void ir_pool_give(struct ir_pool *pool, void *object)
{
    struct ir_pool_link *link = object;

    link->next = pool->spare;
    pool->spare = link;
}

#endif
