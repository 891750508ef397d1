/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The channel gives a link's records to the other end once each and in order, over packets that may
 * be lost, repeated or sent on any lane. Records gather in a packet until it is first posted.
 *
 * There is no retransmission timer. A late receipt brings a probe, and only the answer, which shows
 * what is missing, brings a resend. So nothing piles up in front of a peer that is slow or dead.
 */
#include <string.h>

#include "plugin/engine/link.h"

void ir_channel_init(struct ir_channel *channel, uint64_t first_count)
{
    *channel = (struct ir_channel){
        .next_sequence = first_count, .next_new = first_count, .acknowledged = first_count};
    TAILQ_INIT(&channel->outgoing);
    TAILQ_INIT(&channel->held);
}

static struct ir_pool *packet_pool(struct ir_link *link)
{
    return &link->device->pools[IR_POOL_PACKETS];
}

static void free_packet(struct ir_link *link, struct ir_packets *queue, struct ir_packet *packet)
{
    if (link->channel.unposted == packet)
        link->channel.unposted = TAILQ_NEXT(packet, in_queue);
    TAILQ_REMOVE(queue, packet, in_queue);
    ir_pool_give(packet_pool(link), packet);
}

void ir_channel_clear(struct ir_link *link)
{
    struct ir_packet *packet;

    link->channel.growing = NULL;
    while ((packet = TAILQ_FIRST(&link->channel.outgoing)))
        free_packet(link, &link->channel.outgoing, packet);
    while ((packet = TAILQ_FIRST(&link->channel.held)))
        free_packet(link, &link->channel.held, packet);
}

bool ir_channel_holds_precious(const struct ir_link *link)
{
    const struct ir_packet *packet;

    TAILQ_FOREACH(packet, &link->channel.outgoing, in_queue)
        if (packet->precious)
            return true;
    return false;
}

static struct ir_packet *begin_packet(struct ir_link *link)
{
    struct ir_channel *channel = &link->channel;
    struct ir_packet *packet = channel->growing = ir_pool_take(packet_pool(link));

    if (!packet) {
        ir_link_fail(link, IR_EXHAUSTED, "was dropped: out of memory");
        return NULL;
    }
    packet->length = sizeof(packet->header);
    packet->sum = packet->posted_at = 0;
    packet->precious = false;
    packet->header.sequence = channel->next_sequence++;
    TAILQ_INSERT_TAIL(&channel->outgoing, packet, in_queue);
    if (!channel->unposted)
        channel->unposted = packet;
    ir_link_dirty(link);
    ir_link_time(link);
    return packet;
}

void *ir_channel_reserve(struct ir_link *link, size_t span)
{
    struct ir_packet *packet = link->channel.growing;

    if ((!packet || packet->length + span > link->max_packet) && !(packet = begin_packet(link)))
        return NULL;
    packet->length += span;
    return (char *)packet + offsetof(struct ir_packet, header) + (packet->length - span);
}

void ir_channel_gather(struct ir_link *link, uint64_t subject, unsigned more)
{
    const struct ir_packet *packet = link->channel.growing;

    if (packet && packet->length == sizeof(packet->header) + sizeof(struct ir_value_record))
        link->channel.gathering = (struct ir_gathering){
            more, subject, link->device->now + link->device->policy->gather_wait};
}

static void gather(struct ir_gathering *gathering, const struct ir_record *record)
{
    if (record->subject == gathering->subject && record->type == IR_RECORD_FILLED)
        gathering->left--;
    else if (record->subject != gathering->subject || record->type != IR_RECORD_GRANT)
        gathering->left = 0;
}

uint64_t ir_channel_commit(struct ir_link *link, const struct ir_record *record)
{
    struct ir_packet *packet = link->channel.growing;

    packet->sum = record->type == IR_RECORD_GRANT
                      ? ir_wire_sum_grant(packet->sum, (const struct ir_grant_record *)record)
                      : ir_wire_sum_record(packet->sum, record);
    packet->precious |= record->type == IR_RECORD_SMALL || record->type == IR_RECORD_FILLED;
    if (link->channel.gathering.left)
        gather(&link->channel.gathering, record);
    return packet->header.sequence;
}

void ir_channel_put(struct ir_link *link, const struct ir_record *record)
{
    void *place = ir_channel_reserve(link, record->length);

    if (place)
        ir_channel_commit(link, memcpy(place, record, record->length));
}

void ir_channel_put_value(struct ir_link *link, enum ir_record_type type, uint64_t subject,
                          uint64_t value)
{
    struct ir_value_record *record = ir_channel_reserve(link, sizeof(*record));

    if (!record)
        return;
    record->head = (struct ir_record){.type = type, .length = sizeof(*record), .subject = subject};
    record->value = value;
    ir_channel_commit(link, &record->head);
}

