/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/fuzz/packet.h"

size_t packet_records(struct packet *packet, struct ir_record *records[PACKET_MOST_RECORDS])
{
    size_t count = 0;

    if (((const struct ir_prefix *)packet->bytes)->type != IR_PACKET_RECORDS)
        return 0;
    for (size_t at = sizeof(struct ir_header); at + sizeof(struct ir_record) <= packet->length;) {
        struct ir_record *record = (struct ir_record *)(packet->bytes + at);

        at += ir_record_span(record);
        if (record->length < sizeof(*record) || record->length % 8 || at > packet->length)
            break;
        records[count++] = record;
    }
    return count;
}

void packet_reseal(struct packet *packet)
{
    struct ir_prefix *prefix = (struct ir_prefix *)packet->bytes;
    struct ir_record *records[PACKET_MOST_RECORDS];
    size_t count = packet_records(packet, records);
    uint64_t sum = 0;

    for (size_t i = 0; i < count; i++)
        sum = ir_wire_sum_record(sum, records[i]);
    if (prefix->type >= IR_PACKET_REFUSAL && prefix->type <= IR_PACKET_FAREWELL)
        ir_wire_seal(prefix, prefix->version, prefix->type, sum);
}
