/* SPDX-License-Identifier: Apache-2.0 */
/* How the two ends of a lane agree on the epochs of its data ports, and ask for one to end. */
#include "plugin/engine/link.h"

static void put_port(struct ir_link *link, const struct ir_lane *lane, enum ir_role role)
{
    const struct ir_rail *rail = &link->device->rails[lane->local];
    struct ir_port_record record = {
        .head = {.type = role == IR_IN ? IR_RECORD_IN_PORT : IR_RECORD_OUT_PORT,
                 .length = sizeof(record),
                 .subject = lane->number},
        .epoch = rail->epochs[role],
        .peer_epoch = lane->peer_out,
        .address = rail->ports[role]->address,
    };

    ir_channel_put(link, &record.head);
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

    if (lane->told_in == epoch && lane->told_out == lane->peer_out)
        return;
    if (ir_lane_peer(link, lane, IR_ROUTE_IN, &source)) {
        link->openings_told = 0;
        ir_reopen_later(device);
        return;
    }
    lane->told_in = epoch;
    lane->told_out = lane->peer_out;
    put_port(link, lane, IR_IN);
}

void ir_lanes_announce(struct ir_link *link, enum ir_role role)
{
    if (role == IR_OUT)
        link->writes = true;
    else
        link->openings_told = link->device->openings;
    IR_EACH_BIT(i, role == IR_OUT ? link->sets.playing : link->sets.fed) {
        struct ir_lane *lane = &link->lanes[i];
        if (!link->device->rails[lane->local].ports[role])
            continue;
        if (role == IR_OUT)
            announce_out(link, lane);
        else
            announce_in(link, lane);
    }
}

/* A new port may have its forerunner's address, but it is a new peer all the same. */
static void renew_route(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind kind,
                        const struct ir_address *address)
{
    ir_lane_drop_route(link, lane, kind);
    lane->routes[kind].address = *address;
}

void ir_lane_on_port(struct ir_link *link, struct ir_lane *lane,
                     const struct ir_port_record *record)
{
    if (record->head.type == IR_RECORD_OUT_PORT) {
        renew_route(link, lane, IR_ROUTE_IN, &record->address);
        lane->peer_out = record->epoch;
        link->sets.fed |= IR_BIT(lane->number);
        ir_lanes_announce(link, IR_IN);
        return;
    }
    if (lane->peer_in != record->epoch)
        renew_route(link, lane, IR_ROUTE_OUT, &record->address);
    lane->peer_in = record->epoch;
    lane->out_confirmed = record->peer_epoch;
    ir_link_dirty(link);
}

bool ir_lane_is_agreed(const struct ir_link *link, const struct ir_lane *lane, uint64_t epoch)
{
    return lane->peer_in == epoch && epoch > link->far[lane->remote].fence_asked &&
           lane->out_confirmed == link->device->rails[lane->local].epochs[IR_OUT];
}

void ir_lane_ask_fence(struct ir_link *link, const struct ir_lane *lane, uint64_t epoch)
{
    struct ir_far_rail *far = &link->far[lane->remote];

    if (far->fence_asked >= epoch)
        return;
    far->fence_asked = epoch;
    ir_channel_put_value(link, IR_RECORD_FENCE, lane->remote, epoch);
    ir_count(link, lane->number, IR_FENCES);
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
        rail->fence_asked = device->tending = true;
}
