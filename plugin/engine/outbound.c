/* SPDX-License-Identifier: Apache-2.0 */
/* The writer's side of a transfer. */
#include <string.h>

#include "plugin/engine/transfer.h"

void ir_target_read(struct ir_target *target, const struct ir_grant_record *grant, unsigned rails)
{
    target->slot = grant->slot;
    target->rails = grant->head.detail;
    memcpy(target->windows, grant->windows, rails * sizeof(*target->windows));
}

void ir_outbound_resume(struct ir_outbound *outbound)
{
    if (!outbound->link || !outbound->unsent)
        return;
    IR_ENLIST(&outbound->link->unsent, outbound, in_unsent);
    ir_link_dirty(outbound->link);
}

void ir_outbound_start(struct ir_outbound *outbound, struct ir_link *link,
                       const struct ir_span *span, struct ir_target *target)
{
    const struct ir_device *device = link->device;

    *outbound = (struct ir_outbound){
        .link = link,
        .memory = span->memory,
        .data = span->data,
        .size = span->size,
        .cut = ir_cut_message(span->size, link->lane_count, device->policy->stripe_bytes,
                              device->fabric->caps.split_bytes),
        .target = target,
    };
    outbound->unsent = ir_first_bits(outbound->cut.stripes);
    TAILQ_INSERT_TAIL(&link->outbounds, outbound, in_link);
    ir_outbound_resume(outbound);
}

/* Credits are taken for a whole message, since only a whole message is acknowledged. */
static bool admit(struct ir_outbound *outbound)
{
    struct ir_link *link = outbound->link;

    if (outbound->admitted)
        return true;
    if (link->device->draining || (link->flying && link->flying + outbound->cut.stripes >
                                                       link->device->policy->write_credits))
        return false;
    outbound->admitted = true;
    outbound->last_post = link->posts;
    link->flying += outbound->cut.stripes;
    link->device->flying += outbound->cut.stripes;
    return true;
}

static void note_progress(const struct ir_outbound *outbound)
{
    if (outbound->link->straggler != outbound)
        return;
    outbound->link->straggler = NULL;
    ir_link_writes_advanced(outbound->link);
}

void ir_outbound_filled(const struct ir_outbound *outbound)
{
    struct ir_link *link = outbound->link;

    note_progress(outbound);
    for (struct ir_outbound *older = TAILQ_FIRST(&link->outbounds);
         older != outbound && !link->straggler; older = TAILQ_NEXT(older, in_link))
        if (older->admitted && older->last_post < outbound->first_post)
            link->straggler = older;
}

static void return_credits(struct ir_outbound *outbound)
{
    struct ir_link *link = outbound->link;

    if (!outbound->admitted)
        return;
    outbound->admitted = false;
    if (link->straggler == outbound)
        link->straggler = NULL;
    link->flying -= outbound->cut.stripes;
    link->device->flying -= outbound->cut.stripes;
    if (!TAILQ_EMPTY(&link->unsent))
        ir_link_dirty(link);
}

void ir_outbound_end(struct ir_outbound *outbound)
{
    struct ir_link *link = outbound->link;

    if (!link)
        return;
    ir_writes_forget_outbound(outbound);
    IR_DELIST(&link->unsent, outbound, in_unsent);
    TAILQ_REMOVE(&link->outbounds, outbound, in_link);
    return_credits(outbound);
    outbound->link = NULL;
}

static void shun(struct ir_link *link, struct ir_lane *lane)
{
    lane->shunned_until = link->device->now + link->device->policy->lane_shun;
}

void ir_outbound_regrant(struct ir_outbound *outbound, const struct ir_grant_record *grant)
{
    struct ir_link *link = outbound->link;

    for (unsigned i = 0; i < link->lane_count; i++) {
        struct ir_lane *lane = &link->lanes[i];
        uint64_t epoch = outbound->target->windows[lane->remote].epoch;
        if (grant->windows[lane->remote].epoch == epoch)
            continue;
        uint64_t missing = outbound->live[i] & ~grant->landed;
        if (missing && lane->suspected == epoch)
            shun(link, lane);
        outbound->unsent |= missing;
        outbound->live[i] = 0;
    }
    ir_target_read(outbound->target, grant, link->peer_rails);
    ir_outbound_resume(outbound);
}

unsigned ir_outbound_live_lanes(const struct ir_outbound *outbound)
{
    unsigned lanes = 0;

    for (unsigned i = 0; i < outbound->link->lane_count; i++)
        if (outbound->live[i])
            lanes |= IR_BIT(i);
    return lanes;
}

