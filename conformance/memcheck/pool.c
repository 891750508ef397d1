/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/pool.h"

#include <string.h>

#include "conformance/memcheck/mistakes.h"

enum {
    BYTES = 128, /* whole cache lines, so that only a red zone parts one object from the next */
    KEPT_AT = 32,
    KEPT_BYTES = 8,
    ROUNDS = 1000, /* enough for every object to be used again */
};

static char *take_and_fill(struct ir_pool *pool, size_t bytes)
{
    char *object = ir_pool_take(pool);

    insist(object, "out of memory");
    return memset(object, 1, bytes);
}

void use_a_pool(void)
{
    struct ir_pool pool;

    ir_pool_init(&pool, BYTES);
    ir_pool_keep(&pool, KEPT_AT, KEPT_BYTES);
    char *first = take_and_fill(&pool, BYTES), *second = take_and_fill(&pool, BYTES);
    if (is_planted("overrun"))
        first[BYTES] = second[BYTES] = 1;
    if (is_planted("underrun"))
        look_at(first - 1, 1);

    ir_pool_give(&pool, first);
    look_at(first + KEPT_AT, KEPT_BYTES);
    char *third = take_and_fill(&pool, BYTES);
    if (is_planted("use-after-free"))
        look_at(first + KEPT_AT + KEPT_BYTES, 1);
    ir_pool_give(&pool, second);
    ir_pool_give(&pool, third);
    if (is_planted("double-free"))
        ir_pool_give(&pool, third);

    for (unsigned round = 0; round < ROUNDS; round++)
        ir_pool_give(&pool, take_and_fill(&pool, BYTES));
    look_at(take_and_fill(&pool, BYTES / 2), BYTES / 2 + is_planted("stale-bytes"));
    ir_pool_destroy(&pool);
}
