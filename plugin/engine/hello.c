/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Hellos make a link, announce control ports, and serve as probes and their answers.
 *
 * Either end may drop a link without the other knowing. So a link is bound to the first id that it
 * hears from the other end, for good, and a hello from a later link of that device supersedes it.
 */
#include "plugin/engine/transfer.h"

enum {
    CONTACT_TRIES = 3
};

static struct ir_hello describe_link(const struct ir_link *link, const struct ir_lane *lane)
{
    const struct ir_device *device = link->device;
    struct ir_hello hello = {
        .to_device = link->peer_token,
        .from_device = device->token,
        .to_link = link->peer_id,
        .from_link = link->id,
        .serial = link->serial,
        .first_count = device->policy->first_count,
        .roster = device->roster,
        .roster_seen = link->peer_roster,
        .mute = link->sets.mute,
        .stripe_time = ir_stall_stripe_time(link),
        .receipt = link->channel.receipt,
        .from = device->engine->identity,
        .max_packet = (uint32_t)device->fabric->caps.max_packet,
        .small_bytes = (uint32_t)device->policy->small_bytes,
        .rails = device->rail_count,
        .lane = lane->number,
        .whole_lines = device->policy->whole_lines,
        .standbys = (uint8_t)device->standbys,
    };

    for (unsigned rail = 0; rail < device->rail_count; rail++) {
        hello.control[rail] = ir_port_address(device, rail, IR_CONTROL);
        hello.landed[rail] = (struct ir_tally){link->landed[rail], device->rails[rail].landed};
    }
    return hello;
}

static ir_status send_hello(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind route,
                            struct ir_hello *hello)
{
    ir_wire_seal(&hello->prefix, link->device->policy->wire_version, IR_PACKET_HELLO, 0);
    return ir_lane_send(link, lane, route, hello, sizeof(*hello));
}

static ir_status send_ping(struct ir_link *link, struct ir_lane *lane, enum ir_via via)
{
    if (link->device->now < lane->routes[ir_route_out(via)].backoff.until)
        return IR_AGAIN;
    if (link->peer_version != link->device->policy->wire_version)
        return ir_send_refusals(link, lane);

    struct ir_hello hello = describe_link(link, lane);
    hello.via = via;
    hello.ping = link->device->now;
    hello.slot = ir_stall_question(link);
    hello.spare = ir_port_address(link->device, lane->local, IR_SPARE);

    ir_status status = send_hello(link, lane, ir_route_out(via), &hello);
    if (!status && via == IR_VIA_CONTROL)
        lane->last_ping = hello.ping;
    return status;
}

/* An answer that is long refused is dropped: the peer will ask again if it is there. */
static bool settle_pong(struct ir_link *link, struct ir_lane *lane, enum ir_via via)
{
    const struct ir_device *device = link->device;
    const struct ir_question *question = &lane->questions[via];
    struct ir_hello hello = describe_link(link, lane);

    hello.via = via;
    hello.pong = question->ping;
    hello.slot = question->slot;
    hello.stripes = ir_inbound_stripes(link, hello.slot);

    ir_status status = send_hello(link, lane, ir_route_back(via), &hello);
    if (!status)
        ir_channel_receipt_sent(&link->channel);
    return status != IR_AGAIN || device->now - question->heard_at >= device->policy->stuck_after;
}

/* As against a path that is down, which may be mended. */
static bool is_hopeless(const struct ir_link *link, const struct ir_lane *lane, ir_status status)
{
    return status != IR_FABRIC || (link->device->rails[lane->local].ports[IR_CONTROL] &&
                                   !lane->routes[IR_ROUTE_CONTROL].peer);
}

/* A first contact that no lane can even post is not worth waiting out. */
static void note_hopeless(struct ir_link *link, uint64_t hopeless, ir_status failure)
{
    IR_EACH_BIT(i, link->sets.straight & ~hopeless)
        if (link->lanes[i].routes[IR_ROUTE_CONTROL].address.length)
            return;
    if (++link->failed_contacts == CONTACT_TRIES)
        ir_link_fail(link, failure, "cannot be reached");
}

