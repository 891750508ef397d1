/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/ids.h"

#include <stdlib.h>

#include "plugin/base/containers.h"

void ir_ids_init(struct ir_ids *ids, const char *what, uint32_t limit, uint32_t first_generation)
{
    *ids = (struct ir_ids){.what = what, .limit = limit, .first_generation = first_generation};
}

void ir_ids_destroy(struct ir_ids *ids)
{
    free(ids->entries);
    ir_ids_init(ids, ids->what, ids->limit, ids->first_generation);
}

static IR_RARE ir_status add_free_entry(struct ir_ids *ids, struct ir_cause *why)
{
    if (ids->size == ids->limit)
        return ir_fail(why, IR_EXHAUSTED, "past the limit of %u %s", ids->limit, ids->what);
    if (ids->size == ids->capacity) {
        uint32_t capacity = ir_min(ir_max(16, 2ULL * ids->capacity), ids->limit);
        struct ir_id_entry *entries = reallocarray(ids->entries, capacity, sizeof(*entries));
        if (!entries)
            return ir_no_memory(why);
        ids->entries = entries;
        ids->capacity = capacity;
    }
    ids->entries[ids->size] = (struct ir_id_entry){.generation = ids->first_generation};
    ids->first_free = ids->size++;
    return IR_OK;
}

ir_status ir_ids_add(struct ir_ids *ids, void *object, uint64_t *id, struct ir_cause *why)
{
    if (ids->count == ids->size) {
        ir_status status = add_free_entry(ids, why);
        if (status)
            return status;
    }
    uint32_t index = ids->first_free;
    struct ir_id_entry *entry = &ids->entries[index];

    ids->first_free = entry->next_free;
    ids->count++;
    entry->object = object;
    entry->generation = entry->generation == UINT32_MAX ? 1 : entry->generation + 1;
    *id = (uint64_t)entry->generation << 32 | index;
    return IR_OK;
}

void ir_ids_remove(struct ir_ids *ids, uint64_t id)
{
    struct ir_id_entry *entry = &ids->entries[(uint32_t)id];

    entry->object = NULL;
    entry->next_free = ids->first_free;
    ids->first_free = (uint32_t)id;
    ids->count--;
}
