/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The last wait, for peers to confirm what NCCL was told is done. It only ever tries for a device's
 * lock: a signal's handler may have called exit on the thread that has it, or never return to it.
 */
#include "plugin/engine/comm.h"

/* Returns whether the device is worth waiting for, after `waited`. */
static bool linger_on(struct ir_device *device, uint64_t waited)
{
    const struct ir_policy *policy = device->policy;
    struct ir_link *link;
    bool owed = false;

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
    return owed;
}

static void linger(struct ir_engine *engine)
{
    struct ir_fabric *fabric = engine->fabric;
    uint64_t start = fabric->ops->now(fabric);
    bool settled[IR_MAX_DEVICES] = {0};

    for (;;) {
        uint64_t waited = fabric->ops->now(fabric) - start;
        bool owed = false;
        for (unsigned i = 0; i < engine->device_count; i++) {
            struct ir_device *device = engine->devices[i];
            if (ir_try_lock(&device->lock)) {
                settled[i] = !linger_on(device, waited);
                ir_unlock(&device->lock);
            }
            owed |= !settled[i];
        }
        if (!owed || waited >= engine->policy.linger)
            break;
        fabric->ops->pause(fabric, engine->policy.keeper_busy);
    }
}

static bool lock_briefly(struct ir_device *device)
{
    uint64_t start = device->ops->now(device->fabric);

    while (!ir_try_lock(&device->lock)) {
        if (device->ops->now(device->fabric) - start >= device->policy->farewell)
            return false;
        device->ops->pause(device->fabric, device->policy->keeper_busy);
    }
    return true;
}

static void warn_of_losses(struct ir_device *device)
{
    struct ir_link *link;

    if (!lock_briefly(device)) {
        ir_warn(device->engine->log,
                "device %d is still in use at exit, so its last messages may be lost",
                device->number);
        return;
    }
    TAILQ_FOREACH(link, &device->links, in_all) {
        ir_report_last(link);
        ir_link_warn_of_loss(link);
    }
    ir_unlock(&device->lock);
}

void ir_engine_quiesce(struct ir_engine *engine)
{
    engine->fabric->ops->stop_keeper(engine->fabric);
    linger(engine);
    for (unsigned i = 0; i < engine->device_count; i++)
        warn_of_losses(engine->devices[i]);
}