/* Every packet carries the latest receipt. */
static ir_status post(struct ir_link *link, struct ir_lane *lane, struct ir_header *header,
                      enum ir_packet_type type, size_t length, uint64_t sum)
{
    struct ir_channel *channel = &link->channel;

    header->to = link->peer_id ^ link->peer_token;
    header->lane = lane->number;
    header->via = lane->via;
    header->receipt = channel->receipt;
    ir_wire_seal(&header->prefix, link->device->policy->wire_version, type, sum);

    enum ir_route_kind route =
        type == IR_PACKET_RECEIPT ? ir_route_back(channel->receipt_via) : ir_route_out(lane->via);
    ir_status status = ir_lane_send(link, lane, route, header, length);
    if (!status)
        ir_channel_receipt_sent(channel);
    return status;
}

static ir_status post_bare(struct ir_link *link, unsigned lane, enum ir_packet_type type)
{
    struct ir_header header = {0};

    return post(link, &link->lanes[lane], &header, type, sizeof(header), 0);
}

/* Nobody will be there to send it again, so it takes every lane that is known to work. */
void ir_channel_say_farewell(struct ir_link *link)
{
    IR_EACH_BIT(lane, link->sets.answering | IR_BIT(link->channel.lane))
        post_bare(link, lane, IR_PACKET_FAREWELL);
}

static bool is_gathering(struct ir_link *link)
{
    struct ir_gathering *gathering = &link->channel.gathering;

    if (link->device->now >= gathering->until)
        gathering->left = 0;
    return gathering->left;
}

bool ir_channel_flush(struct ir_link *link)
{
    struct ir_channel *channel = &link->channel;
    struct ir_packet *packet;

    while ((packet = channel->unposted) &&
           packet->header.sequence - channel->acknowledged < IR_WINDOW) {
        if (channel->gathering.left && packet == channel->growing && is_gathering(link))
            return false;
        if (!packet->posted_at) {
            if (post(link, &link->lanes[channel->lane], &packet->header, IR_PACKET_RECORDS,
                     packet->length, packet->sum))
                return false;
            packet->posted_at = link->device->now;
            if (packet->header.sequence == channel->next_new)
                channel->next_new++;
            if (packet == channel->growing)
                channel->growing = NULL;
        }
        channel->unposted = TAILQ_NEXT(packet, in_queue);
    }
    if (channel->receipt_due && channel->receipt_due <= link->device->now)
        return !post_bare(link, channel->receipt_lane, IR_PACKET_RECEIPT);
    return true;
}

static IR_RARE void leave_standby(struct ir_link *link)
{
    uint64_t own = link->sets.trusted & ~link->sets.reserve & ~link->sets.asked;

    if (own)
        link->channel.lane = (unsigned)__builtin_ctzll(own);
}

void ir_channel_on_receipt(struct ir_link *link, const struct ir_receipt *receipt)
{
    struct ir_channel *channel = &link->channel;
    uint64_t advance = receipt->next - channel->acknowledged;

    if (advance > channel->next_new - channel->acknowledged) /* overtaken by a later one */
        return;
    if (!advance) {
        channel->peer_holds |= receipt->held;
        return;
    }
    uint64_t posted_at = 0;
    for (; channel->acknowledged != receipt->next; channel->acknowledged++) {
        posted_at = ir_max(posted_at, TAILQ_FIRST(&channel->outgoing)->posted_at);
        free_packet(link, &channel->outgoing, TAILQ_FIRST(&channel->outgoing));
    }
    channel->peer_holds = receipt->held;
    channel->resends = 0;
    if (link->sets.reserve & IR_BIT(channel->lane))
        leave_standby(link);
    link->unanswered_since = 0;
    ir_link_heard(link, posted_at);
    if (channel->unposted)
        ir_link_dirty(link);
}

/* Returns whether there was anything. */
static bool unpost(struct ir_link *link, uint64_t posted_before)
{
    struct ir_channel *channel = &link->channel;
    struct ir_packet *packet;
    bool stuck = false;

    TAILQ_FOREACH(packet, &channel->outgoing, in_queue) {
        uint64_t place = packet->header.sequence - channel->acknowledged;
        if (place >= IR_WINDOW)
            break;
        if (packet->posted_at < posted_before && !(channel->peer_holds & IR_BIT(place))) {
            if (packet->posted_at)
                ir_count(link, packet->header.lane, IR_RESENDS);
            packet->posted_at = 0;
            stuck = true;
        }
    }
    if (stuck) {
        channel->unposted = TAILQ_FIRST(&channel->outgoing);
        ir_link_dirty(link);
    }
    return stuck;
}

static unsigned nth_lane(uint64_t lanes, unsigned n)
{
    for (n %= (unsigned)__builtin_popcountll(lanes); n; n--)
        lanes &= lanes - 1;
    return (unsigned)__builtin_ctzll(lanes);
}

