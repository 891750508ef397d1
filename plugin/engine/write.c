/* SPDX-License-Identifier: Apache-2.0 */
/* One attempt at one stripe, from its post until the provider lets go of its source. */
#include "plugin/engine/transfer.h"

/* A connection that is refused for long, with nothing of ours ahead, is stuck in being made. */
static IR_RARE void note_refusal(struct ir_link *link, const struct ir_lane *lane, ir_status status)
{
    struct ir_device *device = link->device;
    uint64_t refused_for = device->now - lane->routes[IR_ROUTE_OUT].backoff.since;

    if (status == IR_AGAIN && refused_for >= device->policy->drain_wait &&
        !ir_link_is_deaf(link, device->policy->drain_wait / 2))
        device->rails[lane->local].jammed_at = device->now;
    if (status != IR_AGAIN ||
        (refused_for >= device->policy->patience && device->fabric->caps.connections &&
         !link->schedule.load[lane->number].queued))
        link->sets.erring |= IR_BIT(lane->number);
}

/*
 * The longest wait follows the oldest refusal, so other peers would take every place that a full
 * port frees. Hence one early try in each wait, once a write has ended: only one, since the refusal
 * may be the peer's own, and then a try is slow.
 */
static bool may_try_early(const struct ir_backoff *backoff, const struct ir_rail *rail)
{
    return backoff->has_early_try && backoff->release_seen != rail->released_at;
}

static IR_RARE void back_off(struct ir_backoff *backoff, const struct ir_device *device,
                             const struct ir_rail *rail, ir_status status)
{
    bool was_early = device->now < backoff->until;

    ir_backoff_note(backoff, device, status, device->policy->retry_period);
    backoff->has_early_try = status == IR_AGAIN && !was_early;
    backoff->release_seen = rail->released_at;
}

static ir_status post(struct ir_link *link, struct ir_lane *lane, struct ir_rma *rma)
{
    struct ir_device *device = link->device;
    struct ir_cause why;
    ir_status status = ir_lane_peer(link, lane, IR_ROUTE_OUT, &rma->peer);

    if (status)
        return status;
    status = device->ops->write(device->rails[lane->local].ports[IR_OUT], rma, &why);
    if (status > IR_AGAIN)
        ir_lane_complain(link, lane, why.text);
    return status;
}

struct ir_write *ir_write_post(struct ir_link *link, struct ir_lane *lane, struct ir_rma *rma)
{
    struct ir_device *device = link->device;
    struct ir_rail *rail = &device->rails[lane->local];
    struct ir_backoff *backoff = &lane->routes[IR_ROUTE_OUT].backoff;
    struct ir_write *write;

    device->writing |= 1U << lane->local;
    if ((device->now < backoff->until && !may_try_early(backoff, rail)) ||
        !(write = ir_pool_take(&device->pools[IR_POOL_WRITES])))
        return NULL;
    rma->context = write;

    ir_status status = post(link, lane, rma);
    if (status) {
        back_off(backoff, device, rail, status);
        note_refusal(link, lane, status);
        ir_pool_give(&device->pools[IR_POOL_WRITES], write);
        return NULL;
    }
    *backoff = (struct ir_backoff){0};
    *write = (struct ir_write){.epoch = lane->peer_in, .posting.time = device->now};
    TAILQ_INSERT_TAIL(&rail->writes, write, in_rail);
    rail->bytes_sent += rma->length;
    rail->counts[IR_SENT_MESSAGES]++;
    link->counts[IR_SENT_BYTES] += rma->length;
    return write;
}

bool ir_write_stripe(struct ir_outbound *outbound, unsigned stripe, size_t bytes, unsigned index)
{
    struct ir_link *link = outbound->link;
    struct ir_lane *lane = &link->lanes[index];
    const struct ir_window *window = &outbound->target->windows[lane->remote];
    size_t offset = stripe * outbound->cut.stripe_bytes;
    struct ir_rma rma = {
        .local = outbound->data + offset,
        .region = ir_memory_region(outbound->memory, lane->local),
        .length = bytes,
        .remote = window->address + offset,
        .key = window->key,
        .data = ir_pack_stripe((struct ir_stripe_id){.slot = (uint32_t)outbound->target->slot,
                                                     .index = stripe,
                                                     .count = outbound->cut.stripes}),
    };
    struct ir_write *write = ir_write_post(link, lane, &rma);

    if (!write)
        return false;
    write->memory = outbound->memory;
    write->link = link;
    write->outbound = outbound;
    write->posting = ir_schedule_posted(&link->schedule, index, bytes, link->device->now);
    outbound->memory->writes++;
    outbound->writes++;
    IR_TRACE(ir_trace_stripe(outbound, lane, bytes));
    return true;
}

