/* SPDX-License-Identifier: Apache-2.0 */
/* The engine's life, and its keeper. */
#include <stdlib.h>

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

static uint64_t keeper_turn(void *argument)
{
    struct ir_engine *engine = argument;
    uint64_t sleep = ir_max(engine->policy.keeper_idle, engine->policy.keeper_doze);

    for (unsigned i = 0; i < engine->device_count; i++)
        sleep = ir_min(sleep, keep_device(engine->devices[i]));
    return sleep;
}

static void fit_policy(struct ir_policy *policy, const struct ir_fabric_caps *caps)
{
    size_t room = caps->max_packet - sizeof(struct ir_header) - sizeof(struct ir_small_record);

    policy->small_bytes = ir_min(ir_min(policy->small_bytes, IR_MAX_SMALL), room & ~(size_t)7);
    policy->stripe_bytes =
        ir_min(policy->stripe_bytes ? policy->stripe_bytes : caps->stripe_bytes, caps->max_write);
}

static size_t max_message(const struct ir_fabric_caps *caps)
{
    size_t stripe = ir_min(caps->max_write, IR_MAX_MESSAGE);

    return ir_min(IR_MAX_MESSAGE, (stripe - stripe % IR_STRIPE_ALIGNMENT) * IR_MAX_STRIPES);
}

ir_status ir_engine_open(struct ir_fabric *fabric, struct ir_gpus *gpus,
                         const struct ir_policy *policy, const struct ir_identity *identity,
                         const struct ir_log *log, struct ir_engine **out, struct ir_cause *why)
{
    if (fabric->caps.max_packet < sizeof(struct ir_hello) ||
        fabric->caps.max_write < IR_STRIPE_ALIGNMENT)
        return ir_fail(why, IR_FABRIC, "provider %s takes too few bytes at a time",
                       fabric->caps.provider);

    struct ir_engine *engine = calloc(1, sizeof(*engine));
    if (!engine)
        return ir_no_memory(why);
    engine->fabric = fabric;
    engine->gpus = gpus;
    engine->log = log;
    engine->policy = *policy;
    engine->identity = *identity;
    engine->max_message = max_message(&fabric->caps);
    fit_policy(&engine->policy, &fabric->caps);
    fabric->ops->list_nics(fabric, &engine->nics);

    ir_status status = fabric->ops->start_keeper(fabric, keeper_turn, engine, why);
    if (status) {
        free(engine);
        return status;
    }
    *out = engine;
    return IR_OK;
}

size_t ir_engine_max_message(const struct ir_engine *engine)
{
    return engine->max_message;
}

/* The next object from *index on whose first member, its owner, is `owner`; any if that is NULL. */
static void *next_owned(struct ir_device *device, const struct ir_ids *ids, uint32_t *index,
                        const void *owner)
{
    const void **found = NULL;

    ir_lock(&device->lock);
    while (!found && *index < ids->size) {
        found = ir_ids_at(ids, (*index)++);
        if (found && owner && *found != owner)
            found = NULL;
    }
    ir_unlock(&device->lock);
    return found;
}

_Static_assert(offsetof(struct ir_listener, owner) == 0 && offsetof(struct ir_comm, owner) == 0,
               "for next_owned");

void ir_engine_reclaim(struct ir_engine *engine, const void *owner)
{
    for (unsigned i = 0; i < engine->device_count; i++) {
        struct ir_device *device = engine->devices[i];
        uint32_t listeners = 0, comms = 0;
        void *found;

        while ((found = next_owned(device, &device->listener_ids, &listeners, owner)))
            ir_close_listener(found);
        while ((found = next_owned(device, &device->comm_ids, &comms, owner)))
            ir_close_comm(found);
    }
}

/* Returns whether the device is worth waiting for, after `waited`. */
static bool linger_on(struct ir_device *device, uint64_t waited)
{
    const struct ir_policy *policy = device->policy;
    struct ir_link *link;
    bool owed = false;

    /* At exit another thread may be in a call, or this one may have been interrupted in one. */
    if (!ir_try_lock(&device->lock))
        return waited < policy->farewell;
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

    if (!ir_try_lock(&device->lock))
        return;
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

    fabric->ops->stop_keeper(fabric);
    for (;;) {
        uint64_t waited = fabric->ops->now(fabric) - start;
        bool owed = false;
        for (unsigned i = 0; i < engine->device_count; i++)
            owed |= linger_on(engine->devices[i], waited);
        if (!owed)
            break;
        fabric->ops->pause(fabric, engine->policy.keeper_busy);
    }
    for (unsigned i = 0; i < engine->device_count; i++)
        warn_of_losses(engine->devices[i]);
}

void ir_engine_close(struct ir_engine *engine)
{
    ir_engine_reclaim(engine, NULL);
    ir_engine_quiesce(engine);
    for (unsigned i = 0; i < engine->device_count; i++)
        ir_device_close(engine->devices[i]);
    free(engine);
}
