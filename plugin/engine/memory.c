/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/engine/memory.h"

#include <stdlib.h>

static ir_status ensure_port(struct ir_device *device, unsigned rail, enum ir_role role,
                             struct ir_cause *why)
{
    struct ir_port *port;

    if (device->rails[rail].ports[role])
        return IR_OK;
    ir_status status = ir_open_port(device, rail, role, &port, why);
    if (status)
        return status;
    ir_lock(&device->lock);
    device->rails[rail].ports[role] = port;
    ir_unlock(&device->lock);
    return IR_OK;
}

static ir_status ensure_region(struct ir_device *device, struct ir_cached *cached, unsigned rail,
                               struct ir_cause *why)
{
    const struct ir_range *range = &cached->range;
    struct ir_region *region;

    if (cached->regions[rail])
        return IR_OK;
    ir_status status = ensure_port(device, rail, range->role, why);
    if (status)
        return status;
    status = device->ops->register_memory(device->rails[rail].ports[range->role], range->base,
                                          range->length, &region, why);
    if (status) {
        ir_cause_prefix(why, "cannot register %zu bytes on rail %u (%s)", range->length, rail,
                        ir_rail_name(device, rail));
        return status;
    }
    ir_lock(&device->lock);
    cached->regions[rail] = region;
    ir_unlock(&device->lock);
    return IR_OK;
}

static ir_status find_or_add(struct ir_device *device, const struct ir_range *range,
                             struct ir_cached **out, struct ir_cause *why)
{
    struct ir_cached *cached;

    HASH_FIND(hh, device->cache, range, sizeof(*range), cached);
    if (!cached) {
        cached = calloc(1, sizeof(*cached));
        if (!cached)
            return ir_no_memory(why);
        cached->range = *range;
        HASH_ADD(hh, device->cache, range, sizeof(*range), cached);
        if (!IR_HASH_ADDED(cached)) {
            free(cached);
            return ir_no_memory(why);
        }
    }
    cached->users++;
    *out = cached;
    return IR_OK;
}

ir_status ir_cache_get(struct ir_device *device, const struct ir_range *range,
                       struct ir_cached **out, struct ir_cause *why)
{
    struct ir_cached *cached;
    ir_status status = find_or_add(device, range, &cached, why);

    if (status)
        return status;
    for (unsigned rail = 0; rail < device->rail_count && !status; rail++)
        status = ensure_region(device, cached, rail, why);
    if (status) {
        ir_cache_put(device, cached);
        return status;
    }
    *out = cached;
    return IR_OK;
}

void ir_cache_put(struct ir_device *device, struct ir_cached *cached)
{
    if (--cached->users)
        return;
    for (unsigned rail = 0; rail < device->rail_count; rail++)
        if (cached->regions[rail])
            device->ops->deregister_memory(device->rails[rail].ports[cached->range.role],
                                           cached->regions[rail]);
    HASH_DEL(device->cache, cached);
    free(cached);
}

ir_status ir_cache_renew(struct ir_device *device, struct ir_cached *cached, struct ir_cause *why)
{
    ir_status failure = IR_OK;
    unsigned failed = 0;

    for (unsigned rail = 0; rail < device->rail_count; rail++) {
        ir_status status = ensure_region(device, cached, rail, why);
        if (status) {
            failure = status;
            failed++;
        }
    }
    ir_lock(&device->lock);
    cached->incomplete = failed;
    if (failed)
        ir_reopen_later(device);
    ir_unlock(&device->lock);
    return failed == device->rail_count ? failure : IR_OK;
}

void ir_cache_forget_port(struct ir_device *device, unsigned rail, enum ir_role role)
{
    struct ir_cached *cached, *next;

    HASH_ITER(hh, device->cache, cached, next)
        if (cached->range.role == role)
            cached->regions[rail] = NULL;
}
