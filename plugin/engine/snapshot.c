/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the counters, the states and the waits of every rail and link. */
#include <stdlib.h>

#include "plugin/engine/comm.h"

/* What its oldest unfinished request needs, or IR_WAITS. */
static enum ir_wait wait_of(const struct ir_comm *comm)
{
    const struct ir_request *request;

    if (!comm->peer_id)
        return IR_WAIT_CONNECT;
    if (!TAILQ_EMPTY(&comm->flushes))
        return IR_WAIT_FLUSH;
    if (comm->role == IR_IN) {
        const struct ir_match *match = TAILQ_FIRST(&comm->receiver.unfilled);
        if (!match)
            return IR_WAITS;
        const struct ir_inbound *inbound = &IR_CONTAINER(match, struct ir_buffer, match)->inbound;
        return inbound->slot && inbound->landed ? IR_WAIT_DELIVERY : IR_WAIT_SEND;
    }
    TAILQ_FOREACH(request, &comm->requests, in_comm) {
        const struct ir_send *send = IR_CONTAINER(request, struct ir_send, request);
        if (!ir_send_is_done(send))
            return send->state == IR_SEND_WAITING ? IR_WAIT_RECEIVE : IR_WAIT_DELIVERY;
    }
    return IR_WAITS;
}

static void read_comm(struct ir_comm *comm, uint64_t now, struct ir_reading *reading)
{
    enum ir_wait wait = wait_of(comm);
    uint64_t messages = ir_comm_messages(comm);

    ir_count_messages(comm, reading->figures);
    if (!comm->seen.since || wait != comm->seen.wait || messages != comm->seen.messages)
        comm->seen = (struct ir_seen){.since = now, .messages = messages, .wait = wait};
    if (wait != IR_WAITS)
        reading->waits[wait] = ir_max(reading->waits[wait], now - comm->seen.since);
}

static void read_link(struct ir_link *link, uint64_t now, struct ir_reading *rails,
                      struct ir_reading *reading)
{
    bool up = link->established && ir_link_silence(link) < link->device->policy->patience;
    struct ir_comm *comm;

    *reading = (struct ir_reading){
        .device = link->device->number, .number = link->serial, .peer = link->peer};
    memcpy(reading->figures, link->counts, sizeof(link->counts));
    reading->figures[IR_UP] = up;
    IR_EACH_BIT(i, link->sets.playing) {
        const struct ir_lane *lane = &link->lanes[i];
        if (!lane->report.reason && !(link->sets.trusted & IR_BIT(i)))
            continue; /* a crosswise one that has not been tried */
        enum ir_figure state = lane->report.counted ? IR_LANES_DOWN
                               : up                 ? IR_LANES_UP
                                                    : IR_LANES_SILENT;
        reading->figures[state]++;
        rails[lane->local].figures[state]++;
    }
    TAILQ_FOREACH(comm, &link->comms, in_link)
        read_comm(comm, now, reading);
}

/* Fills in a reading for each rail, and then one for each link. */
static void read_device(struct ir_device *device, uint64_t now, struct ir_reading *rails)
{
    struct ir_reading *next = rails + device->rail_count;
    struct ir_link *link;

    for (unsigned i = 0; i < device->rail_count; i++) {
        const struct ir_rail *rail = &device->rails[i];
        rails[i] = (struct ir_reading){
            .device = device->number, .number = i, .nic = ir_rail_name(device, i)};
        memcpy(rails[i].figures, rail->counts, sizeof(rail->counts));
        rails[i].figures[IR_SENT_BYTES] = rail->bytes_sent;
        rails[i].figures[IR_RECEIVED_BYTES] = rail->bytes_received;
        rails[i].figures[IR_RECEIVED_MESSAGES] += rail->landed;
    }
    TAILQ_FOREACH(link, &device->links, in_all)
        read_link(link, now, rails, next++);
    for (unsigned i = 0; i < device->rail_count; i++)
        rails[i].figures[IR_UP] =
            device->rails[i].ports[IR_CONTROL] &&
            (rails[i].figures[IR_LANES_UP] || !rails[i].figures[IR_LANES_DOWN]);
}

ir_status ir_engine_snapshot(struct ir_engine *engine, uint64_t now, struct ir_snapshot *snapshot,
                             struct ir_cause *why)
{
    snapshot->count = 0;
    for (unsigned i = 0; i < engine->device_count; i++) {
        struct ir_device *device = engine->devices[i];

        ir_lock(&device->lock);
        size_t count = snapshot->count + device->rail_count + device->link_ids.count;
        struct ir_reading *readings = calloc(count, sizeof(*readings));
        if (readings)
            read_device(device, now, readings + snapshot->count);
        ir_unlock(&device->lock);
        if (!readings)
            return ir_no_memory(why);
        if (snapshot->count)
            memcpy(readings, snapshot->readings, snapshot->count * sizeof(*readings));
        free(snapshot->readings);
        *snapshot = (struct ir_snapshot){readings, count};
    }
    return IR_OK;
}
