/* SPDX-License-Identifier: Apache-2.0 */
/* The target's side of a transfer. */
#include "plugin/engine/transfer.h"

static unsigned registered_rails(const struct ir_inbound *inbound)
{
    return inbound->room ? inbound->memory->cached->rails : 0;
}

static unsigned failed_rails(const struct ir_inbound *inbound)
{
    return inbound->room ? inbound->memory->cached->failed : 0;
}

ir_status ir_inbound_expose(struct ir_inbound *inbound, struct ir_link *link,
                            const struct ir_span *span, struct ir_cause *why)
{
    struct ir_device *device = link->device;
    ir_status status = ir_ids_add(&device->slots, inbound, &inbound->slot, why);

    if (status)
        return status;
    inbound->link = link;
    inbound->memory = span->memory;
    inbound->data = span->data;
    inbound->room = span->size;
    inbound->stripes = 0;
    inbound->landed = inbound->bytes = 0;
    inbound->rails = registered_rails(inbound);
    inbound->failed = failed_rails(inbound);
    TAILQ_INSERT_TAIL(&device->inbounds, inbound, in_device);
    if (link->openings_told != device->openings) /* by a comm on another link */
        ir_lanes_announce(link, IR_IN);
    return IR_OK;
}

bool ir_inbound_widen(struct ir_inbound *inbound)
{
    if (!inbound->link)
        return false;
    unsigned added = registered_rails(inbound) & ~inbound->rails;
    bool changed = added || inbound->failed != failed_rails(inbound);

    inbound->rails |= added;
    inbound->failed = failed_rails(inbound);
    return changed;
}

void ir_inbound_describe(const struct ir_inbound *inbound, struct ir_grant_record *grant)
{
    static const struct ir_window none[IR_MAX_RAILS]; /* for a buffer that no write could fit */
    const struct ir_device *device = inbound->link->device;
    const struct ir_window *windows = inbound->room ? inbound->memory->cached->windows : none;
    uint64_t offset = inbound->room ? (uint64_t)(inbound->data - inbound->memory->base) : 0;

    grant->head.detail = (uint8_t)inbound->rails;
    grant->coming = device->all_rails & ~inbound->rails & ~inbound->failed;
    grant->slot = inbound->slot;
    grant->room = inbound->room;
    grant->landed = inbound->landed;
    for (size_t rail = 0, count = device->rail_count; rail < count; rail++) {
        grant->windows[rail] = windows[rail];
        grant->windows[rail].address += offset;
    }
}

void ir_inbound_withdraw(struct ir_inbound *inbound, struct ir_device *device)
{
    if (!inbound->slot)
        return;
    TAILQ_REMOVE(&device->inbounds, inbound, in_device);
    ir_ids_remove(&device->slots, inbound->slot);
    ir_inbound_init(inbound);
}

void ir_inbounds_on_fence(struct ir_device *device, unsigned rail)
{
    struct ir_inbound *inbound;

    TAILQ_FOREACH(inbound, &device->inbounds, in_device) {
        if (!(inbound->rails & IR_BIT(rail)))
            continue;
        inbound->rails &= ~IR_BIT(rail);
        if (inbound->link)
            ir_on_inbound_fenced(inbound);
    }
}

uint64_t ir_inbound_stripes(const struct ir_link *link, uint64_t slot)
{
    const struct ir_inbound *inbound = ir_ids_find(&link->device->slots, slot);

    return inbound && inbound->link == link ? inbound->landed : UINT64_MAX;
}

/* Only now is it known which bytes were written. The rest of the buffer stays as it was. */
static IR_RARE void mark_received(const struct ir_inbound *inbound)
{
    if (!ir_memory_on_gpu(inbound->memory))
        ir_mark_received(inbound->data, inbound->bytes);
}

void ir_on_landed(struct ir_device *device, unsigned rail, uint32_t data, size_t length)
{
    struct ir_stripe_id stripe = ir_unpack_stripe(data);
    struct ir_inbound *inbound = ir_ids_at(&device->slots, stripe.slot);

    device->rails[rail].landed++;
    if (stripe.index >= stripe.count && ir_trial_rail(stripe) < IR_MAX_RAILS) {
        ir_trial_on_landed(device, rail, stripe);
        return;
    }
    if (!inbound || !inbound->link)
        return;
    if (!inbound->stripes)
        inbound->stripes = stripe.count;
    if (stripe.count != inbound->stripes || stripe.index >= stripe.count ||
        inbound->landed & IR_BIT(stripe.index) || length > inbound->room - inbound->bytes) {
        ir_link_fail(inbound->link, IR_REMOTE, "broke the protocol: a stripe fits no grant");
        return;
    }
    inbound->landed |= IR_BIT(stripe.index);
    inbound->bytes += length;
    inbound->link->counts[IR_RECEIVED_BYTES] += length;
    inbound->link->landed[rail]++;
    if (inbound->memory && inbound->memory->unflushed.flusher)
        ir_unflushed_add(&inbound->memory->unflushed, rail);
    if (inbound->landed != ir_first_bits(inbound->stripes) || inbound->link->failure)
        return;
    if (ir_checked)
        mark_received(inbound);
    ir_on_inbound_filled(inbound);
}
