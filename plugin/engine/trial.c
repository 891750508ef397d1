/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A lane that answers again is trusted only once it has carried a write, from plugin memory into
 * plugin memory. The writer asks for a window, writes to it, and is told that the write has landed.
 * Nothing depends on what such a write holds or when it lands, so it needs no fence.
 *
 * A data port that is closed has no traffic to protect and no connection that could be stuck. So
 * there is no trial unless both are open. A lane that is down for its writes waits until they are.
 */
#include "plugin/engine/transfer.h"

enum {
    TRIAL_BYTES = 16 << 10, /* more than a jumbo frame */
};

static void offer_window(struct ir_link *link, const struct ir_lane *lane)
{
    struct ir_device *device = link->device;
    struct ir_window_record record = {.head = {.type = IR_RECORD_TRIAL_WINDOW,
                                               .length = sizeof(record),
                                               .subject = lane->number}};
    struct ir_region *region = NULL;
    ir_status status = ir_scratch_region(device, lane->local, IR_IN, &region);

    if (status == IR_AGAIN)
        return;
    if (!status)
        record.window = (struct ir_window){.epoch = device->rails[lane->local].epochs[IR_IN],
                                           .key = region->key,
                                           .address = region->base};
    link->sets.trials_asked &= ~IR_BIT(lane->number);
    ir_lanes_announce(link, IR_IN);
    ir_channel_put(link, &record.head);
}

static void pass(struct ir_link *link, struct ir_lane *lane, const char *reason)
{
    ir_lane_trust(link, lane, reason);
    ir_lanes_pair(link);
}

static void waive_trial(struct ir_link *link, struct ir_lane *lane)
{
    if (lane->trial.needed)
        ir_trial_postpone(link, lane);
    else
        pass(link, lane, "it answers probes again");
}

static void write_trial(struct ir_link *link, struct ir_lane *lane)
{
    struct ir_device *device = link->device;
    struct ir_window *window = &lane->trial.window;
    struct ir_rma rma = {
        .length = ir_min(TRIAL_BYTES, device->fabric->caps.max_write),
        .remote = window->address,
        .key = window->key,
        .data = ir_pack_stripe(ir_trial_stripe((uint32_t)link->peer_id, lane->local)),
    };

    if (!ir_lane_is_agreed(link, lane, window->epoch)) { /* a port has changed: start over */
        lane->trial.since = 0;
        lane->trial.due = device->now + device->policy->search_after;
        return;
    }
    ir_status status = ir_scratch_region(device, lane->local, IR_OUT, &rma.region);
    if (status > IR_AGAIN)
        waive_trial(link, lane);
    if (status)
        return;
    rma.local = device->scratch;
    lane->trial.written = ir_write_post(link, lane, &rma);
}

/* The hold grows for a lane that keeps failing, so that one that flaps costs few stalls. */
void ir_trial_postpone(struct ir_link *link, struct ir_lane *lane)
{
    const struct ir_policy *policy = link->device->policy;
    struct ir_trial *trial = &lane->trial;
    uint64_t now = link->device->now;
    bool relapse = now < trial->due + policy->longest_hold;

    trial->hold = ir_clamp(relapse ? 2 * trial->hold : 0, policy->hold, policy->longest_hold);
    trial->due = now + trial->hold;
    trial->since = 0;
}

static void start_trial(struct ir_link *link, struct ir_lane *lane)
{
    if (!link->writes || !link->device->rails[lane->local].ports[IR_OUT]) {
        waive_trial(link, lane);
        return;
    }
    lane->trial.since = lane->trial.due = link->device->now;
    lane->trial.window.epoch = 0;
    lane->trial.written = false;
    ir_lanes_announce(link, IR_OUT);
    ir_channel_put_value(link, IR_RECORD_TRIAL_WANTED, lane->number, 0);
}

/*
 * The lane answers, so its data connection may be stuck, and a fence brings a new one. But where it
 * is in use for want of a better, the trial is queued behind writes that have their own deadlines.
 */
static void fail_trial(struct ir_link *link, struct ir_lane *lane)
{
    if (ir_outbounds_lanes(link) & IR_BIT(lane->number)) {
        lane->trial.since = link->device->now;
        return;
    }
    if (link->device->fabric->caps.connections)
        ir_lane_ask_fence(link, lane, lane->trial.window.epoch);
    ir_trial_postpone(link, lane);
    if (!lane->trial.failed) /* the fence has most likely cured it */
        lane->trial.due = link->device->now + link->device->policy->hold;
    lane->trial.failed = true;
}

static bool is_on_trial(const struct ir_link *link, const struct ir_lane *lane)
{
    return link->sets.answering & ~link->sets.trusted & IR_BIT(lane->number);
}

static void advance_trial(struct ir_link *link, struct ir_lane *lane)
{
    const struct ir_trial *trial = &lane->trial;
    uint64_t now = link->device->now;

    if (!trial->since) {
        /* It may have failed again during its hold, unless it has answered since. */
        if (now >= trial->due && lane->last_pong >= trial->due)
            start_trial(link, lane);
        else if (now >= trial->due && !lane->asked_at)
            ir_link_ping(link, IR_BIT(lane->number));
    } else if (now - trial->since >= link->device->policy->patience && !link->deaf_since) {
        fail_trial(link, lane);
    } else if (trial->window.epoch && !trial->written) {
        write_trial(link, lane);
    }
}

bool ir_trials_tick(struct ir_link *link)
{
    IR_EACH_BIT(i, link->sets.trials_asked)
        offer_window(link, &link->lanes[i]);
    IR_EACH_BIT(i, link->sets.answering & ~link->sets.trusted)
        if (is_on_trial(link, &link->lanes[i])) /* one that passes may put others out of play */
            advance_trial(link, &link->lanes[i]);
    return link->sets.trials_asked;
}

void ir_trial_on_record(struct ir_link *link, struct ir_lane *lane, const struct ir_record *record)
{
    const struct ir_window *window = &((const struct ir_window_record *)record)->window;

    if (record->type == IR_RECORD_TRIAL_WANTED) {
        link->sets.trials_asked |= IR_BIT(lane->number);
        ir_link_time(link);
    } else if (!is_on_trial(link, lane) || !lane->trial.since) {
        return;
    } else if (record->type == IR_RECORD_TRIAL_LANDED) {
        pass(link, lane, "it answers probes again, and has carried a trial write");
    } else if (!window->epoch) {
        waive_trial(link, lane);
    } else {
        lane->trial.window = *window;
        lane->trial.written = false;
    }
}

void ir_trial_on_landed(struct ir_device *device, unsigned rail, struct ir_stripe_id id)
{
    struct ir_link *link = ir_ids_at(&device->link_ids, id.slot);
    unsigned remote = ir_trial_rail(id);

    if (link && link->established && remote < link->peer_rails)
        ir_channel_put_value(link, IR_RECORD_TRIAL_LANDED, rail * link->peer_rails + remote, 0);
}
