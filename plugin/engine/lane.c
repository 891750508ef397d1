/* SPDX-License-Identifier: Apache-2.0 */
/* A lane's routes: who is at the far end of each local port, and sending packets there. */
#include "plugin/engine/link.h"

struct ir_lane *ir_lane_named(struct ir_link *link, uint64_t peer_number)
{
    unsigned rails = link->device->rail_count;

    if (peer_number >= link->lane_count)
        return NULL;
    return &link->lanes[peer_number % rails * link->peer_rails + peer_number / rails];
}

void ir_lane_complain(struct ir_link *link, struct ir_lane *lane, const char *complaint)
{
    if (link->failure)
        return;
    ir_cause_set(&link->cause, "on %s: %s", ir_rail_name(link->device, lane->local), complaint);
    link->complainant = lane;
    lane->complained_at = link->device->now;
}

static struct ir_port *port_of(const struct ir_link *link, const struct ir_lane *lane,
                               enum ir_route_kind kind)
{
    return link->device->rails[lane->local].ports[kind == IR_ROUTE_BACK ? IR_ROUTE_CONTROL : kind];
}

static IR_RARE ir_status insert_peer(struct ir_link *link, struct ir_lane *lane,
                                     enum ir_route_kind kind)
{
    struct ir_route *route = &lane->routes[kind];
    struct ir_port *port = port_of(link, lane, kind);
    struct ir_cause why;
    ir_status status =
        port ? link->device->ops->insert_address(port, &route->address, &route->peer, &why)
             : ir_fail(&why, IR_FABRIC, "no port will open");

    if (status > IR_AGAIN)
        ir_lane_complain(link, lane, why.text);
    return status;
}

ir_status ir_lane_peer(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind kind,
                       struct ir_peer **peer)
{
    ir_status status = lane->routes[kind].peer ? IR_OK : insert_peer(link, lane, kind);

    *peer = lane->routes[kind].peer;
    return status;
}

void ir_lane_drop_route(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind kind)
{
    struct ir_route *route = &lane->routes[kind];

    if (route->peer)
        link->device->ops->remove_address(port_of(link, lane, kind), route->peer);
    route->peer = NULL;
    route->backoff = (struct ir_backoff){0};
}

void ir_lane_set_address(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind kind,
                         const struct ir_address *address)
{
    if (ir_same_address(address, &lane->routes[kind].address))
        return;
    ir_lane_drop_route(link, lane, kind);
    lane->routes[kind].address = *address;
}

static void forget_route(struct ir_route *route)
{
    *route = (struct ir_route){.address = route->address};
}

void ir_lanes_forget_port(struct ir_device *device, unsigned rail, unsigned port)
{
    struct ir_link *link;

    TAILQ_FOREACH(link, &device->links, in_all)
        IR_EACH_BIT(i, ir_lanes_from(link, rail)) {
            forget_route(&link->lanes[i].routes[port]);
            if (port == IR_CONTROL)
                forget_route(&link->lanes[i].routes[IR_ROUTE_BACK]);
        }
}

void ir_backoff_note(struct ir_backoff *backoff, const struct ir_device *device, ir_status status,
                     uint64_t longest)
{
    if (!status) {
        backoff->since = 0;
    } else if (status != IR_AGAIN) {
        backoff->until = device->now + device->policy->lane_rest;
        backoff->has_early_try = false;
    } else {
        if (!backoff->since)
            backoff->since = device->now;
        backoff->until = device->now + ir_min((device->now - backoff->since) / 8, longest);
    }
}

static bool may_refuse_for_long(const struct ir_link *link, const struct ir_lane *lane,
                                enum ir_route_kind kind)
{
    return kind != IR_ROUTE_BACK &&
           (link->sets.mute & IR_BIT(lane->number) || kind != ir_route_out(lane->via));
}

ir_status ir_lane_send(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind kind,
                       const void *packet, size_t length)
{
    struct ir_device *device = link->device;
    struct ir_rail *rail = &device->rails[lane->local];
    struct ir_backoff *backoff = &lane->routes[kind].backoff;
    struct ir_peer *peer = NULL;
    struct ir_cause why;

    if (device->now < backoff->until)
        return IR_AGAIN;
    ir_status status = ir_lane_peer(link, lane, kind, &peer);
    if (!status) {
        status = device->ops->send(port_of(link, lane, kind), peer, packet, length, &why);
        if (status > IR_AGAIN || peer->error)
            ir_lane_complain(link, lane, status > IR_AGAIN ? why.text : peer->error);
    }
    ir_backoff_note(backoff, device, status,
                    may_refuse_for_long(link, lane, kind) ? device->policy->search_after
                                                          : device->policy->retry_period);
    ir_warm_rail(device, lane->local);
    if (status)
        return status;
    rail->bytes_sent += length;
    rail->counts[IR_SENT_MESSAGES]++;
    link->counts[IR_SENT_BYTES] += length;
    return IR_OK;
}
