/* SPDX-License-Identifier: Apache-2.0 */
/* The loop that moves everything: read the clock, post, poll, and look at the timers. */
#include "plugin/engine/comm.h"

enum {
    EVENT_BATCH = 16,
    MOST_BATCHES = 8, /* in one poll of a port, so that a flood cannot keep a call from returning */
};

/* The keeper or NCCL looks at the clock often. A long gap means that the process did not run. */
static void read_clock(struct ir_device *device)
{
    uint64_t clock = device->ops->now(device->fabric);

    device->now += ir_min(clock - device->clock_read, device->policy->clock_step);
    device->clock_read = clock;
}

static void on_packet(struct ir_device *device, unsigned rail, const void *packet, size_t length)
{
    device->rails[rail].warm_until = device->now + device->policy->warm_period;
    switch (ir_wire_check(packet, length, device->policy->wire_version)) {
    case IR_PACKET_REFUSAL:
        ir_on_refusal(device, packet);
        break;
    case IR_PACKET_HELLO:
        ir_on_hello(device, packet);
        break;
    case IR_PACKET_RECORDS:
    case IR_PACKET_RECEIPT:
    case IR_PACKET_FAREWELL:
        ir_on_header(device, packet, length);
        break;
    default:
        if (!device->malformed++)
            ir_warn(device->engine->log,
                    "dropped a malformed packet of %zu bytes on %s; others will go unreported",
                    length, ir_rail_name(device, rail));
    }
}

static void on_event(struct ir_device *device, unsigned rail, unsigned port,
                     const struct ir_event *event)
{
    const char *error = event->kind == IR_EVENT_FAILED ? event->error : NULL;

    switch (event->kind) {
    case IR_EVENT_PACKET:
        device->rails[rail].bytes_received += event->length;
        on_packet(device, rail, event->bytes, event->length);
        break;
    case IR_EVENT_LANDED:
        device->rails[rail].bytes_received += event->length;
        ir_on_landed(device, rail, event->data, event->length);
        break;
    case IR_EVENT_RELEASED:
    case IR_EVENT_FAILED:
        if (port == IR_OUT)
            ir_on_write_ended(device, rail, event->context, error);
        else
            ir_on_read_ended(device, rail, event->context, error);
        break;
    }
}

size_t ir_poll_port(struct ir_device *device, unsigned rail, unsigned which)
{
    struct ir_port *port = device->rails[rail].ports[which];
    struct ir_event events[EVENT_BATCH];
    size_t total = 0;

    for (unsigned batch = 0; port && batch < MOST_BATCHES; batch++) {
        size_t count = device->ops->poll(port, events, EVENT_BATCH);
        for (size_t i = 0; i < count; i++)
            on_event(device, rail, which, &events[i]);
        total += count;
        if (count < EVENT_BATCH)
            break;
    }
    if (total && which == IR_SPARE)
        device->rails[rail].spare_heard = device->now;
    return total;
}

/* On sockets each poll is a system call, so between sweeps only ports with work get one. */
static size_t poll_ports(struct ir_device *device, bool all)
{
    size_t events = 0;

    for (unsigned index = 0; index < device->rail_count; index++) {
        struct ir_rail *rail = &device->rails[index];
        if (all || rail->out_wanted || !TAILQ_EMPTY(&rail->writes))
            events += ir_poll_port(device, index, IR_OUT);
        rail->out_wanted = false;
        if (all || index == device->usual_rail || device->now < rail->warm_until)
            events += ir_poll_port(device, index, IR_CONTROL);
        if (rail->spare_users && (all || device->now < rail->warm_until))
            events += ir_poll_port(device, index, IR_SPARE);
        if (all || !TAILQ_EMPTY(&device->inbounds))
            events += ir_poll_port(device, index, IR_IN);
    }
    return events;
}

static void run_timers(struct ir_device *device)
{
    struct ir_link *link, *next;

    device->next_tick = device->now + device->policy->tick_period;
    TAILQ_FOREACH_SAFE(link, &device->timed_links, in_timed, next)
        ir_link_tick(link);
    if (device->reopen_at && device->now >= device->reopen_at) {
        device->reopen_at = 0;
        device->stamp++;
        for (unsigned rail = 0; rail < device->rail_count; rail++)
            memset(device->rails[rail].shut, 0, sizeof(device->rails[rail].shut));
    }
}

void ir_flush(struct ir_device *device)
{
    struct ir_link *link, *next;

    TAILQ_FOREACH_SAFE(link, &device->dirty_links, in_dirty, next)
        ir_link_flush(link);
}

static size_t turn(struct ir_device *device, bool sweep)
{
    read_clock(device);
    ir_flush(device);
    if (device->now >= device->next_sweep) {
        device->next_sweep = device->now + device->policy->sweep_period;
        sweep = true;
    }
    size_t events = poll_ports(device, sweep);
    if (events || sweep)
        ir_tend_ports(device);
    if (sweep && device->now >= device->next_tick)
        run_timers(device);
    return events;
}

void ir_progress(struct ir_device *device)
{
    /* Written only under the lock, and read by the keeper without it. */
    unsigned polls = atomic_load_explicit(&device->polls, memory_order_relaxed);

    atomic_store_explicit(&device->polls, polls + 1, memory_order_relaxed);
    turn(device, false);
    device->last_activity = device->now;
}

bool ir_progress_all(struct ir_device *device)
{
    size_t events = turn(device, true);

    ir_flush(device);
    if (events)
        device->last_activity = device->now;
    return events;
}
