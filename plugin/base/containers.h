/* SPDX-License-Identifier: Apache-2.0 */
/* Lists from libc, hash tables from uthash, and sets of small numbers as bit masks. */
#ifndef IR_BASE_CONTAINERS_H
#define IR_BASE_CONTAINERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* By default uthash exits when it runs out of memory. Ask IR_HASH_ADDED after each add instead. */
#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#define IR_HASH_ADDED(item) ((item)->hh.tbl != NULL)

#define TAILQ_FOREACH_SAFE(item, head, field, next)                                                \
    for ((item) = TAILQ_FIRST(head); (item) && ((next) = TAILQ_NEXT(item, field), true);           \
         (item) = (next))

/* Membership of a work list, for items that start zeroed. Changing it is idempotent. */
#define IR_LISTED(item, field) ((item)->field.tqe_prev != NULL)
#define IR_ENLIST(head, item, field)                                                               \
    do {                                                                                           \
        if (!IR_LISTED(item, field))                                                               \
            TAILQ_INSERT_TAIL(head, item, field);                                                  \
    } while (0)
#define IR_DELIST(head, item, field)                                                               \
    do {                                                                                           \
        if (IR_LISTED(item, field))                                                                \
            TAILQ_REMOVE(head, item, field);                                                       \
        (item)->field.tqe_prev = NULL;                                                             \
    } while (0)

#define IR_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define IR_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define IR_BIT(number) (1ULL << (number))
#define IR_EACH_BIT(number, mask)                                                                  \
    for (uint64_t number##_left = (mask), number;                                                  \
         number##_left && ((number) = __builtin_ctzll(number##_left), true);                       \
         number##_left &= number##_left - 1)

/* The set {0, ..., count - 1}, for a count from 1 to 64. */
static inline uint64_t ir_first_bits(unsigned count)
{
    return UINT64_MAX >> (64 - count);
}

/* The members of a set that are also in `better`, or all of them if none is. */
static inline uint64_t ir_prefer(uint64_t set, uint64_t better)
{
    return set & better ? set & better : set;
}

static inline uint64_t ir_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t ir_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* `most` wins, should it be less than `least`. */
static inline uint64_t ir_clamp(uint64_t value, uint64_t least, uint64_t most)
{
    return ir_min(ir_max(value, least), most);
}

static inline uint64_t ir_divide_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit;
}

static inline uint64_t ir_round_up(uint64_t value, uint64_t unit)
{
    return ir_divide_up(value, unit) * unit;
}

/* Orders two counters that are less than 2^63 apart, also across a wrap. */
static inline bool ir_before(uint64_t a, uint64_t b)
{
    return (int64_t)(a - b) < 0;
}

#endif
