/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Probes: when to send them, and what their answers show. A healthy link needs none.
 *
 * A lane is judged only in a round, which is an answer, on any lane, to a probe that left after the
 * last round. While there are none the peer may merely be stopped, and no lane is blamed.
 */
#include "plugin/engine/transfer.h"

enum {
    /* A lane's first answer may take a connection first, which is this many round trips. */
    FIRST_CONTACT_TRIPS = 4,
    WRONG_VERDICTS = 2,
};

void ir_link_ping(struct ir_link *link, uint64_t lanes)
{
    if (!lanes)
        return;
    IR_EACH_BIT(i, lanes) {
        if (!link->lanes[i].asked_at)
            link->lanes[i].asked_at = link->device->now;
        if (link->lanes[i].routes[IR_ROUTE_CONTROL].address.length)
            link->sets.pings_owed[IR_VIA_CONTROL] |= IR_BIT(i);
    }
    link->sets.pings_owed[IR_VIA_SPARE] |= lanes & link->sets.doubled;
    link->sets.asked |= lanes;
    ir_link_dirty(link);
    ir_link_time(link);
}

/* A connection that has brought no answer within `age` may be stuck. */
static void ping_afresh(struct ir_link *link, uint64_t lanes, uint64_t age)
{
    const struct ir_device *device = link->device;

    IR_EACH_BIT(i, device->fabric->caps.connections ? lanes & link->sets.asked : 0) {
        struct ir_lane *lane = &link->lanes[i];
        if (lane->routes[IR_ROUTE_CONTROL].address.length &&
            (link->sets.mute & IR_BIT(i) ||
             device->now - lane->asked_at >= device->policy->stuck_after))
            ir_lane_reconnect(
                link, lane,
                ir_clamp(age, device->policy->search_after / 2, device->policy->longest_dial));
    }
    ir_link_ping(link, lanes);
}

static void note_probe(struct ir_link *link)
{
    link->last_probe = link->device->now;
    if (!link->deaf_since)
        link->deaf_since = link->last_probe;
}

void ir_link_probe(struct ir_link *link)
{
    ir_link_ping(link, link->sets.playing & ~link->sets.mute);
    note_probe(link);
}

/* Lanes that are thought to answer, but have yet to. */
static uint64_t in_question(const struct ir_link *link)
{
    return link->sets.asked & link->sets.answering;
}

/* The time from one probe to the next, or IR_NEVER if there is nothing to ask. */
static uint64_t probe_period(const struct ir_link *link, bool waiting, uint64_t unanswered)
{
    const struct ir_policy *policy = link->device->policy;
    uint64_t now = link->device->now;
    uint64_t counted = link->stall.long_watch.owed;
    uint64_t period = IR_NEVER;

    if (link->deaf_since && !waiting)
        return IR_NEVER;
    if (link->deaf_since)
        return ir_clamp((now - link->deaf_since) / 2, 2 * policy->probe_gap, policy->probe_period);
    if (link->sets.erring ||
        (link->silent_since && now - link->silent_since >= policy->probe_period))
        period = 0;
    if (unanswered >= policy->probe_after)
        period = ir_min(period, unanswered / 8);
    if (link->stall.watched && link->stall.age >= policy->probe_after)
        period = ir_min(period, (counted ? counted : link->stall.age) / 8);
    IR_EACH_BIT(i, in_question(link))
        period = ir_min(period, link->lanes[i].silence.owed / 8);
    return period == IR_NEVER ? IR_NEVER
                              : ir_clamp(period, policy->probe_gap, policy->probe_period);
}

/* With no lane down, silence is far more often a busy peer than several rails failing at once. */
static bool must_scout(const struct ir_link *link)
{
    const struct ir_policy *policy = link->device->policy;
    bool whole = !(link->sets.straight & ~link->sets.trusted);
    bool may_doze = link->last_pong < link->roused_at &&
                    link->device->now - link->roused_at < 2 * policy->keeper_doze;

    if (!whole)
        return ir_link_is_deaf(link, 2 * policy->probe_after);
    return ir_link_is_deaf(link,
                           policy->scout_after + (may_doze ? policy->keeper_doze * 5 / 4 : 0));
}

