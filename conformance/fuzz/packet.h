/* SPDX-License-Identifier: Apache-2.0 */
/* All that the packet target knows of a packet's layout and its checksum. */
#ifndef CONFORMANCE_FUZZ_PACKET_H
#define CONFORMANCE_FUZZ_PACKET_H

#include "conformance/fuzz/pair.h"
#include "plugin/engine/wire.h"

enum {
    PACKET_MOST_RECORDS = PACKET_ROOM / sizeof(struct ir_record)
};

struct packet {
    size_t length;
    _Alignas(8) uint8_t bytes[PACKET_ROOM];
};

/* Finds what looks like whole records, up to the first that does not. Returns their number. */
size_t packet_records(struct packet *packet, struct ir_record *records[PACKET_MOST_RECORDS]);
/* Gives it the checksum that a peer with a bug would. */
void packet_reseal(struct packet *packet);

#endif
