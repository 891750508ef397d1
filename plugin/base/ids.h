/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Numbers for objects that peers refer to. An id is a 32-bit generation above a 32-bit index, and
 * is never 0. It finds nothing once removed, until its index has been reused 2^32 - 1 times.
 */
#ifndef IR_BASE_IDS_H
#define IR_BASE_IDS_H

#include <stddef.h>
#include <stdint.h>

#include "plugin/base/status.h"

struct ir_id_entry {
    void *object;
    uint32_t generation;
    uint32_t next_free;
};

struct ir_ids {
    const char *what; /* the objects, in the plural, for messages */
    struct ir_id_entry *entries;
    uint32_t size;  /* indices ever used */
    uint32_t count; /* objects now */
    uint32_t capacity, limit, first_free, first_generation;
};

/* Indices stay below `limit`. */
void ir_ids_init(struct ir_ids *ids, const char *what, uint32_t limit, uint32_t first_generation);
void ir_ids_destroy(struct ir_ids *ids);

ir_status ir_ids_add(struct ir_ids *ids, void *object, uint64_t *id, struct ir_cause *why);
void ir_ids_remove(struct ir_ids *ids, uint64_t id);

/* Both take any value, and give NULL for one that names nothing. */
static inline void *ir_ids_at(const struct ir_ids *ids, uint32_t index)
{
    return index < ids->size ? ids->entries[index].object : NULL;
}

static inline void *ir_ids_find(const struct ir_ids *ids, uint64_t id)
{
    uint32_t index = (uint32_t)id;

    return index < ids->size && ids->entries[index].generation == (uint32_t)(id >> 32)
               ? ids->entries[index].object
               : NULL;
}

#endif
