/* SPDX-License-Identifier: Apache-2.0 */
/* Lanes: who is at the far end of each port, and how two devices agree on that. */
#include "plugin/engine/link.h"

void ir_lane_complain(struct ir_link *link, const struct ir_lane *lane, const char *complaint)
{
    if (!link->failure)
        ir_cause_set(&link->cause, "on %s: %s", ir_rail_name(link->device, lane->local), complaint);
}

ir_status ir_lane_peer(struct ir_link *link, struct ir_lane *lane, enum ir_role role,
                       struct ir_peer **peer)
{
    struct ir_device *device = link->device;
    struct ir_cause why;

    if (!lane->peers[role]) {
        ir_status status =
            device->ops->insert_address(device->rails[lane->local].ports[role],
                                        &lane->addresses[role], &lane->peers[role], &why);
        if (status > IR_AGAIN)
            ir_lane_complain(link, lane, why.text);
        if (status)
            return status;
    }
    *peer = lane->peers[role];
    return IR_OK;
}

void ir_lane_set_address(struct ir_link *link, struct ir_lane *lane, enum ir_role role,
                         const struct ir_address *address)
{
    struct ir_device *device = link->device;

    if (lane->peers[role])
        device->ops->remove_address(device->rails[lane->local].ports[role], lane->peers[role]);
    lane->peers[role] = NULL;
    lane->addresses[role] = *address;
}

void ir_backoff_note(struct ir_backoff *backoff, const struct ir_device *device, ir_status status)
{
    if (!status) {
        backoff->since = 0;
    } else if (status != IR_AGAIN) {
        backoff->until = device->now + device->policy->lane_rest;
    } else {
        if (!backoff->since)
            backoff->since = device->now;
        uint64_t refused_for = device->now - backoff->since;
        backoff->until = device->now + ir_min(refused_for / 8, device->policy->retry_period);
    }
}

ir_status ir_lane_send(struct ir_link *link, struct ir_lane *lane, const void *packet,
                       size_t length)
{
    struct ir_device *device = link->device;
    struct ir_rail *rail = &device->rails[lane->local];
    struct ir_peer *peer = NULL;
    struct ir_cause why;

    if (device->now < lane->packet_backoff.until)
        return IR_AGAIN;
    ir_status status = ir_lane_peer(link, lane, IR_CONTROL, &peer);
    if (!status) {
        status = device->ops->send(rail->ports[IR_CONTROL], peer, packet, length, &why);
        if (status > IR_AGAIN)
            ir_lane_complain(link, lane, why.text);
    }
    ir_backoff_note(&lane->packet_backoff, device, status);
    rail->warm_until = device->now + device->policy->warm_period;
    if (!status)
        rail->bytes_sent += length;
    return status;
}

static void put_port(struct ir_link *link, const struct ir_lane *lane, enum ir_role role)
{
    const struct ir_rail *rail = &link->device->rails[lane->local];
    struct ir_port_record record = {
        .head = {.type = role == IR_IN ? IR_RECORD_IN_PORT : IR_RECORD_OUT_PORT,
                 .length = sizeof(record),
                 .subject = (uint64_t)(lane - link->lanes)},
        .epoch = rail->epochs[role],
        .peer_epoch = lane->peer_out,
        .address = rail->ports[role]->address,
    };

    ir_channel_put(link, &record.head, NULL);
}

static void announce_out(struct ir_link *link, struct ir_lane *lane)
{
    uint64_t epoch = link->device->rails[lane->local].epochs[IR_OUT];

    if (lane->out_announced == epoch)
        return;
    lane->out_announced = epoch;
    put_port(link, lane, IR_OUT);
}

/* Some providers take a write only from an address that its target has inserted. */
static void announce_in(struct ir_link *link, struct ir_lane *lane)
{
    struct ir_device *device = link->device;
    uint64_t epoch = device->rails[lane->local].epochs[IR_IN];
    struct ir_peer *source;

    if (!lane->peer_out || (lane->told_in == epoch && lane->told_out == lane->peer_out))
        return;
    if (ir_lane_peer(link, lane, IR_IN, &source)) {
        ir_reopen_later(device);
        return;
    }
    lane->told_in = epoch;
    lane->told_out = lane->peer_out;
    put_port(link, lane, IR_IN);
}

void ir_lanes_announce(struct ir_link *link, enum ir_role role)
{
    for (unsigned i = 0; i < link->lane_count; i++) {
        struct ir_lane *lane = &link->lanes[i];
        if (!link->device->rails[lane->local].ports[role])
            continue;
        if (role == IR_OUT)
            announce_out(link, lane);
        else
            announce_in(link, lane);
    }
}

void ir_lane_on_port(struct ir_link *link, const struct ir_port_record *record)
{
    if (record->head.subject >= link->lane_count) {
        ir_link_fail(link, IR_REMOTE, "broke the protocol: it named a lane that does not exist");
        return;
    }
    struct ir_lane *lane = &link->lanes[record->head.subject];

    if (record->head.type == IR_RECORD_OUT_PORT) {
        ir_lane_set_address(link, lane, IR_IN, &record->address);
        lane->peer_out = record->epoch;
        ir_lanes_announce(link, IR_IN);
        return;
    }
    if (lane->peer_in != record->epoch) {
        ir_lane_set_address(link, lane, IR_OUT, &record->address);
        lane->write_backoff.since = 0;
    }
    lane->peer_in = record->epoch;
    lane->out_confirmed = record->peer_epoch;
    ir_link_dirty(link);
}

void ir_lane_ask_fence(struct ir_link *link, struct ir_lane *lane, uint64_t epoch)
{
    if (lane->fence_asked >= epoch)
        return;
    lane->fence_asked = epoch;
    ir_channel_put_value(link, IR_RECORD_FENCE, lane->remote, epoch);
}

/* If that epoch is closed already, the answer is on its way: one close serves every request. */
void ir_lane_on_fence(struct ir_link *link, const struct ir_value_record *record)
{
    struct ir_device *device = link->device;

    if (record->head.subject >= device->rail_count) {
        ir_link_fail(link, IR_REMOTE, "broke the protocol: it named a rail that does not exist");
        return;
    }
    struct ir_rail *rail = &device->rails[record->head.subject];
    if (rail->ports[IR_IN] && rail->epochs[IR_IN] == record->value)
        rail->fence_asked = true;
}
