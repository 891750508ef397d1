/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The last wait, for peers to confirm what NCCL was told is done. It never blocks on a device's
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

/* A device's place in the queue for its lock, and what its last turn showed. */
struct visit {
    struct ir_device *device;
    unsigned ticket;
    bool settled;
};

static void take_turn_if_due(struct visit *visit, uint64_t waited)
{
    struct ir_lock *lock = &visit->device->lock;

    if (!ir_lock_serves(lock, visit->ticket))
        return;
    visit->settled = !linger_on(visit->device, waited);
    ir_unlock(lock);
    visit->ticket = ir_lock_draw(lock);
}

static bool await_last_turn(const struct visit *visit, uint64_t deadline)
{
    struct ir_device *device = visit->device;

    while (!ir_lock_serves(&device->lock, visit->ticket)) {
        if (device->ops->now(device->fabric) >= deadline) {
            ir_lock_give_up(&device->lock, visit->ticket);
            return false;
        }
        device->ops->pause(device->fabric, device->policy->keeper_busy);
    }
    return true;
}

static void warn_of_losses(const struct visit *visit, uint64_t deadline)
{
    struct ir_device *device = visit->device;
    struct ir_link *link;

    if (!await_last_turn(visit, deadline)) {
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
    const struct ir_policy *policy = &engine->policy;
    struct ir_fabric *fabric = engine->fabric;
    struct visit visits[IR_MAX_DEVICES];
    unsigned count = engine->device_count;

    fabric->ops->stop_keeper(fabric);
    for (unsigned i = 0; i < count; i++)
        visits[i] = (struct visit){.device = engine->devices[i],
                                   .ticket = ir_lock_draw(&engine->devices[i]->lock)};

    uint64_t start = fabric->ops->now(fabric);
    for (;;) {
        uint64_t waited = fabric->ops->now(fabric) - start;
        bool owed = false;
        for (unsigned i = 0; i < count; i++) {
            take_turn_if_due(&visits[i], waited);
            owed |= !visits[i].settled;
        }
        if (!owed || waited >= policy->linger)
            break;
        fabric->ops->pause(fabric, policy->keeper_busy);
    }
    for (unsigned i = 0; i < count; i++)
        warn_of_losses(&visits[i], start + policy->linger + policy->farewell);
}
