/* SPDX-License-Identifier: Apache-2.0 */
/* The keeper's turns. The fabric gives it its thread. */
#include "plugin/engine/comm.h"

static bool has_chores(const struct ir_device *device)
{
    return !TAILQ_EMPTY(&device->timed_links) || !TAILQ_EMPTY(&device->dirty_links) ||
           device->reopen_at || device->tending;
}

/*
 * NCCL stops calling as soon as its own requests are done, though its peers may still need answers.
 * So the keeper drives any device that nobody has polled since its last turn, ever more slowly as
 * the device stays quiet. It never waits for a lock.
 */
static uint64_t keep_device(struct ir_device *device)
{
    const struct ir_policy *policy = device->policy;
    unsigned polls = atomic_load_explicit(&device->polls, memory_order_relaxed);
    bool driven = polls != device->polls_seen;

    device->polls_seen = polls;
    if (driven || !ir_try_lock(&device->lock))
        return policy->keeper_watch;
    device->dozing = false;
    ir_progress_all(device);

    uint64_t quiet = device->now - device->last_activity;
    uint64_t sleep = ir_clamp(quiet / 8, policy->keeper_busy, policy->keeper_idle);
    device->dozing = quiet >= policy->doze_after && !has_chores(device);
    if (device->dozing)
        sleep = ir_max(sleep, policy->keeper_doze);
    ir_unlock(&device->lock);
    return sleep;
}

/* No timer was running, so the doze is left out of the clock, which would otherwise leap. */
void ir_end_doze(struct ir_device *device)
{
    device->dozing = false;
    device->last_activity = device->now;
    device->clock_read = device->ops->now(device->fabric);
    device->ops->wake_keeper(device->fabric);
}

uint64_t ir_keep_devices(void *argument)
{
    struct ir_engine *engine = argument;
    uint64_t sleep = ir_max(engine->policy.keeper_idle, engine->policy.keeper_doze);

    for (unsigned i = 0; i < engine->device_count; i++)
        sleep = ir_min(sleep, keep_device(engine->devices[i]));
    return sleep;
}
