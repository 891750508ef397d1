/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Closing ports. Closing an in port is the only way to be sure that a write will never land, and
 * closing an out port the only way to take back a source. Neither is reopened here: that waits for
 * an NCCL call on a comm that needs it, or tearing down n comms would close each port n times.
 */
#include "plugin/engine/transfer.h"

static IR_RARE void close_port(struct ir_device *device, unsigned index, enum ir_role role)
{
    struct ir_rail *rail = &device->rails[index];

    device->ops->close_port(rail->ports[role]);
    rail->ports[role] = NULL;
    rail->scratch[role] = NULL;
    rail->epochs[role]++;
    ir_lanes_forget_port(device, index, role);
    if (role == IR_CONTROL) {
        rail->self = NULL;
        ir_flushers_forget_port(device, index);
    } else {
        ir_cache_forget_port(device, index, role);
        device->stamp++;
    }
}

void ir_close_in_port(struct ir_device *device, unsigned rail)
{
    close_port(device, rail, IR_IN);
    device->rails[rail].fence_asked = false;
    ir_inbounds_on_fence(device, rail);
}

/* Even a write that the provider has released may have gone with the port. */
void ir_close_out_port(struct ir_device *device, unsigned rail)
{
    struct ir_link *link;

    close_port(device, rail, IR_OUT);
    device->rails[rail].spent_since = 0;
    ir_writes_forget_rail(device, rail);
    TAILQ_FOREACH(link, &device->links, in_all)
        ir_outbounds_doubt(link, ir_lanes_from(link, rail));
}

static enum ir_port_health health_of(const struct ir_rail *rail, unsigned which)
{
    return rail->ports[which] ? rail->ports[which]->health : IR_PORT_SOUND;
}

static bool in_port_must_go(const struct ir_device *device, const struct ir_rail *rail)
{
    enum ir_port_health health = health_of(rail, IR_IN);

    return rail->fence_asked || health == IR_PORT_BROKEN ||
           (health == IR_PORT_SPENT && TAILQ_EMPTY(&device->inbounds));
}

/*
 * Writes left in doubt make peers fence, and that spends their other senders' ports in turn. So a
 * spent one goes when nothing is in flight, which a short drain brings about, or when it is jammed.
 */
static bool out_port_must_go(struct ir_device *device, struct ir_rail *rail)
{
    enum ir_port_health health = health_of(rail, IR_OUT);

    if (health == IR_PORT_BROKEN)
        return true;
    if (health == IR_PORT_SOUND && !ir_writes_clog(device, rail)) {
        rail->spent_since = 0;
        return false;
    }
    if (!rail->spent_since)
        rail->spent_since = device->now;
    bool draining = device->now - rail->spent_since < device->policy->drain_wait;
    device->draining |= draining;
    return !device->flying || (!draining && rail->jammed_at >= rail->spent_since);
}

/* Handles name control ports, so a spent one stays while anybody might use it. */
static bool control_port_must_go(const struct ir_device *device, const struct ir_rail *rail)
{
    enum ir_port_health health = health_of(rail, IR_CONTROL);

    return !rail->ports[IR_CONTROL] || health == IR_PORT_BROKEN ||
           (health == IR_PORT_SPENT && !device->link_ids.count && !device->listener_ids.count);
}

static IR_RARE void replace_control_port(struct ir_device *device, unsigned index)
{
    struct ir_rail *rail = &device->rails[index];
    struct ir_port *successor;
    struct ir_link *link;
    struct ir_cause why;

    if (device->now < rail->replace_after)
        return;
    ir_status status = ir_open_port(device, index, IR_CONTROL, &successor, &why);
    ir_note_opening(device, index, IR_CONTROL, status, &why);
    if (status) {
        rail->replace_after = device->now + device->policy->reopen_period;
        return;
    }
    if (rail->ports[IR_CONTROL])
        close_port(device, index, IR_CONTROL);
    rail->ports[IR_CONTROL] = successor;
    device->roster++;
    if (device->reopen_at) /* its data ports may open now too */
        device->reopen_at = device->now;
    TAILQ_FOREACH(link, &device->links, in_all) {
        ir_link_follow_own_ports(link);
        IR_EACH_BIT(i, ir_lanes_from(link, index))
            link->lanes[i].new_since = device->now;
        ir_link_ping(link, link->sets.playing & ir_lanes_from(link, index));
        ir_link_probe(link);
    }
}

static void tend_ports(struct ir_device *device, bool has_memory_lock)
{
    device->draining = device->tending = false;
    for (unsigned index = 0; index < device->rail_count; index++) {
        struct ir_rail *rail = &device->rails[index];
        bool in = in_port_must_go(device, rail);
        bool out = out_port_must_go(device, rail);

        device->tending |= in || out || rail->spent_since || health_of(rail, IR_IN);
        if (control_port_must_go(device, rail))
            replace_control_port(device, index);
        if (rail->ports[IR_SPARE] && (!rail->spare_users || health_of(rail, IR_SPARE)))
            ir_close_spare(device, index);
        if ((!in && !out) || (!has_memory_lock && !ir_try_lock_memory(device)))
            continue;
        if (in)
            ir_close_in_port(device, index);
        if (out)
            ir_close_out_port(device, index);
        if (!has_memory_lock)
            ir_unlock(&device->memory_lock);
    }
}

IR_STRETCH void ir_tend_ports(struct ir_device *device)
{
    tend_ports(device, false);
}

IR_RARE void ir_tend_ports_locked(struct ir_device *device)
{
    tend_ports(device, true);
}