void ir_outbounds_doubt(struct ir_link *link, unsigned lanes, bool suspected)
{
    struct ir_outbound *outbound;

    TAILQ_FOREACH(outbound, &link->outbounds, in_link)
        IR_EACH_BIT(i, lanes & ir_outbound_live_lanes(outbound)) {
            struct ir_lane *lane = &link->lanes[i];
            uint64_t epoch = outbound->target->windows[lane->remote].epoch;
            ir_lane_ask_fence(link, lane, epoch);
            if (suspected)
                lane->suspected = epoch;
        }
}

/* The lanes that both ends' memory is registered on. */
static unsigned registered_lanes(const struct ir_outbound *outbound)
{
    const struct ir_link *link = outbound->link;
    unsigned lanes = 0;

    for (unsigned i = 0; i < link->lane_count; i++)
        if (outbound->target->rails & IR_BIT(link->lanes[i].remote) &&
            ir_memory_region(outbound->memory, link->lanes[i].local))
            lanes |= IR_BIT(i);
    return lanes;
}

/* Of those, the ones whose ports both ends have agreed on; shunned ones only if no other is. */
static unsigned agreed_lanes(const struct ir_outbound *outbound, unsigned registered)
{
    const struct ir_link *link = outbound->link;
    unsigned agreed = 0, favoured = 0;

    IR_EACH_BIT(i, registered) {
        const struct ir_lane *lane = &link->lanes[i];
        if (lane->peer_in != outbound->target->windows[lane->remote].epoch ||
            lane->peer_in == lane->fence_asked ||
            lane->out_confirmed != link->device->rails[lane->local].epochs[IR_OUT])
            continue;
        agreed |= IR_BIT(i);
        if (link->device->now >= lane->shunned_until)
            favoured |= IR_BIT(i);
    }
    return favoured ? favoured : agreed;
}

static void note_attempt(struct ir_outbound *outbound, unsigned stripe, unsigned lane)
{
    struct ir_link *link = outbound->link;

    outbound->unsent &= ~IR_BIT(stripe);
    outbound->live[lane] |= IR_BIT(stripe);
    outbound->last_post = ++link->posts;
    if (stripe < outbound->attempted)
        return;
    if (!outbound->attempted++)
        outbound->first_post = link->posts;
    note_progress(outbound);
}

/* Adds to `refused` each lane that takes no more for now. */
static void post_stripes(struct ir_outbound *outbound, unsigned lanes, unsigned *refused)
{
    struct ir_link *link = outbound->link;

    while (outbound->unsent && lanes & ~*refused) {
        unsigned stripe = (unsigned)__builtin_ctzll(outbound->unsent);
        size_t bytes = ir_min(outbound->cut.stripe_bytes,
                              outbound->size - stripe * outbound->cut.stripe_bytes);
        unsigned lane =
            ir_schedule_pick(&link->schedule, lanes & ~*refused, bytes, link->device->now);
        if (ir_write_stripe(outbound, stripe, bytes, lane))
            note_attempt(outbound, stripe, lane);
        else
            *refused |= IR_BIT(lane);
    }
}

/*
 * With no lane, it usually waits for an NCCL call at one end to register memory again, which may
 * take any time. But if a port of ours will not open, the call has come, and the timeout must run.
 */
static bool awaits_a_call(const struct ir_outbound *outbound)
{
    return !outbound->target->rails || !outbound->memory->cached->incomplete;
}

/* So that it holds up nobody else. */
static void park(struct ir_outbound *outbound)
{
    IR_DELIST(&outbound->link->unsent, outbound, in_unsent);
    if (!ir_outbound_live_lanes(outbound))
        return_credits(outbound);
}

bool ir_outbounds_flush(struct ir_link *link)
{
    struct ir_outbound *outbound, *next;
    unsigned refused = 0;
    bool full = false;

    TAILQ_FOREACH_SAFE(outbound, &link->unsent, in_unsent, next) {
        unsigned registered = registered_lanes(outbound);
        if (!registered && awaits_a_call(outbound)) {
            park(outbound);
            continue;
        }
        /* Once one has had to wait for credits, those behind it do too. */
        full |= !outbound->admitted && (full || !admit(outbound));
        if (!outbound->admitted)
            continue;
        post_stripes(outbound, agreed_lanes(outbound, registered), &refused);
        if (!outbound->unsent)
            IR_DELIST(&link->unsent, outbound, in_unsent);
    }
    if (TAILQ_EMPTY(&link->unsent))
        return true;
    ir_lanes_announce(link, IR_OUT); /* a comm on another link may have reopened the ports */
    return false;
}
