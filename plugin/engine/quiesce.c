/* SPDX-License-Identifier: Apache-2.0 */
/* The last wait, for peers to confirm what NCCL was told is done. */
#include "plugin/engine/comm.h"

/*
 * A signal's handler may have called exit while this very thread had the lock, or was queueing for
 * it. Once every ticket drawn so far has been served, it is known to have none.
 */
static bool may_lock(struct ir_device *device)
{
    uint64_t start = device->ops->now(device->fabric);
    unsigned drawn = device->lock.tickets;

    while (!ir_lock_has_served(&device->lock, drawn)) {
        if (device->ops->now(device->fabric) - start >= device->policy->linger)
            return false;
        device->ops->pause(device->fabric, device->policy->keeper_busy);
    }
    return true;
}

/* Returns whether the device is worth waiting for, after `waited`. */
static bool linger_on(struct ir_device *device, uint64_t waited)
{
    const struct ir_policy *policy = device->policy;
    struct ir_link *link;
    bool owed = false;

    ir_lock(&device->lock);
    TAILQ_FOREACH(link, &device->links, in_all)
        if (link->channel.receipt_due) {
            link->channel.receipt_due = device->now;
            ir_link_dirty(link);
        }
    ir_progress_all(device);
    TAILQ_FOREACH(link, &device->links, in_all) {
        bool pending = !TAILQ_EMPTY(&link->channel.outgoing) || link->channel.receipt_due;
        owed |= link->established && pending &&
                waited < (ir_channel_holds_precious(link) ? policy->linger : policy->farewell);
    }
    ir_unlock(&device->lock);
    return owed;
}

static void warn_of_losses(struct ir_device *device)
{
    struct ir_link *link;

    ir_lock(&device->lock);
    TAILQ_FOREACH(link, &device->links, in_all) {
        ir_report_last(link);
        ir_link_warn_of_loss(link);
    }
    ir_unlock(&device->lock);
}

void ir_engine_quiesce(struct ir_engine *engine)
{
    struct ir_fabric *fabric = engine->fabric;
    uint64_t start = fabric->ops->now(fabric);
    struct ir_device *devices[IR_MAX_DEVICES];
    unsigned count = 0;

    fabric->ops->stop_keeper(fabric);
    for (unsigned i = 0; i < engine->device_count; i++)
        if (may_lock(engine->devices[i]))
            devices[count++] = engine->devices[i];
    for (;;) {
        uint64_t waited = fabric->ops->now(fabric) - start;
        bool owed = false;
        for (unsigned i = 0; i < count; i++)
            owed |= linger_on(devices[i], waited);
        if (!owed)
            break;
        fabric->ops->pause(fabric, engine->policy.keeper_busy);
    }
    for (unsigned i = 0; i < count; i++)
        warn_of_losses(devices[i]);
}
