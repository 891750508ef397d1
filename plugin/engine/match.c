/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/engine/match.h"

_Static_assert(IR_BLIND_CREDITS == 64, "one bit each in blind_placed, and a divisor of 2^64");

static struct ir_match *first_with_tag(struct ir_match_queue *queue, uint32_t tag)
{
    struct ir_match *item;

    TAILQ_FOREACH(item, queue, in_queue)
        if (item->tag == tag)
            break;
    return item;
}

static struct ir_match *take_first_with_tag(struct ir_match_queue *queue, uint32_t tag)
{
    struct ir_match *item = first_with_tag(queue, tag);

    if (item)
        TAILQ_REMOVE(queue, item, in_queue);
    return item;
}

struct ir_match *ir_match_at(struct ir_match_queue *queue, uint64_t index)
{
    struct ir_match *item;

    TAILQ_FOREACH(item, queue, in_queue)
        if (item->index == index)
            break;
    return item;
}

void ir_send_matcher_init(struct ir_send_matcher *matcher, uint64_t first_blind,
                          uint64_t first_index)
{
    *matcher = (struct ir_send_matcher){
        .next_index = first_index, .blind_sent = first_blind, .blind_taken = first_blind};
    TAILQ_INIT(&matcher->grants);
    TAILQ_INIT(&matcher->waiting);
}

static bool take_credit(struct ir_send_matcher *matcher, uint32_t tag)
{
    if (matcher->blind_sent - matcher->blind_taken == IR_BLIND_CREDITS)
        return false;
    unsigned place = matcher->blind_sent++ % IR_BLIND_CREDITS;
    matcher->blind_tags[place] = tag;
    matcher->blind_placed &= ~IR_BIT(place);
    return true;
}

static bool go_blind(struct ir_send_matcher *matcher, const struct ir_match *send)
{
    return send->small && take_credit(matcher, send->tag);
}

bool ir_match_at_once(struct ir_send_matcher *matcher, uint32_t tag)
{
    return TAILQ_EMPTY(&matcher->grants) && TAILQ_EMPTY(&matcher->waiting) &&
           take_credit(matcher, tag);
}

bool ir_match_credits_run_low(const struct ir_send_matcher *matcher)
{
    return matcher->blind_sent - matcher->blind_taken >= IR_BLIND_CREDITS - IR_BLIND_CREDITS / 8;
}

enum ir_verdict ir_match_send(struct ir_send_matcher *matcher, struct ir_match *send,
                              struct ir_match **partner)
{
    *partner = take_first_with_tag(&matcher->grants, send->tag);
    if (*partner)
        return IR_MATCH_PAIRED;
    if (!first_with_tag(&matcher->waiting, send->tag) && go_blind(matcher, send))
        return IR_MATCH_BLIND;
    TAILQ_INSERT_TAIL(&matcher->waiting, send, in_queue);
    return IR_MATCH_QUEUED;
}

static bool place_blind(struct ir_send_matcher *matcher, uint32_t tag, uint64_t blind_seen)
{
    for (uint64_t number = blind_seen; number != matcher->blind_sent; number++) {
        unsigned place = number % IR_BLIND_CREDITS;
        if (matcher->blind_tags[place] == tag && !(matcher->blind_placed & IR_BIT(place))) {
            matcher->blind_placed |= IR_BIT(place);
            return true;
        }
    }
    return false;
}

static bool counts_sent_messages(const struct ir_send_matcher *matcher, uint64_t count)
{
    return count - matcher->blind_taken <= matcher->blind_sent - matcher->blind_taken;
}

enum ir_verdict ir_match_grant(struct ir_send_matcher *matcher, struct ir_match *grant,
                               uint64_t blind_seen, struct ir_match **partner)
{
    if (ir_before(grant->index, matcher->next_index) || !counts_sent_messages(matcher, blind_seen))
        return IR_MATCH_INVALID;
    matcher->next_index = grant->index + 1;
    if (place_blind(matcher, grant->tag, blind_seen))
        return IR_MATCH_BLIND;
    *partner = take_first_with_tag(&matcher->waiting, grant->tag);
    if (*partner)
        return IR_MATCH_PAIRED;
    TAILQ_INSERT_TAIL(&matcher->grants, grant, in_queue);
    return IR_MATCH_QUEUED;
}

bool ir_match_credit(struct ir_send_matcher *matcher, uint64_t blind_taken)
{
    if (!counts_sent_messages(matcher, blind_taken))
        return false;
    matcher->blind_taken = blind_taken;
    return true;
}

struct ir_match *ir_match_unblocked(struct ir_send_matcher *matcher)
{
    struct ir_match *send = TAILQ_FIRST(&matcher->waiting);

    if (!send || !go_blind(matcher, send))
        return NULL;
    TAILQ_REMOVE(&matcher->waiting, send, in_queue);
    return send;
}

void ir_receive_matcher_init(struct ir_receive_matcher *matcher, uint64_t first_blind,
                             uint64_t first_index)
{
    *matcher = (struct ir_receive_matcher){.next_index = first_index,
                                           .blind_seen = first_blind,
                                           .blind_taken = first_blind,
                                           .blind_credited = first_blind};
    TAILQ_INIT(&matcher->unfilled);
    TAILQ_INIT(&matcher->early);
}

struct ir_match *ir_match_buffer(struct ir_receive_matcher *matcher, struct ir_match *buffer)
{
    struct ir_match *message = take_first_with_tag(&matcher->early, buffer->tag);

    buffer->index = matcher->next_index++;
    if (message) {
        matcher->blind_taken++;
        return message;
    }
    TAILQ_INSERT_TAIL(&matcher->unfilled, buffer, in_queue);
    if (!matcher->ungranted)
        matcher->ungranted = buffer;
    return NULL;
}

void ir_match_remove(struct ir_receive_matcher *matcher, struct ir_match *buffer)
{
    if (matcher->ungranted == buffer)
        matcher->ungranted = TAILQ_NEXT(buffer, in_queue);
    TAILQ_REMOVE(&matcher->unfilled, buffer, in_queue);
}

enum ir_verdict ir_match_message(struct ir_receive_matcher *matcher, uint32_t tag, uint64_t from,
                                 bool blind, struct ir_match **buffer)
{
    struct ir_match *found;

    TAILQ_FOREACH(found, &matcher->unfilled, in_queue)
        if (found->tag == tag && !ir_before(found->index, from))
            break;
    if (blind ? ir_before(matcher->next_index, from) ||
                    matcher->blind_seen - matcher->blind_credited == IR_BLIND_CREDITS
              : !found || found->index != from)
        return IR_MATCH_INVALID;

    matcher->blind_seen += blind;
    if (!found)
        return IR_MATCH_QUEUED;
    matcher->blind_taken += blind;
    ir_match_remove(matcher, found);
    *buffer = found;
    return IR_MATCH_PAIRED;
}

struct ir_match *ir_match_next_grant(struct ir_receive_matcher *matcher, bool wanted)
{
    struct ir_match *buffer = matcher->ungranted;

    if ((!wanted && TAILQ_EMPTY(&matcher->early)) || !buffer)
        return NULL;
    matcher->ungranted = TAILQ_NEXT(buffer, in_queue);
    return buffer;
}

bool ir_match_credit_due(struct ir_receive_matcher *matcher)
{
    if (matcher->blind_taken - matcher->blind_credited < IR_BLIND_CREDITS / 2)
        return false;
    matcher->blind_credited = matcher->blind_taken;
    return true;
}