/* The first lane to answer may be one that loses large packets, so the others get their turns. */
void ir_channel_resend(struct ir_link *link, uint64_t probed_at, unsigned answering_lane)
{
    struct ir_channel *channel = &link->channel;
    const struct ir_policy *policy = link->device->policy;
    uint64_t others = link->sets.answering & ~IR_BIT(answering_lane);

    if (!unpost(link, probed_at))
        return;
    channel->stay = ir_clamp(2 * channel->stay, policy->probe_after, policy->longest_watch);
    channel->stays_until = link->device->now + channel->stay;
    channel->lane =
        channel->resends % 2 && others ? nth_lane(others, channel->resends / 2) : answering_lane;
    channel->resends++;
}

void ir_channel_move(struct ir_link *link, unsigned lane)
{
    link->channel.lane = lane;
    unpost(link, IR_NEVER);
}

static IR_STRETCH void act_on(struct ir_link *link, const struct ir_header *header, size_t length)
{
    const char *end = (const char *)header + length;

    link->counts[IR_RECEIVED_BYTES] += length;
    link->channel.receipt.next++;
    link->channel.receipt.held >>= 1;
    for (const char *at = (const char *)(header + 1); at < end && !link->failure;) {
        const struct ir_record *record = (const struct ir_record *)at;
        at += ir_record_span(record);
        if (record->type < IR_RECORD_OUT_PORT)
            ir_on_record(link, record);
        else
            ir_link_on_record(link, record);
    }
}

static IR_RARE void act_on_held(struct ir_link *link)
{
    struct ir_channel *channel = &link->channel;

    while (channel->receipt.held & 1) {
        struct ir_packet *packet;
        TAILQ_FOREACH(packet, &channel->held, in_queue)
            if (packet->header.sequence == channel->receipt.next)
                break;
        if (!packet)
            return;
        act_on(link, &packet->header, packet->length);
        free_packet(link, &channel->held, packet);
    }
}

/* With no memory to hold it, it is as good as lost. */
static IR_RARE void hold(struct ir_link *link, const struct ir_header *header, size_t length)
{
    struct ir_channel *channel = &link->channel;
    struct ir_packet *packet = ir_pool_take(packet_pool(link));

    if (!packet)
        return;
    packet->length = length;
    memcpy((char *)packet + offsetof(struct ir_packet, header), header, length);
    TAILQ_INSERT_TAIL(&channel->held, packet, in_queue);
    channel->receipt.held |= IR_BIT(header->sequence - channel->receipt.next);
}

static void owe_receipt(struct ir_link *link)
{
    struct ir_channel *channel = &link->channel;
    const struct ir_device *device = link->device;

    if (++channel->unreceipted >= IR_WINDOW / 2) {
        channel->receipt_due = device->now;
        ir_link_dirty(link);
    } else if (!channel->receipt_due) {
        channel->receipt_due = device->now + device->policy->ack_delay;
        ir_link_time(link);
    }
}

static void on_records(struct ir_link *link, const struct ir_header *header, size_t length)
{
    uint64_t place = header->sequence - link->channel.receipt.next;

    owe_receipt(link);
    if (place == 0) {
        act_on(link, header, length);
        if (link->channel.receipt.held)
            act_on_held(link);
    } else if (place < IR_WINDOW && !(link->channel.receipt.held & IR_BIT(place))) {
        hold(link, header, length);
    }
}

/*
 * With both ways on one lane, each end polls one port, and on sockets one connection's own
 * acknowledgements ride on the other way's packets. So the end on the later lane gives way.
 */
static void share_lane(struct ir_link *link, const struct ir_lane *lane)
{
    const struct ir_lane_sets *sets = &link->sets;
    uint64_t fit = sets->straight & sets->trusted & ~sets->reserve & ~sets->asked & ~sets->doubled;

    if (fit & IR_BIT(lane->number) && link->device->now >= link->channel.stays_until)
        link->channel.lane = lane->number;
}

void ir_on_header(struct ir_device *device, const struct ir_header *header, size_t length)
{
    struct ir_link *link = ir_ids_find(&device->link_ids, header->to ^ device->token);

    if (!link || !link->peer_id || link->failure)
        return;
    const struct ir_lane *lane = ir_lane_named(link, header->lane);
    if (!lane)
        return;
    if (!link->established)
        ir_link_establish(link, lane);
    ir_channel_on_receipt(link, &header->receipt);
    if (header->prefix.type == IR_PACKET_RECORDS) {
        device->usual = 1U << lane->local;
        link->channel.receipt_lane = lane->number;
        link->channel.receipt_via = header->via && lane->routes[IR_ROUTE_BACK].address.length
                                        ? IR_VIA_SPARE
                                        : IR_VIA_CONTROL;
        if (lane->number < link->channel.lane)
            share_lane(link, lane);
        on_records(link, header, length);
    } else if (header->prefix.type == IR_PACKET_FAREWELL) {
        ir_link_fail(link, IR_REMOTE, "has shut down");
    }
}
