/* SPDX-License-Identifier: Apache-2.0 */
/* The engine's life. */
#include <stdlib.h>

#include "plugin/engine/comm.h"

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

    ir_status status = fabric->ops->start_keeper(fabric, ir_keep_devices, engine, why);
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

void ir_engine_close(struct ir_engine *engine)
{
    ir_engine_reclaim(engine, NULL);
    ir_engine_quiesce(engine);
    for (unsigned i = 0; i < engine->device_count; i++)
        ir_device_close(engine->devices[i]);
    free(engine);
}
