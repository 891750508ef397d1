/* SPDX-License-Identifier: Apache-2.0 */
/* The writer's side of a transfer. */
#include <string.h>

#include "plugin/engine/transfer.h"

void ir_target_read(struct ir_target *target, const struct ir_grant_record *grant, unsigned rails)
{
    target->slot = grant->slot;
    target->rails = grant->head.detail;
    target->coming = grant->coming;
    memcpy(target->windows, grant->windows, rails * sizeof(*target->windows));
}

void ir_outbound_resume(struct ir_outbound *outbound)
{
    if (!outbound->link || !outbound->unsent)
        return;
    IR_ENLIST(&outbound->link->unsent, outbound, in_unsent);
    ir_link_dirty(outbound->link);
}

void ir_outbounds_resume(struct ir_link *link)
{
    struct ir_outbound *outbound;

    TAILQ_FOREACH(outbound, &link->outbounds, in_link)
        ir_outbound_resume(outbound);
}

void ir_outbound_start(struct ir_outbound *outbound, struct ir_link *link,
                       const struct ir_span *span, struct ir_target *target)
{
    outbound->link = link;
    outbound->memory = span->memory;
    outbound->data = span->data;
    outbound->size = span->size;
    outbound->target = target;
    outbound->unsent = 1; /* until it is cut */
    outbound->live = outbound->landed = outbound->first_post = outbound->last_post = 0;
    outbound->writes = 0;
    outbound->admitted = false;
    TAILQ_INSERT_TAIL(&link->outbounds, outbound, in_link);
    TAILQ_INSERT_TAIL(&link->unsent, outbound, in_unsent);
    ir_link_dirty(link);
}

/* Stripes that are far shorter than the queues they join cost work, and save next to no time. */
static void cut(struct ir_outbound *outbound)
{
    const struct ir_link *link = outbound->link;
    const struct ir_device *device = link->device;
    size_t shortest = ir_max(device->fabric->caps.split_bytes, link->schedule.queued / link->width);

    outbound->cut =
        ir_cut_message(outbound->size, link->width, device->policy->stripe_bytes, shortest);
    outbound->unsent = ir_first_bits(outbound->cut.stripes);
}

/* Credits are taken for a whole message, since only a whole message is acknowledged. */
static bool admit(struct ir_outbound *outbound)
{
    struct ir_link *link = outbound->link;

    if (outbound->admitted)
        return true;
    if (!outbound->first_post)
        cut(outbound);
    if (link->device->draining || (link->flying && link->flying + outbound->cut.stripes >
                                                       link->device->policy->write_credits))
        return false;
    outbound->admitted = true;
    outbound->last_post = link->posts;
    link->flying += outbound->cut.stripes;
    link->device->flying += outbound->cut.stripes;
    return true;
}

void ir_outbound_filled(const struct ir_outbound *outbound)
{
    struct ir_link *link = outbound->link;

    if (link->stall.watched == outbound || !link->stall.watched)
        ir_stall_progress(link);
    link->stall.overtaker = ir_max(link->stall.overtaker, outbound->first_post);
    if (link->sets.blemished)
        ir_lanes_clear_blemishes(link, ir_outbound_lanes(outbound, outbound->live));
}

