/* SPDX-License-Identifier: Apache-2.0 */
/* The loop that moves everything: read the clock, post, poll, and look at the timers. */
#include "plugin/engine/comm.h"

enum {
    EVENT_BATCH = 16,
    MOST_BATCHES = 8, /* in one poll of a port, so that a flood cannot keep a call from returning */
};

/* The keeper or NCCL looks at the clock often. A long gap means that the process did not run. */
void ir_read_clock(struct ir_device *device)
{
    uint64_t clock = device->ops->now(device->fabric);

    device->now += ir_min(clock - device->clock_read, device->policy->clock_step);
    device->clock_read = clock;
}

static void on_packet(struct ir_device *device, unsigned rail, const void *packet, size_t length)
{
    ir_warm_rail(device, rail);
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

static const char *error_of(const struct ir_event *event)
{
    return event->kind == IR_EVENT_FAILED ? event->error : NULL;
}

static void on_event(struct ir_device *device, unsigned rail, unsigned port,
                     const struct ir_event *event)
{
    if (port == IR_OUT) {
        if (event->kind != IR_EVENT_LANDED) /* a stray, meant for an earlier port at this address */
            ir_on_write_ended(device, rail, event->context, error_of(event));
    } else if (port == IR_IN) {
        device->rails[rail].bytes_received += event->length;
        ir_on_landed(device, rail, event->data, event->length);
    } else if (event->kind == IR_EVENT_PACKET) {
        device->rails[rail].bytes_received += event->length;
        device->rails[rail].counts[IR_RECEIVED_MESSAGES]++;
        on_packet(device, rail, event->bytes, event->length);
    } else if (event->kind != IR_EVENT_LANDED) {
        ir_on_read_ended(device, rail, event->context, error_of(event));
    }
}

static IR_STRETCH void on_events(struct ir_device *device, unsigned rail, unsigned port,
                                 const struct ir_event *events, size_t count)
{
    device->events++;
    if (port == IR_SPARE)
        device->rails[rail].spare_heard = device->now;
    do
        on_event(device, rail, port, events++);
    while (--count);
}

void ir_poll_port(struct ir_device *device, unsigned rail, unsigned which)
{
    struct ir_port *port = device->rails[rail].ports[which];
    struct ir_event events[EVENT_BATCH];
    size_t count;

    for (unsigned left = MOST_BATCHES;
         port && (count = device->ops->poll(port, events, EVENT_BATCH));) {
        on_events(device, rail, which, events, count);
        if (count < EVENT_BATCH || !--left)
            break;
    }
}

/* Sources come first, so that a write is released before its acknowledgement is read. */
static void poll_ports(struct ir_device *device, unsigned out, unsigned in, unsigned control)
{
    IR_EACH_BIT(rail, out) {
        ir_poll_port(device, rail, IR_OUT);
        if (TAILQ_EMPTY(&device->rails[rail].writes))
            device->writing &= ~IR_BIT(rail);
    }
    IR_EACH_BIT(rail, control) {
        ir_poll_port(device, rail, IR_CONTROL);
        if (device->rails[rail].spare_users)
            ir_poll_port(device, rail, IR_SPARE);
    }
    IR_EACH_BIT(rail, in)
        ir_poll_port(device, rail, IR_IN);
}

static IR_RARE void run_timers(struct ir_device *device)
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

static IR_STRETCH void flush_links(struct ir_device *device)
{
    struct ir_link *link, *next;

    TAILQ_FOREACH_SAFE(link, &device->dirty_links, in_dirty, next)
        ir_link_flush(link);
}

void ir_device_flush(struct ir_device *device)
{
    if (!TAILQ_EMPTY(&device->dirty_links))
        flush_links(device);
}

static IR_STRETCH void sweep(struct ir_device *device)
{
    if (device->now >= device->next_sweep)
        device->next_sweep = device->now + device->policy->sweep_period;
    IR_EACH_BIT(rail, device->warm)
        if (device->now >= device->rails[rail].warm_until)
            device->warm &= ~IR_BIT(rail);
    poll_ports(device, device->all_rails, device->all_rails, device->all_rails);
    ir_tend_ports(device);
    if (device->now >= device->next_tick)
        run_timers(device);
}

/* On sockets each poll is a system call, so between sweeps only ports with work get one. */
static void poll_busy_ports(struct ir_device *device)
{
    uint64_t events = device->events;

    poll_ports(device, device->writing, TAILQ_EMPTY(&device->inbounds) ? 0 : device->all_rails,
               device->warm | device->usual);
    if (device->tending && device->events != events)
        ir_tend_ports(device);
}

IR_STRETCH void ir_progress(struct ir_device *device)
{
    /* Written only under the lock, and read by the keeper without it. */
    unsigned polls = atomic_load_explicit(&device->polls, memory_order_relaxed);

    atomic_store_explicit(&device->polls, polls + 1, memory_order_relaxed);
    ir_read_clock(device);
    device->last_activity = device->now;
    ir_device_flush(device);
    if (device->now >= device->next_sweep)
        sweep(device);
    else
        poll_busy_ports(device);
}

void ir_progress_all(struct ir_device *device)
{
    uint64_t events = device->events;

    ir_read_clock(device);
    ir_device_flush(device);
    sweep(device);
    ir_device_flush(device);
    if (device->events != events)
        device->last_activity = device->now;
}
