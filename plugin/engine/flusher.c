/* SPDX-License-Identifier: Apache-2.0 */
#include <stdlib.h>

#include "plugin/engine/memory.h"

enum {
    WORD_BYTES = 64,
    MISSES_TO_WARN = 8, /* a NIC that dies misses one, and then carries no more */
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

static void free_flusher(struct ir_gpus *gpus, struct ir_flusher *flusher)
{
    gpus->ops->disown(gpus, &flusher->word);
    gpus->ops->free(gpus, &flusher->allocation);
    free(flusher);
}

static ir_status register_word(struct ir_device *device, struct ir_flusher *flusher, unsigned rail,
                               struct ir_cause *why)
{
    struct ir_region **word = &flusher->rails[rail].word;

    return *word ? IR_OK
                 : device->ops->register_memory(device->rails[rail].ports[IR_CONTROL],
                                                &flusher->word, word, why);
}

/* Now, since the driver may block, and at a flush a kernel waits. Fails if every NIC refuses. */
static ir_status enlist(struct ir_device *device, struct ir_flusher *flusher, struct ir_cause *why)
{
    ir_status refusal = IR_OK;
    bool taken = false;

    for (unsigned rail = 0; rail < device->rail_count; rail++) {
        TAILQ_INIT(&flusher->rails[rail].reads);
        if (device->rails[rail].ports[IR_CONTROL]) {
            refusal = register_word(device, flusher, rail, why);
            taken |= !refusal;
        }
    }
    if (refusal && !taken)
        return refusal;
    flusher->next = device->flushers;
    device->flushers = flusher;
    return IR_OK;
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
    ir_lock(&device->lock);
    status = enlist(device, flusher, why);
    ir_unlock(&device->lock);
    if (status) {
        ir_cause_prefix(why, "cannot register the word that a flush reads");
        free_flusher(device->engine->gpus, flusher);
        return status;
    }
    *out = flusher;
    return IR_OK;
}

/* Once for each control port. */
static ir_status prepare(struct ir_device *device, struct ir_flusher *flusher, unsigned index,
                         struct ir_rma *rma, struct ir_cause *why)
{
    struct ir_rail *rail = &device->rails[index];
    struct ir_port *port = rail->ports[IR_CONTROL];
    ir_status status = ir_scratch_region(device, index, IR_CONTROL, &rma->region);

    if (status > IR_AGAIN)
        return ir_fail(why, status, "no port will open, or take memory");
    if (!status && !rail->self)
        status = device->ops->insert_address(port, &port->address, &rail->self, why);
    if (!status)
        status = register_word(device, flusher, index, why);
    if (status)
        return status;
    rma->peer = rail->self;
    rma->remote = flusher->rails[index].word->base;
    rma->key = flusher->rails[index].word->key;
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

void ir_flusher_read(struct ir_device *device, const struct ir_unflushed *unflushed)
{
    const struct ir_policy *policy = device->policy;

    IR_EACH_BIT(index, ir_unflushed_rails(unflushed)) {
        const struct ir_flusher_rail *rail = &unflushed->flusher->rails[index];
        const struct ir_read *last = TAILQ_LAST(&rail->reads, ir_reads);
        /* One that met an outage may never end. */
        bool coming = last && last->ticket >= unflushed->landings[index] &&
                      device->now - last->posted_at < policy->patience;
        bool resting = rail->failed_at && device->now - rail->failed_at < policy->lane_rest;
        if (!coming && !resting)
            post_read(device, unflushed->flusher, index);
        ir_warm_rail(device, index);
    }
}

void ir_flusher_note_miss(struct ir_device *device, const struct ir_unflushed *unflushed)
{
    struct ir_flusher *flusher = unflushed->flusher;

    IR_EACH_BIT(rail, ir_unflushed_rails(unflushed))
        if (++flusher->rails[rail].misses == MISSES_TO_WARN)
            ir_warn(device->engine->log,
                    "rail %u (%s) writes to the GPU, but no read through it ends, so each flush "
                    "takes %g ms%s%s",
                    (unsigned)rail, ir_rail_name(device, rail),
                    (double)device->policy->flush_wait / IR_MS,
                    *flusher->complaint.text ? "; the last error was " : "",
                    flusher->complaint.text);
}

ir_status ir_flusher_ask_runtime(struct ir_device *device, struct ir_flusher *flusher,
                                 uint64_t ticket, struct ir_cause *why)
{
    struct ir_gpus *gpus = device->engine->gpus;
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

IR_STRETCH void ir_on_read_ended(struct ir_device *device, unsigned rail, struct ir_read *read,
                                 const char *error)
{
    struct ir_flusher_rail *state = &read->flusher->rails[rail];

    if (error) {
        note_failure(device, read->flusher, rail, error);
    } else {
        state->visible = ir_max(state->visible, read->ticket);
        state->misses = 0;
    }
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
    for (struct ir_flusher *flusher; (flusher = device->flushers);) {
        device->flushers = flusher->next;
        free_flusher(device->engine->gpus, flusher);
    }
}
