/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The spare port. Where ports are joined by connections, one that has sat out an outage stays stuck
 * in the kernel's back-off for up to two minutes more. A new control port would cure that, but
 * every peer and every handle names the old one. So a lane that has fallen silent sends from a
 * second port instead, which nobody needs to know: answers go back the way that the ping came. It
 * can be replaced at any time, at the cost of the packets on their way.
 */
#include "plugin/engine/link.h"

static void set_outward(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind kind)
{
    struct ir_rail *rail = &link->device->rails[lane->local];

    rail->spare_users += (kind == IR_ROUTE_SPARE) - (lane->outward == IR_ROUTE_SPARE);
    lane->outward = kind;
    lane->outward_since = link->device->now;
}

/* The ping tells the peer where to answer from now on. */
static void replace_spare(struct ir_device *device, unsigned index, struct ir_port *successor)
{
    struct ir_rail *rail = &device->rails[index];
    struct ir_link *link;

    if (rail->ports[IR_SPARE])
        device->ops->close_port(rail->ports[IR_SPARE]);
    rail->ports[IR_SPARE] = successor;
    ir_lanes_forget_port(device, index, IR_SPARE);
    TAILQ_FOREACH(link, &device->links, in_all)
        IR_EACH_BIT(i, ir_lanes_from(link, index)) {
            if (link->lanes[i].outward != IR_ROUTE_SPARE)
                continue;
            set_outward(link, &link->lanes[i], successor ? IR_ROUTE_SPARE : IR_ROUTE_CONTROL);
            ir_link_ping(link, IR_BIT(i) & link->sets.playing);
        }
}

void ir_lane_reconnect(struct ir_link *link, struct ir_lane *lane, uint64_t age)
{
    struct ir_device *device = link->device;
    struct ir_rail *rail = &device->rails[lane->local];
    struct ir_port *successor;
    struct ir_cause why;

    if (!rail->spare_tried || device->now - rail->spare_tried >= age) {
        rail->spare_tried = device->now;
        if (ir_open_port(device, lane->local, IR_CONTROL, &successor, &why))
            ir_lane_complain(link, lane, why.text);
        else
            replace_spare(device, lane->local, successor);
    }
    if (rail->ports[IR_SPARE] && lane->outward != IR_ROUTE_SPARE)
        set_outward(link, lane, IR_ROUTE_SPARE);
}

void ir_lane_leave_spare(struct ir_link *link, struct ir_lane *lane)
{
    set_outward(link, lane, IR_ROUTE_CONTROL);
}

void ir_close_spare(struct ir_device *device, unsigned rail)
{
    replace_spare(device, rail, NULL);
    device->rails[rail].spare_tried = 0;
}
