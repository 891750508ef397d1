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

static struct ir_packet *packet_with_room(struct ir_link *link, size_t bytes)
{
    struct ir_channel *channel = &link->channel;
    struct ir_packet *packet = TAILQ_LAST(&channel->outgoing, ir_packets);

    if (channel->next_new != channel->next_sequence && packet->length + bytes <= link->max_packet)
        return packet;
    packet = ir_pool_take(packet_pool(link));
    if (!packet)
        return NULL;
    *packet = (struct ir_packet){.length = sizeof(packet->header),
                                 .header.sequence = channel->next_sequence++};
    TAILQ_INSERT_TAIL(&channel->outgoing, packet, in_queue);
    if (!channel->unposted)
        channel->unposted = packet;
    ir_link_dirty(link);
    ir_link_time(link);
    return packet;
}

uint64_t ir_channel_put(struct ir_link *link, const struct ir_record *record, const void *payload)
{
    size_t span = ir_record_span(record);
    struct ir_packet *packet = packet_with_room(link, span);

    if (!packet) {
        ir_link_fail(link, IR_EXHAUSTED, "was dropped: out of memory");
        return link->channel.next_sequence;
    }
    char *at = (char *)packet + offsetof(struct ir_packet, header) + packet->length;
    memcpy(at, record, record->length);
    if (record->payload) {
        memset(at + span - sizeof(uint64_t), 0, sizeof(uint64_t));
        memcpy(at + record->length, payload, record->payload);
    }
    packet->length += span;
    packet->sum = ir_wire_sum_record(packet->sum, record);
    packet->precious |= record->type == IR_RECORD_SMALL || record->type == IR_RECORD_FILLED;
    return packet->header.sequence;
}

void ir_channel_put_value(struct ir_link *link, enum ir_record_type type, uint64_t subject,
                          uint64_t value)
{
    struct ir_value_record record = {
        .head = {.type = type, .length = sizeof(record), .subject = subject}, .value = value};

    ir_channel_put(link, &record.head, NULL);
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

bool ir_channel_flush(struct ir_link *link)
{
    struct ir_channel *channel = &link->channel;
    struct ir_packet *packet;

    while ((packet = channel->unposted) &&
           packet->header.sequence - channel->acknowledged < IR_WINDOW) {
        if (!packet->posted_at) {
            if (post(link, &link->lanes[channel->lane], &packet->header, IR_PACKET_RECORDS,
                     packet->length, packet->sum))
                return false;
            packet->posted_at = link->device->now;
            if (packet->header.sequence == channel->next_new)
                channel->next_new++;
        }
        channel->unposted = TAILQ_NEXT(packet, in_queue);
    }
    if (channel->receipt_due && channel->receipt_due <= link->device->now)
        return !post_bare(link, channel->receipt_lane, IR_PACKET_RECEIPT);
    return true;
}

static void leave_standby(struct ir_link *link)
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
    uint64_t others = link->sets.answering & ~IR_BIT(answering_lane);

    if (!unpost(link, probed_at))
        return;
    channel->lane =
        channel->resends % 2 && others ? nth_lane(others, channel->resends / 2) : answering_lane;
    channel->resends++;
}

void ir_channel_move(struct ir_link *link, unsigned lane)
{
    link->channel.lane = lane;
    unpost(link, IR_NEVER);
}

static void act_on(struct ir_link *link, const struct ir_header *header, size_t length)
{
    const char *end = (const char *)header + length;

    link->channel.receipt.next++;
    link->channel.receipt.held >>= 1;
    for (const char *at = (const char *)(header + 1); at < end && !link->failure;) {
        const struct ir_record *record = (const struct ir_record *)at;
        ir_link_on_record(link, record);
        at += ir_record_span(record);
    }
}

static void act_on_held(struct ir_link *link)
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
static void hold(struct ir_link *link, const struct ir_header *header, size_t length)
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
        act_on_held(link);
    } else if (place < IR_WINDOW && !(link->channel.receipt.held & IR_BIT(place))) {
        hold(link, header, length);
    }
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
        device->usual_rail = lane->local;
        link->channel.receipt_lane = lane->number;
        link->channel.receipt_via = header->via && lane->routes[IR_ROUTE_BACK].address.length
                                        ? IR_VIA_SPARE
                                        : IR_VIA_CONTROL;
        on_records(link, header, length);
    } else if (header->prefix.type == IR_PACKET_FAREWELL) {
        ir_link_fail(link, IR_REMOTE, "has shut down");
    }
}
