/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Hellos make a link, announce control ports, and serve as probes and their answers.
 *
 * Either end may drop a link without the other knowing. So a link is bound to the first id that it
 * hears from the other end, for good, and a hello from a later link of that device supersedes it.
 */
#include "plugin/engine/link.h"

enum {
    CONTACT_TRIES = 3
};

void ir_link_probe(struct ir_link *link)
{
    for (unsigned i = 0; i < link->lane_count; i++)
        link->lanes[i].ping_owed = link->lanes[i].addresses[IR_CONTROL].length != 0;
    link->last_probe = link->device->now;
    ir_link_dirty(link);
}

static ir_status send_hello(struct ir_link *link, struct ir_lane *lane)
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
        .ping = lane->ping_owed ? device->now : 0,
        .pong = lane->pong_owed,
        .receipt = link->channel.receipt,
        .from = device->engine->identity,
        .max_packet = (uint32_t)device->fabric->caps.max_packet,
        .small_bytes = (uint32_t)device->policy->small_bytes,
        .rails = device->rail_count,
        .lane = (uint32_t)(lane - link->lanes),
    };

    for (unsigned rail = 0; rail < device->rail_count; rail++)
        hello.control[rail] = device->rails[rail].ports[IR_CONTROL]->address;
    ir_wire_seal(&hello.prefix, device->policy->wire_version, IR_PACKET_HELLO, 0);
    return ir_lane_send(link, lane, &hello, sizeof(hello));
}

bool ir_hello_flush(struct ir_link *link)
{
    bool foreign = link->peer_version != link->device->policy->wire_version;
    unsigned tried = 0, refused = 0, failed = 0;
    ir_status failure = IR_OK;

    for (unsigned i = 0; i < link->lane_count; i++) {
        struct ir_lane *lane = &link->lanes[i];
        if (!lane->ping_owed && !lane->pong_owed)
            continue;
        ir_status status = foreign ? ir_send_refusals(link, lane) : send_hello(link, lane);
        tried++;
        if (status == IR_AGAIN) {
            refused++;
            continue;
        }
        lane->ping_owed = false;
        lane->pong_owed = 0;
        if (status) {
            failed++;
            failure = status;
        }
    }
    /* A first contact that no lane can even post is not worth waiting out. */
    if (!link->peer_id && !foreign && failed >= ir_min(link->lane_count, IR_HANDLE_RAILS) &&
        failed == tried && ++link->failed_contacts == CONTACT_TRIES)
        ir_link_fail(link, failure, "cannot be reached");
    return !refused;
}

static void learn_roster(struct ir_link *link, const struct ir_hello *hello)
{
    if (hello->roster <= link->peer_roster)
        return;
    link->peer = hello->from;
    link->peer_roster = hello->roster;
    for (unsigned i = 0; i < link->lane_count; i++) {
        struct ir_lane *lane = &link->lanes[i];
        const struct ir_address *address = &hello->control[lane->remote];
        if (!ir_same_address(address, &lane->addresses[IR_CONTROL]))
            ir_lane_set_address(link, lane, IR_CONTROL, address);
    }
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
}

/* The link that a hello belongs to, made if need be; NULL if it is stale. */
static struct ir_link *link_for(struct ir_device *device, const struct ir_hello *hello)
{
    struct ir_link *link = ir_link_find(device, hello->from_device);
    struct ir_cause why;

    if (link && link->peer_id && hello->serial > link->peer_serial) {
        link->superseded = true;
        ir_link_fail(link, IR_REMOTE, "has given up on this process, which it found silent");
        link = NULL;
    }
    if (!link && ir_link_create(device, hello->from_device, hello->rails, &link, &why)) {
        ir_warn(device->engine->log, "cannot answer peer %s: %s", ir_name_peer(&hello->from).text,
                why.text);
        return NULL;
    }
    if (hello->rails != link->peer_rails || hello->lane >= link->lane_count ||
        (link->peer_id && link->peer_id != hello->from_link))
        return NULL;
    return link;
}

void ir_link_establish(struct ir_link *link, unsigned lane)
{
    const struct ir_device *device = link->device;

    link->established = true;
    link->channel.lane = lane;
    link->unanswered_since = 0;
    *link->cause.text = '\0';
    ir_link_dirty(link);
    if (link->peer_rails != device->rail_count)
        ir_warn(
            device->engine->log,
            "peer %s has %u rails where this device has %u; the smaller number limits the speed",
            ir_name_peer(&link->peer).text, link->peer_rails, device->rail_count);
}

void ir_on_hello(struct ir_device *device, const struct ir_hello *hello)
{
    struct ir_link *link = hello->to_device == device->token ? link_for(device, hello) : NULL;

    if (!link)
        return;
    struct ir_lane *lane = &link->lanes[hello->lane];
    bool names_us = hello->to_link == link->id;

    learn_roster(link, hello);
    if (!link->peer_id && (names_us || !hello->to_link))
        bind_to_peer(link, hello);
    if (hello->ping) {
        lane->pong_owed = hello->ping;
        lane->ping_owed |= !names_us;
        ir_link_dirty(link);
    }
    if (!names_us)
        return;

    if (!link->established)
        ir_link_establish(link, hello->lane);
    if (hello->roster_seen > link->roster_seen) {
        link->roster_seen = hello->roster_seen;
        link->unanswered_since = 0;
    }
    ir_channel_on_receipt(link, &hello->receipt);
    if (hello->pong > link->last_pong && hello->pong <= device->now) {
        link->last_pong = hello->pong;
        ir_link_heard(link);
        ir_channel_resend(link, hello->pong, hello->lane);
    }
}