/* Returns whether any is left that should not have long to wait. */
static bool flush_pings(struct ir_link *link, enum ir_via via)
{
    uint64_t hopeless = 0;
    ir_status failure = IR_OK;
    bool pressing = false;

    IR_EACH_BIT(i, link->sets.pings_owed[via]) {
        struct ir_lane *lane = &link->lanes[i];
        ir_status status = send_ping(link, lane, via);
        if (status == IR_AGAIN) {
            pressing |= link->sets.answering & IR_BIT(i) && via == lane->via;
            continue;
        }
        link->sets.pings_owed[via] &= ~IR_BIT(i);
        if (status && via == IR_VIA_CONTROL && is_hopeless(link, lane, status)) {
            hopeless |= IR_BIT(i);
            failure = status;
        }
    }
    if (hopeless && !link->peer_id && link->peer_token != link->device->token)
        note_hopeless(link, hopeless, failure);
    return pressing;
}

/* A lane that may be down can refuse for hours, so its pings are left to the link's timer. */
bool ir_hello_flush(struct ir_link *link)
{
    struct ir_lane_sets *sets = &link->sets;
    bool settled = true;

    for (enum ir_via via = 0; via < IR_VIAS; via++) {
        IR_EACH_BIT(i, sets->pongs_owed[via])
            if (settle_pong(link, &link->lanes[i], via))
                sets->pongs_owed[via] &= ~IR_BIT(i);
        if (sets->pings_owed[via] && flush_pings(link, via))
            settled = false;
        settled &= !sets->pongs_owed[via];
    }
    return settled;
}

static void set_control(struct ir_link *link, unsigned rail, const struct ir_address *address)
{
    IR_EACH_BIT(i, ir_lanes_to(link, rail)) {
        struct ir_lane *lane = &link->lanes[i];
        if (ir_same_address(address, &lane->routes[IR_ROUTE_CONTROL].address))
            continue;
        ir_lane_set_address(link, lane, IR_ROUTE_CONTROL, address);
        ir_lane_set_address(link, lane, IR_ROUTE_SPARE, address);
        lane->new_since = link->device->now;
        if (link->established)
            ir_link_ping(link, IR_BIT(i) & link->sets.playing);
    }
}

/* A device would have to replace 32,768 control ports while a handle is in use to confuse this. */
static bool is_newer(uint16_t roster, uint16_t other)
{
    return (int16_t)(roster - other) > 0;
}

void ir_link_follow_own_ports(struct ir_link *link)
{
    const struct ir_device *device = link->device;

    if (link->peer_token != device->token)
        return;
    link->addresses_roster = (uint16_t)device->roster;
    for (unsigned rail = 0; rail < ir_min(link->peer_rails, device->rail_count); rail++)
        if (device->rails[rail].ports[IR_CONTROL])
            set_control(link, rail, &device->rails[rail].ports[IR_CONTROL]->address);
}

/* The peer tells only the links that it still has of a new port, so a handle may know better. */
void ir_link_read_handle(struct ir_link *link, const struct ir_handle *handle, bool first)
{
    if (!first && !is_newer(handle->roster, link->addresses_roster))
        return;
    link->addresses_roster = handle->roster;
    for (unsigned rail = 0; rail < ir_min(link->peer_rails, IR_HANDLE_RAILS); rail++)
        if (handle->control[rail].length)
            set_control(link, rail, &handle->control[rail]);
    ir_link_follow_own_ports(link);
}

/* A rail that has lost its port keeps its last address, which does no harm. */
static void learn_roster(struct ir_link *link, const struct ir_hello *hello)
{
    if (hello->roster <= link->peer_roster)
        return;
    link->peer = hello->from;
    bool outdated = link->peer_roster && is_newer(link->addresses_roster, (uint16_t)hello->roster);

    link->peer_roster = hello->roster;
    if (outdated)
        return;
    link->addresses_roster = (uint16_t)hello->roster;
    for (unsigned rail = 0; rail < link->peer_rails; rail++)
        if (hello->control[rail].length)
            set_control(link, rail, &hello->control[rail]);
}

