/* SPDX-License-Identifier: Apache-2.0 */
#include <stdlib.h>

#include "plugin/engine/memory.h"

enum {
    WORD_BYTES = 64
};

unsigned ir_unflushed_rails(const struct ir_unflushed *unflushed)
{
    unsigned rails = 0;

    for (unsigned rail = 0; unflushed->flusher && rail < IR_MAX_RAILS; rail++)
        rails |= (unflushed->landings[rail] > unflushed->flusher->rails[rail].visible) << rail;
    return rails;
}

static ir_status allocate_word(struct ir_gpus *gpus, int gpu, struct ir_flusher *flusher,
                               struct ir_cause *why)
{
    ir_status status = gpus->ops->allocate(gpus, gpu, WORD_BYTES, &flusher->allocation, why);

    if (status)
        return status;
    flusher->word = flusher->allocation;
    status = gpus->ops->adopt(gpus, &flusher->word, why);
    if (status)
        gpus->ops->free(gpus, &flusher->allocation);
    return status;
}

ir_status ir_flusher_get(struct ir_device *device, int gpu, struct ir_flusher **out,
                         struct ir_cause *why)
{
    for (*out = device->flushers; *out; *out = (*out)->next)
        if ((*out)->word.gpu == gpu)
            return IR_OK;

    struct ir_flusher *flusher = calloc(1, sizeof(*flusher));
    ir_status status =
        flusher ? allocate_word(device->engine->gpus, gpu, flusher, why) : ir_no_memory(why);
    if (status) {
        free(flusher);
        return status;
    }
    for (unsigned rail = 0; rail < IR_MAX_RAILS; rail++)
        TAILQ_INIT(&flusher->rails[rail].reads);
    ir_lock(&device->lock);
    flusher->next = device->flushers;
    *out = device->flushers = flusher;
    ir_unlock(&device->lock);
    return IR_OK;
}

/* Once for each control port, and only if NCCL ever flushes. */
static ir_status prepare(struct ir_device *device, struct ir_flusher *flusher, unsigned index,
                         struct ir_rma *rma, struct ir_cause *why)
{
    struct ir_rail *rail = &device->rails[index];
    struct ir_port *port = rail->ports[IR_CONTROL];
    struct ir_region **word = &flusher->rails[index].word;
    ir_status status = ir_scratch_region(device, index, IR_CONTROL, &rma->region);

    if (status > IR_AGAIN)
        return ir_fail(why, status, "no port will open, or take memory");
    if (!status && !rail->self)
        status = device->ops->insert_address(port, &port->address, &rail->self, why);
    if (!status && !*word)
        status = device->ops->register_memory(port, &flusher->word, word, why);
    if (status)
        return status;
    rma->peer = rail->self;
    rma->remote = (*word)->base;
    rma->key = (*word)->key;
    rma->local = device->scratch;
    return IR_OK;
}

static void note_failure(struct ir_device *device, struct ir_flusher *flusher, unsigned rail,
                         const char *error)
{
    flusher->rails[rail].failed_at = device->now;
    ir_cause_set(&flusher->complaint, "on %s: %s", ir_rail_name(device, rail), error);
}

static void post_read(struct ir_device *device, struct ir_flusher *flusher, unsigned rail)
{
    struct ir_read *read = ir_pool_take(&device->pools[IR_POOL_READS]);
    struct ir_rma rma = {.length = WORD_BYTES, .context = read};
    struct ir_cause why;
    ir_status status = read ? prepare(device, flusher, rail, &rma, &why) : ir_no_memory(&why);

    if (!status)
        status = device->ops->read(device->rails[rail].ports[IR_CONTROL], &rma, &why);
    if (!status) {
        *read = (struct ir_read){
            .flusher = flusher, .ticket = flusher->count, .posted_at = device->now};
        TAILQ_INSERT_TAIL(&flusher->rails[rail].reads, read, in_rail);
        return;
    }
    if (status > IR_AGAIN)
        note_failure(device, flusher, rail, why.text);
    if (read)
        ir_pool_give(&device->pools[IR_POOL_READS], read);
}

bool ir_flusher_read(struct ir_device *device, const struct ir_unflushed *unflushed)
{
    const struct ir_policy *policy = device->policy;
    bool sound = true;

    IR_EACH_BIT(index, ir_unflushed_rails(unflushed)) {
        const struct ir_flusher_rail *rail = &unflushed->flusher->rails[index];
        const struct ir_read *last = TAILQ_LAST(&rail->reads, ir_reads);
        /* One that met an outage may never end. */
        bool coming = last && last->ticket >= unflushed->landings[index] &&
                      device->now - last->posted_at < policy->patience;
        if (rail->failed_at && device->now - rail->failed_at < policy->lane_rest)
            sound = false;
        else if (!coming)
            post_read(device, unflushed->flusher, index);
        device->rails[index].warm_until = device->now + policy->warm_period;
    }
    return sound;
}

ir_status ir_flusher_ask_runtime(struct ir_device *device, struct ir_flusher *flusher,
                                 struct ir_cause *why)
{
    struct ir_gpus *gpus = device->engine->gpus;

    ir_lock(&device->lock);
    uint64_t ticket = flusher->count;
    ir_unlock(&device->lock);

    ir_status status = gpus->ops->flush(gpus, flusher->word.gpu, why);
    if (status)
        return status;
    ir_lock(&device->lock);
    for (unsigned rail = 0; rail < IR_MAX_RAILS; rail++)
        flusher->rails[rail].visible = ir_max(flusher->rails[rail].visible, ticket);
    ir_unlock(&device->lock);
    return IR_OK;
}

static void free_read(struct ir_device *device, unsigned rail, struct ir_read *read)
{
    TAILQ_REMOVE(&read->flusher->rails[rail].reads, read, in_rail);
    ir_pool_give(&device->pools[IR_POOL_READS], read);
}

void ir_on_read_ended(struct ir_device *device, unsigned rail, struct ir_read *read,
                      const char *error)
{
    uint64_t *visible = &read->flusher->rails[rail].visible;

    if (error)
        note_failure(device, read->flusher, rail, error);
    else
        *visible = ir_max(*visible, read->ticket);
    free_read(device, rail, read);
}

void ir_flushers_forget_port(struct ir_device *device, unsigned rail)
{
    for (struct ir_flusher *flusher = device->flushers; flusher; flusher = flusher->next) {
        flusher->rails[rail].word = NULL;
        while (!TAILQ_EMPTY(&flusher->rails[rail].reads))
            free_read(device, rail, TAILQ_FIRST(&flusher->rails[rail].reads));
    }
}

void ir_flushers_free(struct ir_device *device)
{
    struct ir_gpus *gpus = device->engine->gpus;

    for (struct ir_flusher *flusher; (flusher = device->flushers); free(flusher)) {
        device->flushers = flusher->next;
        gpus->ops->disown(gpus, &flusher->word);
        gpus->ops->free(gpus, &flusher->allocation);
    }
}
