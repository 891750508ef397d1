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
    if (!status || status == IR_FABRIC)
        ir_note_opening(device, rail, role, status, why);
    ir_lock(&device->lock);
    device->rails[rail].shut[role] = status;
    if (!status) {
        device->rails[rail].ports[role] = port;
        device->openings++;
    }
    ir_unlock(&device->lock);
    return status;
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
    status = device->ops->register_memory(device->rails[rail].ports[range->role], &cached->extent,
                                          &region, why);
    if (status) {
        ir_cause_prefix(why, "cannot register %zu bytes on rail %u (%s)", range->length, rail,
                        ir_rail_name(device, rail));
        return status;
    }
    ir_lock(&device->lock);
    cached->regions[rail] = region;
    cached->windows[rail].key = region->key;
    cached->windows[rail].address = region->base;
    cached->rails |= IR_BIT(rail);
    ir_unlock(&device->lock);
    return IR_OK;
}

static void free_entry(struct ir_device *device, struct ir_cached *cached)
{
    struct ir_gpus *gpus = device->engine->gpus;

    if (cached->extent.on_gpu)
        gpus->ops->disown(gpus, &cached->extent);
    free(cached);
}

static void forget_region(const struct ir_device *device, struct ir_cached *cached, unsigned rail)
{
    cached->regions[rail] = NULL;
    cached->windows[rail] =
        (struct ir_window){.epoch = device->rails[rail].epochs[cached->range.role]};
    cached->rails &= ~IR_BIT(rail);
}

static ir_status add_entry(struct ir_device *device, const struct ir_range *range,
                           const struct ir_extent *extent, struct ir_cached **out,
                           struct ir_cause *why)
{
    struct ir_gpus *gpus = device->engine->gpus;
    struct ir_cached *cached = calloc(1, sizeof(*cached));

    if (!cached)
        return ir_no_memory(why);
    cached->range = *range;
    cached->extent = *extent;
    IR_EACH_BIT(rail, device->all_rails)
        forget_region(device, cached, rail);
    ir_status status = extent->on_gpu ? gpus->ops->adopt(gpus, &cached->extent, why) : IR_OK;
    if (status) {
        free(cached);
        return status;
    }
    HASH_ADD(hh, device->cache, range, sizeof(*range), cached);
    if (!IR_HASH_ADDED(cached)) {
        free_entry(device, cached);
        return ir_no_memory(why);
    }
    *out = cached;
    return IR_OK;
}

static void note_failures(struct ir_device *device, struct ir_cached *cached, unsigned failed)
{
    ir_lock(&device->lock);
    cached->failed = failed;
    if (failed)
        ir_reopen_later(device);
    ir_unlock(&device->lock);
}

/* Returns the rails on which it failed, with the gravest failure in `error` and `why`. */
static unsigned register_on(struct ir_device *device, struct ir_cached *cached, unsigned rails,
                            ir_status *error, struct ir_cause *why)
{
    unsigned failed = 0;

    IR_EACH_BIT(rail, rails) {
        struct ir_cause its_cause;
        ir_status status = ensure_region(device, cached, rail, &its_cause);
        failed |= (status != IR_OK) << rail;
        /* A NIC on which no port opens may be mended, so that is left to the peer timeout. */
        if (!status || (status == IR_FABRIC && !device->rails[rail].ports[cached->range.role]))
            continue;
        if (!*error || status != IR_FABRIC) {
            *error = status;
            *why = its_cause;
        }
    }
    return failed;
}

/* Only the first in a row draws a warning. */
static void note_refusal(struct ir_device *device, ir_status error, const struct ir_cause *why)
{
    if (error && !device->refusal_told)
        ir_warn(device->engine->log, "%s; using the other rails meanwhile", why->text);
    device->refusal_told = error;
}

/* A NIC that refuses may have failed, and the others will do. A limit is the user's to raise. */
static ir_status register_first(struct ir_device *device, struct ir_cached *cached,
                                struct ir_cause *why)
{
    unsigned all = device->all_rails;
    ir_status error = IR_OK;
    unsigned failed = register_on(device, cached, all, &error, why);

