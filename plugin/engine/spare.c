/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The spare port. Where ports are joined by connections, one that has sat out an outage stays stuck
 * in the kernel's back-off for up to two minutes more. A new control port would cure that, but
 * every peer and every handle names the old one. So a lane that has fallen silent is pinged from a
 * second port too, which nobody needs to know: answers go back the way that the ping came.
 *
 * The old connection is never given up, since it may only be slow, or its peer stopped. Records
 * take the spare port only while that answers and the control port does not. It can be replaced at
 * any time, at the cost of the packets on their way.
 */
#include "plugin/engine/link.h"

void ir_lanes_leave_spare(struct ir_link *link, uint64_t lanes)
{
    IR_EACH_BIT(i, lanes & link->sets.doubled) {
        link->lanes[i].via = IR_VIA_CONTROL;
        link->device->rails[link->lanes[i].local].spare_users--;
    }
    link->sets.doubled &= ~lanes;
    link->sets.pings_owed[IR_VIA_SPARE] &= ~lanes;
}

/* An old answer that comes late shows only that the connection works in one direction. */
void ir_lane_follow_answer(struct ir_link *link, struct ir_lane *lane,
                           const struct ir_hello *answer)
{
    uint64_t bit = IR_BIT(lane->number);
    bool latest = answer->pong >= lane->last_ping && !(link->sets.pings_owed[IR_VIA_CONTROL] & bit);

    if (!(link->sets.doubled & bit))
        return;
    if (answer->via == IR_VIA_CONTROL && latest)
        ir_lanes_leave_spare(link, bit);
    else if (answer->pong > lane->last_pong)
        lane->via = answer->via;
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
    TAILQ_FOREACH(link, &device->links, in_all) {
        uint64_t users = ir_lanes_from(link, index) & link->sets.doubled;
        if (successor)
            ir_link_ping(link, users & link->sets.answering);
        else
            ir_lanes_leave_spare(link, users);
    }
}

static void renew_spare(struct ir_link *link, struct ir_lane *lane, uint64_t age)
{
    struct ir_device *device = link->device;
    struct ir_rail *rail = &device->rails[lane->local];
    struct ir_port *successor;
    struct ir_cause why;

    /* One peer's dead NIC must not keep cutting the connections of the others. */
    if (rail->spare_heard && device->now - rail->spare_heard < device->policy->mute_after)
        age = ir_max(age, device->policy->search_period / 2);
    if (rail->spare_tried && device->now - rail->spare_tried < age)
        return;
    rail->spare_tried = device->now;
    if (ir_open_port(device, lane->local, IR_CONTROL, &successor, &why))
        ir_lane_complain(link, lane, why.text);
    else
        replace_spare(device, lane->local, successor);
}

void ir_lane_reconnect(struct ir_link *link, struct ir_lane *lane, uint64_t age)
{
    struct ir_rail *rail = &link->device->rails[lane->local];

    if (!rail->ports[IR_SPARE] || lane->routes[IR_ROUTE_SPARE].peer)
        renew_spare(link, lane, age);
    if (rail->ports[IR_SPARE] && !(link->sets.doubled & IR_BIT(lane->number))) {
        link->sets.doubled |= IR_BIT(lane->number);
        rail->spare_users++;
    }
}

void ir_close_spare(struct ir_device *device, unsigned rail)
{
    replace_spare(device, rail, NULL);
    device->rails[rail].spare_tried = 0;
}