static void bind_to_peer(struct ir_link *link, const struct ir_hello *hello)
{
    const struct ir_device *device = link->device;

    link->peer_id = hello->from_link;
    link->peer_serial = hello->serial;
    link->peer_first_count = hello->first_count;
    link->channel.receipt.next = hello->first_count;
    link->max_packet = ir_min(device->fabric->caps.max_packet, hello->max_packet) & ~(size_t)7;
    link->small_bytes = ir_min(device->policy->small_bytes, hello->small_bytes);
    ir_lanes_set_standbys(link, hello->standbys);
    if (!hello->whole_lines != !device->policy->whole_lines)
        ir_warn(
            device->engine->log,
            "only one of this host and peer %s is safe for NCCL's LL protocols, so their tuners "
            "may disagree and the job hang; set NCCL_PROTO=simple",
            ir_name_peer(&hello->from).text);
}

/* The peer keeps asking, so only the first refusal in a row draws a warning. */
static struct ir_link *link_to_stranger(struct ir_device *device, const struct ir_hello *hello)
{
    struct ir_link *link = NULL;
    struct ir_cause why;

    if (ir_link_create(device, hello->from_device, hello->rails, &link, &why) && !device->refusing)
        ir_warn(device->engine->log, "cannot answer peer %s: %s", ir_name_peer(&hello->from).text,
                why.text);
    device->refusing = !link;
    return link;
}

/* The link that a hello belongs to, made if need be; NULL if it is stale. */
static struct ir_link *link_for(struct ir_device *device, const struct ir_hello *hello)
{
    struct ir_link *link = ir_link_find(device, hello->from_device);

    if (link && link->peer_id && hello->serial > link->peer_serial) {
        link->superseded = true;
        ir_link_fail(link, IR_REMOTE, "has given up on this process, which it found silent");
        link = NULL;
    }
    if (!link)
        link = link_to_stranger(device, hello);
    if (!link || hello->rails != link->peer_rails || hello->lane >= link->lane_count ||
        (link->peer_id && link->peer_id != hello->from_link))
        return NULL;
    return link;
}

/* Probing every lane now finds any that is down, and connects the others before they are needed. */
void ir_link_establish(struct ir_link *link, const struct ir_lane *lane)
{
    const struct ir_device *device = link->device;

    link->established = true;
    link->channel.lane = link->channel.receipt_lane = lane->number;
    link->unanswered_since = 0;
    *link->cause.text = '\0';
    link->complainant = NULL;
    ir_link_ping(link, link->sets.straight & ~IR_BIT(lane->number));
    ir_link_dirty(link);

    unsigned theirs = link->peer_rails - (unsigned)__builtin_popcount(link->peer_standbys);
    unsigned ours = device->rail_count - (unsigned)__builtin_popcount(device->standbys);
    if (theirs != ours)
        ir_warn(
            device->engine->log,
            "peer %s has %u rails where this device has %u; the smaller number limits the speed",
            ir_name_peer(&link->peer).text, theirs, ours);
}

static void owe_pong(struct ir_link *link, struct ir_lane *lane, const struct ir_hello *ping)
{
    struct ir_question *question = &lane->questions[ping->via];

    if (ping->ping < question->ping) /* overtaken, and perhaps from a port that is gone */
        return;
    link->idle_since = 0; /* its connect may be on its way */
    *question = (struct ir_question){ping->ping, ping->slot, link->device->now};
    if (ping->via == IR_VIA_SPARE)
        ir_lane_set_address(link, lane, IR_ROUTE_BACK, &ping->spare);
    link->sets.pongs_owed[ping->via] |= IR_BIT(lane->number);
    ir_link_dirty(link);
}

void ir_on_hello(struct ir_device *device, const struct ir_hello *hello)
{
    struct ir_link *link = hello->to_device == device->token ? link_for(device, hello) : NULL;

    if (!link)
        return;
    struct ir_lane *lane = ir_lane_named(link, hello->lane);
    bool names_us = hello->to_link == link->id;

    learn_roster(link, hello);
    if (!link->peer_id && (names_us || !hello->to_link))
        bind_to_peer(link, hello);
    if (hello->ping)
        owe_pong(link, lane, hello);
    if (!names_us) {
        if (hello->ping)
            ir_link_ping(link, IR_BIT(lane->number));
        return;
    }

    if (!link->established)
        ir_link_establish(link, lane);
    if (hello->roster_seen > link->roster_seen) {
        link->roster_seen = hello->roster_seen;
        link->unanswered_since = 0;
    }
    ir_channel_on_receipt(link, &hello->receipt);
    ir_on_peer_mute(link, hello->mute);
    if (hello->pong)
        ir_on_answer(link, lane, hello);
}