/* Connections pile up in front of a peer that is stopped, so a silent one gets ever fewer. */
static void probe(struct ir_link *link)
{
    link->scouting |= must_scout(link);

    uint64_t lanes =
        link->scouting ? ir_first_bits(link->lane_count) : link->sets.playing & ~link->sets.mute;
    if (ir_link_is_deaf(link, link->device->policy->probe_after))
        ping_afresh(link, lanes, (link->device->now - link->deaf_since) / 2);
    else
        ir_link_ping(link, lanes);
    note_probe(link);
}

/* Jitter keeps the peers of one dead NIC from all calling at once. */
static void search(struct ir_link *link, uint64_t lanes)
{
    struct ir_device *device = link->device;
    const struct ir_policy *policy = device->policy;
    uint64_t period = ir_clamp((device->now - link->troubled_since) / 2, policy->search_after,
                               policy->search_period);

    if (link->next_search) {
        ping_afresh(link, lanes & ~link->sets.trusted, period / 2);
        ir_link_ping(link, lanes); /* the others may be able to leave the spare port */
    }
    link->next_search =
        device->now + period - device->ops->random(device->fabric) % (period / 4 + 1);
}

/* Where rails are kept apart, each try of a crosswise lane is a connection that is refused. */
static void stop_asking(struct ir_link *link, uint64_t lanes)
{
    IR_EACH_BIT(i, lanes & link->sets.asked)
        link->lanes[i].asked_at = 0;
    link->sets.asked &= ~lanes;
    link->sets.pings_owed[IR_VIA_CONTROL] &= ~lanes;
    ir_lanes_leave_spare(link, lanes);
}

bool ir_probes_tick(struct ir_link *link, bool waiting, uint64_t unanswered)
{
    struct ir_lane_sets *sets = &link->sets;
    uint64_t now = link->device->now;
    uint64_t period = probe_period(link, waiting, unanswered);
    uint64_t missing =
        TAILQ_EMPTY(&link->comms) ? 0 : sets->playing & (~sets->trusted | sets->doubled);

    if (now - link->last_probe >= period)
        probe(link);
    if (missing && now >= link->next_search)
        search(link, missing);
    if (link->established && !link->scouting)
        stop_asking(link, ~sets->playing);
    if (sets->pings_owed[IR_VIA_CONTROL] | sets->pings_owed[IR_VIA_SPARE])
        ir_link_dirty(link);
    return missing || period != IR_NEVER;
}

/* On a slow rail a ping, or its answer, queues behind the writes of either end. */
static uint64_t silence_deadline(const struct ir_link *link, const struct ir_lane *lane)
{
    const struct ir_policy *policy = link->device->policy;
    uint64_t floor =
        ir_max(policy->mute_after, 2 * ir_max(ir_stall_stripe_time(link), link->peer_stripe_time));

    return ir_min(ir_watch_deadline(&lane->silence, floor, lane->attempts), policy->longest_watch);
}

/*
 * The lane stays in question after an answer that says nothing of how it is now: one by an earlier
 * port, or to a ping that left before a write failed.
 */
static void note_answer(struct ir_link *link, struct ir_lane *lane, uint64_t pong)
{
    struct ir_lane_sets *sets = &link->sets;
    uint64_t bit = IR_BIT(lane->number);

    if (sets->mute & bit && ir_report_answer(link, lane, pong))
        lane->silence.owed = silence_deadline(link, lane);
    ir_watch_progress(&lane->silence, link->device->now);
    lane->last_pong = pong;
    if (ir_lane_is_cold(lane) || !ir_lane_may_write(lane))
        return;
    if (sets->answering & bit)
        link->scouting = false;
    lane->asked_at = 0;
    sets->asked &= ~bit;
    sets->mute &= ~bit;
    sets->answering |= bit;
}