static void free_write(struct ir_device *device, unsigned rail, struct ir_write *write)
{
    if (write->memory)
        write->memory->writes--;
    if (write->outbound)
        write->outbound->writes--;
    TAILQ_REMOVE(&device->rails[rail].writes, write, in_rail);
    ir_pool_give(&device->pools[IR_POOL_WRITES], write);
}

/* By an acknowledgement, a fence or the end of its comm, so that its fate no longer matters. */
static bool is_settled(const struct ir_write *write)
{
    const struct ir_outbound *outbound = write->outbound;

    return !outbound ||
           outbound->target->windows[outbound->link->lanes[write->posting.lane].remote].epoch !=
               write->epoch;
}

/* It may have landed all the same, and then no fence will come to settle it. */
static bool is_forlorn(const struct ir_write *write, uint64_t wait)
{
    return ir_link_is_deaf(write->link, wait) ||
           write->link->sets.mute & IR_BIT(write->posting.lane);
}

/* A jam outlasts the drain that it began, in which there may be no write to refuse. */
bool ir_writes_clog(const struct ir_device *device, const struct ir_rail *rail)
{
    uint64_t wait = device->policy->drain_wait;
    uint64_t judged_at = rail->spent_since ? rail->spent_since : device->now;
    bool jammed = rail->jammed_at && rail->jammed_at + wait > judged_at;
    const struct ir_write *write;

    TAILQ_FOREACH(write, &rail->writes, in_rail) {
        if (device->now - write->posting.time < wait)
            break;
        if (is_settled(write) || (jammed && is_forlorn(write, wait)))
            return true;
    }
    return false;
}

/* One failure is no verdict on the lane: the peer may have closed its port for another sender. */
static IR_RARE void on_write_failed(struct ir_write *write, const char *error)
{
    struct ir_link *link = write->link;
    struct ir_lane *lane = &link->lanes[write->posting.lane];

    ir_schedule_dropped(&link->schedule, &write->posting);
    if (is_settled(write)) { /* it may have landed, on a lane that is dead only on the way back */
        ir_link_ping(link, IR_BIT(lane->number) & link->sets.answering);
        return;
    }
    ir_lane_complain(link, lane, error);
    ir_backoff_note(&lane->routes[IR_ROUTE_OUT].backoff, link->device, IR_FABRIC, 0);
    link->sets.erring |= IR_BIT(lane->number);
    if (write->epoch > link->far[lane->remote].fence_asked) { /* each try costs a fence */
        lane->failure.owed += link->device->policy->stall_after / 4;
        lane->write_failed_at = link->device->now;
        ir_link_ping(link, IR_BIT(lane->number));
    }
    ir_outbounds_doubt(link, IR_BIT(lane->number));
}

void ir_on_write_ended(struct ir_device *device, unsigned rail, struct ir_write *write,
                       const char *error)
{
    if (!error)
        device->rails[rail].released_at = device->now;
    if (write->link && error)
        on_write_failed(write, error);
    else if (write->link)
        ir_schedule_finished(&write->link->schedule, &write->posting, device->now);
    free_write(device, rail, write);
}

void ir_writes_write_off(struct ir_link *link, const struct ir_lane *lane)
{
    struct ir_write *write;

    TAILQ_FOREACH(write, &link->device->rails[lane->local].writes, in_rail)
        if (write->link == link && write->posting.lane == lane->number && is_settled(write)) {
            ir_schedule_dropped(&link->schedule, &write->posting);
            write->link = NULL;
        }
}

void ir_writes_forget_link(struct ir_link *link)
{
    struct ir_write *write;

    for (unsigned rail = 0; rail < link->device->rail_count; rail++)
        TAILQ_FOREACH(write, &link->device->rails[rail].writes, in_rail)
            if (write->link == link)
                write->link = NULL;
}

void ir_writes_forget_rail(struct ir_device *device, unsigned rail)
{
    struct ir_write *write;

    while ((write = TAILQ_FIRST(&device->rails[rail].writes))) {
        if (write->link)
            ir_schedule_dropped(&write->link->schedule, &write->posting);
        free_write(device, rail, write);
    }
}

void ir_writes_forget_outbound(struct ir_outbound *outbound)
{
    struct ir_link *link = outbound->link;
    struct ir_write *write;

    for (unsigned rail = 0; outbound->writes && rail < link->device->rail_count; rail++)
        TAILQ_FOREACH(write, &link->device->rails[rail].writes, in_rail)
            if (write->outbound == outbound) {
                write->outbound = NULL;
                outbound->writes--;
            }
}
