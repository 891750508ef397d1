/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Which lanes a link uses. The straight ones are always in play, and start out trusted. Rails that
 * they leave idle, by being down, are paired crosswise, and stop being so when they are back.
 */
#include "plugin/engine/transfer.h"

void ir_lanes_init(struct ir_link *link)
{
    const struct ir_device *device = link->device;
    struct ir_lane_sets *sets = &link->sets;

    for (unsigned i = 0; i < link->lane_count; i++)
        link->lanes[i] = (struct ir_lane){.number = i,
                                          .local = i / link->peer_rails,
                                          .remote = i % link->peer_rails,
                                          .new_since = device->now};
    link->width = ir_max(device->rail_count, link->peer_rails);
    for (unsigned i = 0; i < link->width; i++)
        sets->straight |= IR_BIT(i % device->rail_count * link->peer_rails + i % link->peer_rails);
    sets->playing = sets->answering = sets->trusted = sets->straight;
}

static void set_width(struct ir_link *link)
{
    uint64_t lanes = ir_prefer(link->sets.trusted, ~link->sets.reserve);

    link->width = (unsigned)__builtin_popcountll(lanes) + !lanes;
}

void ir_lanes_set_standbys(struct ir_link *link, unsigned peer_standbys)
{
    link->peer_standbys = peer_standbys & (unsigned)ir_first_bits(link->peer_rails);
    IR_EACH_BIT(rail, link->device->standbys)
        link->sets.reserve |= ir_lanes_from(link, rail);
    IR_EACH_BIT(rail, link->peer_standbys)
        link->sets.reserve |= ir_lanes_to(link, rail);
    set_width(link);
}

/* The lanes that share a rail with this one, itself included. */
static uint64_t rivals_of(const struct ir_link *link, unsigned number)
{
    const struct ir_lane *lane = &link->lanes[number];

    return ir_lanes_from(link, lane->local) | ir_lanes_to(link, lane->remote);
}

static uint64_t choose_players(const struct ir_link *link)
{
    const struct ir_lane_sets *sets = &link->sets;
    uint64_t free = ir_first_bits(link->lane_count) & ~sets->straight;
    uint64_t chosen = sets->straight;

    IR_EACH_BIT(i, sets->straight & sets->trusted)
        free &= ~rivals_of(link, i);
    IR_EACH_BIT(i, free & sets->trusted)
        if (free & IR_BIT(i)) {
            chosen |= IR_BIT(i);
            free &= ~rivals_of(link, i);
        }
    return chosen | free;
}

void ir_lanes_pair(struct ir_link *link)
{
    struct ir_lane_sets *sets = &link->sets;
    uint64_t before = sets->playing;

    sets->playing = choose_players(link);
    sets->answering &= sets->playing;
    sets->trusted &= sets->playing;
    set_width(link);

    uint64_t best = ir_prefer(ir_prefer(sets->answering, sets->trusted), ~sets->reserve);
    if (best && (sets->mute | (before & ~sets->playing)) & IR_BIT(link->channel.lane))
        ir_channel_move(link, (unsigned)__builtin_ctzll(best));
    if (sets->playing & ~before) {
        IR_EACH_BIT(i, sets->playing & ~before)
            ir_trial_postpone(link, &link->lanes[i]);
        if (link->writes)
            ir_lanes_announce(link, IR_OUT);
        ir_link_probe(link);
    }
    ir_outbounds_resume(link);
    ir_link_time(link);
}

static void take_out_of_use(struct ir_link *link, struct ir_lane *lane, const char *reason,
                            uint64_t grace)
{
    uint64_t bit = IR_BIT(lane->number);

    if (ir_outbounds_doubt(link, bit)) {
        lane->attempts++;
        link->sets.blemished |= bit;
    }
    lane->failure.owed = 0;
    ir_trial_postpone(link, lane);
    if (link->sets.trusted & bit) {
        link->sets.trusted &= ~bit;
        link->troubled_since = link->device->now;
        link->next_search = 0;
        ir_report_down(link, lane, reason, grace);
    }
}

void ir_lane_distrust(struct ir_link *link, struct ir_lane *lane, const char *reason,
                      uint64_t grace)
{
    take_out_of_use(link, lane, reason, grace);
    lane->trial.needed = true;
}

void ir_lane_condemn(struct ir_link *link, struct ir_lane *lane)
{
    take_out_of_use(link, lane, "it answers no probe, while another rail does",
                    ir_lane_is_failing(lane) ? 0 : link->device->policy->mute_grace);
    link->sets.answering &= ~IR_BIT(lane->number);
    link->sets.mute |= IR_BIT(lane->number);
    lane->silence.owed = 0;
    lane->trial.failed = false;
    lane->via = IR_VIA_CONTROL;
}

void ir_lane_trust(struct ir_link *link, struct ir_lane *lane, const char *reason)
{
    link->sets.trusted |= IR_BIT(lane->number);
    lane->trial.since = 0;
    lane->trial.needed = lane->trial.failed = false;
    lane->failure.owed = 0;
    ir_writes_write_off(link, lane);
    ir_schedule_rejoined(&link->schedule, lane->number);
    ir_report_up(link, lane, reason);
    if (link->complainant == lane && !link->failure) {
        link->complainant = NULL;
        *link->cause.text = '\0';
    }
}

void ir_lanes_clear_blemishes(struct ir_link *link, uint64_t lanes)
{
    IR_EACH_BIT(i, lanes & link->sets.blemished) {
        link->lanes[i].attempts = 0;
        link->lanes[i].failure.owed = 0;
    }
    link->sets.blemished &= ~lanes;
}