/* `landing` are the peer's rails that our stripes have reached since the last round. */
static void judge_silence(struct ir_link *link, struct ir_lane *lane, uint64_t elapsed,
                          unsigned landing)
{
    const struct ir_policy *policy = link->device->policy;
    uint64_t now = link->device->now;
    uint64_t deadline = silence_deadline(link, lane);

    /*
     * Its pings may be queued behind its own writes, for a while. But only an answer shows it to be
     * slow: a lane that is dead one way can land a last few writes, and must not earn time by them.
     */
    if (landing & IR_BIT(lane->remote) && now - lane->asked_at < policy->mute_grace &&
        !ir_lane_is_failing(lane) &&
        (ir_lanes_to(link, lane->remote) & link->sets.trusted) == IR_BIT(lane->number)) {
        lane->silence.owed = 0;
        return;
    }
    /* A new port is no excuse for a lane that was silent before it. */
    if (ir_lane_is_cold(lane) && lane->new_since < lane->asked_at + policy->probe_after)
        deadline = ir_max(deadline,
                          ir_min(FIRST_CONTACT_TRIPS * policy->mute_after, policy->longest_watch));
    if (ir_watch_count(&lane->silence, ir_min(elapsed, now - lane->asked_at), deadline))
        ir_lane_condemn(link, lane);
}

static void judge_errors(struct ir_link *link, uint64_t elapsed)
{
    IR_EACH_BIT(i, link->sets.erring & link->sets.trusted)
        if (ir_watch_count(&link->lanes[i].failure, elapsed, link->device->policy->stall_after))
            ir_lane_distrust(link, &link->lanes[i], "its writes keep failing or being refused",
                             link->device->policy->patience);
    link->sets.blemished |= link->sets.erring;
    link->sets.erring = 0;
}

static void judge(struct ir_link *link, const struct ir_lane *witness,
                  const struct ir_hello *answer)
{
    uint64_t elapsed = link->device->now - link->last_round;
    struct ir_landings landings = ir_stall_read_answer(link, answer);

    link->last_round = link->device->now;
    link->peer_stripe_time = ir_min(answer->stripe_time, link->device->policy->longest_watch);
    IR_EACH_BIT(i, in_question(link) & ~IR_BIT(witness->number))
        if (link->lanes[i].asked_at <= answer->pong)
            judge_silence(link, &link->lanes[i], elapsed, landings.ours);
    judge_errors(link, elapsed);
    ir_stall_judge(link, elapsed, landings);
}

void ir_on_answer(struct ir_link *link, struct ir_lane *lane, const struct ir_hello *answer)
{
    const struct ir_lane_sets before = link->sets;
    bool first = answer->pong > link->last_pong;

    if (answer->pong > link->device->now)
        return;
    ir_lane_follow_answer(link, lane, answer);
    if (answer->pong <= lane->last_pong)
        return;
    note_answer(link, lane, answer->pong);
    if (first) {
        link->last_pong = answer->pong;
        link->deaf_since = 0;
        ir_link_heard(link, answer->pong);
    }
    /* A lane that is not itself known to work cannot take another's place. */
    if (first && answer->pong >= link->last_round && link->sets.answering & IR_BIT(lane->number))
        judge(link, lane, answer);
    if (link->sets.answering != before.answering || link->sets.trusted != before.trusted)
        ir_lanes_pair(link);
    if (link->sets.mute & ~before.mute)
        ir_link_probe(link); /* which tells the peer */
    if (first)
        ir_channel_resend(link, answer->pong, lane->number);
    ir_link_time(link);
}

/* The peer learns that a lane is slow in a few verdicts. More in a row mean that it is flapping. */
static void note_peer_verdict(const struct ir_link *link, struct ir_lane *lane)
{
    const struct ir_policy *policy = link->device->policy;
    uint64_t gap = link->device->now - lane->peer_verdict_at;

    if (gap < policy->mute_grace) /* hellos that overtake each other tell one verdict many times */
        return;
    if (gap > 2 * policy->longest_hold)
        lane->peer_verdicts = 0;
    lane->peer_verdict_at = link->device->now;
    if (++lane->peer_verdicts > WRONG_VERDICTS)
        lane->silence.recent = 0;
}

/* The peer's verdict is only a reason to look: it may have been wrong, or be out of date. */
void ir_on_peer_mute(struct ir_link *link, uint64_t peer_lanes)
{
    uint64_t news = peer_lanes & ~link->sets.peer_mute;

    link->sets.peer_mute = peer_lanes;
    IR_EACH_BIT(number, news) {
        struct ir_lane *lane = ir_lane_named(link, number);
        if (!lane)
            continue;
        note_peer_verdict(link, lane);
        ir_link_ping(link, IR_BIT(lane->number) & link->sets.answering);
    }
}