static void return_credits(struct ir_outbound *outbound)
{
    struct ir_link *link = outbound->link;

    if (!outbound->admitted)
        return;
    outbound->admitted = false;
    ir_stall_forget(outbound);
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

static const struct ir_lane *lane_of(const struct ir_outbound *outbound, unsigned stripe)
{
    return &outbound->link->lanes[outbound->lane_of[stripe]];
}

/* An attempt that went to a port that is still open may yet land, so it must not be repeated. */
void ir_outbound_regrant(struct ir_outbound *outbound, const struct ir_grant_record *grant)
{
    uint64_t fenced = 0;

    IR_EACH_BIT(stripe, outbound->live) {
        unsigned rail = lane_of(outbound, stripe)->remote;
        if (grant->windows[rail].epoch != outbound->target->windows[rail].epoch)
            fenced |= IR_BIT(stripe);
    }
    if (fenced & grant->landed & ~outbound->landed && outbound->link->stall.watched == outbound)
        ir_stall_progress(outbound->link);
    if (fenced & ~grant->landed)
        ir_stall_on_loss(outbound->link);
    outbound->live &= ~fenced;
    outbound->unsent |= fenced & ~grant->landed;
    IR_EACH_BIT(stripe, fenced & ~grant->landed)
        ir_count(outbound->link, outbound->lane_of[stripe], IR_RESENDS);
    outbound->landed = grant->landed;
    ir_target_read(outbound->target, grant, outbound->link->peer_rails);
    ir_outbound_resume(outbound);
}

uint64_t ir_outbound_lanes(const struct ir_outbound *outbound, uint64_t live_stripes)
{
    uint64_t lanes = 0;

    IR_EACH_BIT(stripe, live_stripes)
        lanes |= IR_BIT(outbound->lane_of[stripe]);
    return lanes;
}

uint64_t ir_outbounds_lanes(const struct ir_link *link)
{
    const struct ir_outbound *outbound;
    uint64_t lanes = 0;

    TAILQ_FOREACH(outbound, &link->outbounds, in_link)
        lanes |= ir_outbound_lanes(outbound, ir_outbound_in_doubt(outbound));
    return lanes;
}

bool ir_outbounds_doubt(struct ir_link *link, uint64_t lanes)
{
    struct ir_outbound *outbound;
    bool any = false;

    TAILQ_FOREACH(outbound, &link->outbounds, in_link)
        IR_EACH_BIT(i, lanes & ir_outbound_lanes(outbound, ir_outbound_in_doubt(outbound))) {
            const struct ir_lane *lane = &link->lanes[i];
            ir_lane_ask_fence(link, lane, outbound->target->windows[lane->remote].epoch);
            any = true;
        }
    return any;
}

/* The lanes that answer, and that both ends' memory is registered on. */
static uint64_t registered_lanes(const struct ir_outbound *outbound)
{
    const struct ir_link *link = outbound->link;
    uint64_t lanes = link->sets.answering & outbound->target->rails * ir_lanes_to(link, 0);

    IR_EACH_BIT(rail, link->device->all_rails & ~outbound->memory->cached->rails)
        lanes &= ~ir_lanes_from(link, rail);
    return lanes;
}

static bool is_ready(const struct ir_outbound *outbound, const struct ir_lane *lane)
{
    return ir_lane_may_write(lane) &&
           ir_lane_is_agreed(outbound->link, lane, outbound->target->windows[lane->remote].epoch);
}

static void note_attempt(struct ir_outbound *outbound, unsigned stripe, unsigned lane)
{
    outbound->unsent &= ~IR_BIT(stripe);
    outbound->live |= IR_BIT(stripe);
    outbound->lane_of[stripe] = (uint8_t)lane;
    outbound->last_post = ++outbound->link->posts;
    if (!outbound->first_post)
        outbound->first_post = outbound->last_post;
}

/*
 * Untrusted and standby lanes come last. One with a bad record is passed over whenever it owes an
 * answer, if another is ready. Adds to `refused` each lane that takes no more for now.
 */
static void post_stripes(struct ir_outbound *outbound, uint64_t registered, uint64_t *refused)
{
    struct ir_link *link = outbound->link;
    uint64_t lanes = ir_prefer(ir_prefer(registered, link->sets.trusted), ~link->sets.reserve);
    uint64_t suspect = link->sets.erring | (link->sets.blemished & link->sets.asked);
    uint64_t candidates;

    while (outbound->unsent && (candidates = ir_prefer(lanes, ~suspect) & ~*refused)) {
        unsigned stripe = (unsigned)__builtin_ctzll(outbound->unsent);
        size_t bytes = ir_min(outbound->cut.stripe_bytes,
                              outbound->size - stripe * outbound->cut.stripe_bytes);
        unsigned lane = ir_schedule_pick(&link->schedule, candidates, bytes, link->device->now);
        if (!is_ready(outbound, &link->lanes[lane]))
            lanes &= ~IR_BIT(lane);
        else if (ir_write_stripe(outbound, stripe, bytes, lane))
            note_attempt(outbound, stripe, lane);
        else
            *refused |= IR_BIT(lane);
    }
}

/*
 * With no lane, it usually waits for an NCCL call at one end to register memory again, which may
 * take any time. But if the call has come and the ports would not open, the timeout must run.
 */
static bool awaits_a_call(const struct ir_outbound *outbound)
{
    const struct ir_link *link = outbound->link;
    const struct ir_target *target = outbound->target;

    IR_EACH_BIT(i, link->sets.answering)
        if ((target->rails | target->coming) & IR_BIT(link->lanes[i].remote) &&
            !(outbound->memory->cached->failed & IR_BIT(link->lanes[i].local)))
            return true;
    return false;
}

bool ir_outbound_is_stranded(const struct ir_outbound *outbound)
{
    return outbound->unsent && !registered_lanes(outbound) && !awaits_a_call(outbound);
}

/* So that it holds up nobody else. */
void ir_outbound_rest(struct ir_outbound *outbound)
{
    if (outbound->unsent && !IR_LISTED(outbound, in_unsent) && !ir_outbound_in_doubt(outbound))
        return_credits(outbound);
}

IR_STRETCH bool ir_outbounds_flush(struct ir_link *link)
{
    struct ir_outbound *outbound, *next;
    uint64_t refused = 0;
    bool full = false;

    TAILQ_FOREACH_SAFE(outbound, &link->unsent, in_unsent, next) {
        uint64_t registered = registered_lanes(outbound);
        if (!registered && awaits_a_call(outbound)) {
            IR_DELIST(&link->unsent, outbound, in_unsent);
            ir_outbound_rest(outbound);
            continue;
        }
        /* Once one has had to wait for credits, those behind it do too. */
        full |= !outbound->admitted && (full || !admit(outbound));
        if (!outbound->admitted)
            continue;
        post_stripes(outbound, registered, &refused);
        if (!outbound->unsent)
            IR_DELIST(&link->unsent, outbound, in_unsent);
    }
    if (TAILQ_EMPTY(&link->unsent))
        return true;
    ir_lanes_announce(link, IR_OUT); /* a comm on another link may have reopened the ports */
    return false;
}