    if (error && (error != IR_FABRIC || failed == all))
        return error;
    note_refusal(device, error, why);
    note_failures(device, cached, failed);
    return IR_OK;
}

ir_status ir_cache_get(struct ir_device *device, const struct ir_extent *extent, enum ir_role role,
                       struct ir_cached **out, struct ir_cause *why)
{
    const struct ir_range range = {extent->base, extent->length, role, extent->on_gpu};
    struct ir_cached *cached;

    // NOLINTNEXTLINE(clang-analyzer-core.*): it cannot follow a structure that is read as bytes
    HASH_FIND(hh, device->cache, &range, sizeof(range), cached);
    ir_status status = cached ? IR_OK : add_entry(device, &range, extent, &cached, why);
    if (status)
        return status;
    cached->users++;
    status = register_first(device, cached, why);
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
    free_entry(device, cached);
}

/* Each comm would otherwise try the same dead port in turn. */
static unsigned rails_not_worth_a_try(struct ir_device *device, const struct ir_cached *cached)
{
    unsigned rails = 0;

    ir_lock(&device->lock);
    IR_EACH_BIT(rail, cached->failed)
        rails |= (unsigned)device->rails[rail].shut[cached->range.role] << rail;
    ir_unlock(&device->lock);
    return rails;
}

ir_status ir_cache_renew(struct ir_device *device, struct ir_cached *cached, struct ir_cause *why)
{
    unsigned all = device->all_rails;
    unsigned failed = rails_not_worth_a_try(device, cached);
    ir_status error = IR_OK;

    failed |= register_on(device, cached, all & ~failed, &error, why);
    note_failures(device, cached, failed);
    if (failed == all)
        return error;
    if (error)
        note_refusal(device, error, why);
    return IR_OK;
}

static ir_status register_scratch(struct ir_device *device, struct ir_rail *rail, enum ir_role role)
{
    const struct ir_extent page = {.base = device->scratch, .length = IR_PAGE};
    struct ir_cause why;

    rail->scratch_asked[role] = false;
    if (rail->scratch[role] || !rail->ports[role])
        return IR_OK;
    return device->ops->register_memory(rail->ports[role], &page, &rail->scratch[role], &why);
}

bool ir_try_lock_memory(struct ir_device *device)
{
    if (ir_try_lock(&device->memory_lock))
        return true;
    device->errands = true;
    return false;
}

static void run_errands(struct ir_device *device)
{
    ir_lock(&device->lock);
    device->errands = false;
    ir_tend_ports_locked(device);
    IR_EACH_BIT(rail, device->all_rails)
        for (enum ir_role role = 0; role < IR_ROLES; role++)
            if (device->rails[rail].scratch_asked[role]) /* if this fails, it is asked for again */
                register_scratch(device, &device->rails[rail], role);
    ir_device_flush(device);
    ir_unlock(&device->lock);
}

void ir_unlock_memory(struct ir_device *device)
{
    if (device->errands)
        run_errands(device);
    ir_unlock(&device->memory_lock);
}

ir_status ir_scratch_region(struct ir_device *device, unsigned index, enum ir_role role,
                            struct ir_region **region)
{
    struct ir_rail *rail = &device->rails[index];

    if (!device->scratch && (device->scratch = aligned_alloc(IR_PAGE, IR_PAGE)))
        memset(device->scratch, 0, IR_PAGE);
    if (!device->scratch || !rail->ports[role])
        return IR_FABRIC;
    if (!rail->scratch[role]) {
        rail->scratch_asked[role] = true;
        if (!ir_try_lock_memory(device))
            return IR_AGAIN;
        ir_status status = register_scratch(device, rail, role);
        ir_unlock(&device->memory_lock);
        if (status)
            return status;
    }
    *region = rail->scratch[role];
    return IR_OK;
}

void ir_cache_forget_port(struct ir_device *device, unsigned rail, enum ir_role role)
{
    struct ir_cached *cached, *next;

    HASH_ITER(hh, device->cache, cached, next)
        if (cached->range.role == role)
            forget_region(device, cached, rail);
}
