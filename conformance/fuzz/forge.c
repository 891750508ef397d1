/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/fuzz/forge.h"

#include "conformance/fuzz/edit.h"

/* Or NULL. */
static struct ir_record *choose_record(struct choices *choices, struct packet *packet)
{
    struct ir_record *records[PACKET_MOST_RECORDS];
    size_t count = packet_records(packet, records);

    return count ? records[choose_below(choices, count)] : NULL;
}

/* Makes the `old` bytes at `place` into `new` ones. Any that are added are zeros. */
static bool resize(struct packet *packet, void *place, size_t old, size_t new)
{
    uint8_t *start = place, *end = packet->bytes + packet->length;

    if (packet->length - old + new > PACKET_ROOM)
        return false;
    memmove(start + new, start + old, (size_t)(end - start) - old);
    if (new > old)
        memset(start + old, 0, new - old);
    packet->length += new - old;
    return true;
}

static void insert(struct packet *packet, struct ir_record *before, const struct ir_record *record)
{
    if (record && resize(packet, before, 0, ir_record_span(record)))
        memcpy(before, record, ir_record_span(record));
}

/* It keeps its subject, and as much of its body as fits. Most types have one word for a body. */
static void retype(struct choices *choices, struct packet *packet, struct ir_record *record)
{
    struct ir_record head = {.subject = record->subject};

    head.type = (uint8_t)choose_below(choices, IR_RECORD_TYPES + 1);
    size_t words = choose_below(choices, 3) ? 1 : choose_below(choices, 32);
    head.length = (uint16_t)(sizeof(head) + 8 * words);
    if (resize(packet, record, ir_record_span(record), ir_record_span(&head)))
        *record = head;
}

static void change_payload(struct choices *choices, struct packet *packet, struct ir_record *record)
{
    struct ir_record head = *record;

    head.payload = choose_below(choices, PACKET_ROOM / 4);
    if (resize(packet, record, ir_record_span(record), ir_record_span(&head)))
        *record = head;
}

/* Returns the first of the two. */
static struct ir_record *duplicate(struct packet *packet, struct ir_record *record)
{
    size_t span = ir_record_span(record);

    if (resize(packet, record, 0, span))
        memcpy(record, (uint8_t *)record + span, span);
    return record;
}

static void change_record(struct choices *choices, struct packet *packet, struct ir_record *record,
                          struct packet *donor)
{
    switch (choose_below(choices, 10)) {
    case 0:
        retype(choices, packet, record);
        break;
    case 1: /* the true one follows, and keeps its comm going */
        retype(choices, packet, duplicate(packet, record));
        break;
    case 2:
        insert(packet, record, choose_record(choices, donor));
        break;
    case 3:
        resize(packet, record, ir_record_span(record), 0);
        break;
    case 4:
        change_payload(choices, packet, record);
        break;
    default:
        edit_field(choices, (uint8_t *)record, record->length);
    }
}

/* Only ranks of two versions send one. A hello has the token, and ids that look like a listener's.
 */
static void make_refusal(struct choices *choices, struct packet *packet)
{
    const uint64_t *words = (const uint64_t *)packet->bytes;
    struct ir_refusal *refusal = (struct ir_refusal *)packet->bytes;

    refusal->listener = words[choose_below(choices, sizeof(*refusal) / sizeof(*words))];
    refusal->prefix.type = IR_PACKET_REFUSAL;
    packet->length = sizeof(*refusal);
}

void forge(struct choices *choices, struct packet *packet, struct packet *donor)
{
    for (unsigned changes = choose_below(choices, 3) ? 1 : 3; changes; changes--) {
        struct ir_record *record = choose_record(choices, packet);
        unsigned kind = choose_below(choices, 16);

        if (kind == 15)
            resize(packet, packet->bytes, packet->length, choose_below(choices, PACKET_ROOM));
        else if (kind == 14)
            make_refusal(choices, packet);
        else if (record && kind < 11)
            change_record(choices, packet, record, donor);
        else
            edit_field(choices, packet->bytes, packet->length);
    }
    packet_reseal(packet);
}
