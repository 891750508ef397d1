/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/engine/wire.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire is little-endian");
_Static_assert(sizeof(struct ir_refusal) == 80, "fixed for every version");
_Static_assert(sizeof(struct ir_handle) == IR_HANDLE_BYTES, "fixed for every version");
_Static_assert(sizeof(struct ir_header) == 56, "needs a new IR_WIRE_VERSION");
_Static_assert(sizeof(struct ir_hello) == 640, "needs a new IR_WIRE_VERSION");
_Static_assert(sizeof(struct ir_value_record) == 24, "needs a new IR_WIRE_VERSION");
_Static_assert(sizeof(struct ir_close_record) == 32, "needs a new IR_WIRE_VERSION");
_Static_assert(sizeof(struct ir_small_record) == 32, "needs a new IR_WIRE_VERSION");
_Static_assert(sizeof(struct ir_grant_record) == 256, "needs a new IR_WIRE_VERSION");
_Static_assert(sizeof(struct ir_port_record) == 72, "needs a new IR_WIRE_VERSION");
_Static_assert(sizeof(struct ir_window_record) == 40, "needs a new IR_WIRE_VERSION");
_Static_assert(IR_RECORD_SMALL == 4 && IR_RECORD_OUT_PORT == 11, "each begins a class of records");
_Static_assert((int)IR_MAX_PEERS <= IR_MAX_SLOTS, "a trial write names a link in a slot's place");

/* The part of a packet that is not records, or 0 for an unknown type. */
static size_t fixed_length(unsigned type)
{
    switch (type) {
    case IR_PACKET_REFUSAL:
        return sizeof(struct ir_refusal);
    case IR_PACKET_HELLO:
        return sizeof(struct ir_hello);
    case IR_PACKET_RECORDS:
    case IR_PACKET_RECEIPT:
    case IR_PACKET_FAREWELL:
        return sizeof(struct ir_header);
    default:
        return 0;
    }
}

/* A refusal's must stay as it is in every version. */
static uint64_t packet_checksum(const struct ir_prefix *packet, size_t fixed, uint64_t sum)
{
    sum ^= (uint64_t)packet->version << 8 ^ packet->type;
    if (fixed == sizeof(struct ir_header))
        return ir_wire_sum(sum, packet + 1, fixed - sizeof(*packet));
    return XXH3_64bits_withSeed(packet + 1, fixed - sizeof(*packet), sum);
}

void ir_wire_seal(struct ir_prefix *packet, uint8_t version, enum ir_packet_type type, uint64_t sum)
{
    *packet = (struct ir_prefix){.magic = IR_WIRE_MAGIC, .version = version, .type = type};
    packet->checksum = packet_checksum(packet, fixed_length(type), sum);
}

static bool is_address(const struct ir_address *address)
{
    return address->length >= 1 && address->length <= IR_ADDRESS_MAX;
}

static IR_RARE bool hello_is_valid(const struct ir_hello *hello)
{
    if (hello->rails < 1 || hello->rails > IR_MAX_RAILS || hello->lane >= IR_MAX_LANES ||
        hello->via >= IR_VIAS || !hello->from_link || hello->small_bytes > IR_MAX_SMALL ||
        hello->max_packet < sizeof(*hello) ||
        hello->max_packet <
            sizeof(struct ir_header) + sizeof(struct ir_small_record) + hello->small_bytes)
        return false;
    for (unsigned rail = 0; rail < hello->rails; rail++)
        if (hello->control[rail].length > IR_ADDRESS_MAX)
            return false;
    return !hello->ping || hello->via == IR_VIA_CONTROL || is_address(&hello->spare);
}

static bool grant_is_valid(const struct ir_grant_record *grant)
{
    unsigned rails = (grant->head.length - (unsigned)ir_grant_length(0)) / sizeof(struct ir_window);

    return rails >= 1 && rails <= IR_MAX_RAILS && grant->head.length == ir_grant_length(rails) &&
           grant->head.detail >> rails == 0 && (uint32_t)grant->slot < IR_MAX_SLOTS;
}

/* Of a record with no payload, whose length is known to lie inside the packet. */
static bool record_is_valid(const struct ir_record *record)
{
    switch (record->type) {
    case IR_RECORD_CONNECT:
    case IR_RECORD_ACCEPT:
    case IR_RECORD_CREDIT:
    case IR_RECORD_WANT_GRANTS:
    case IR_RECORD_FILLED:
    case IR_RECORD_FENCE:
    case IR_RECORD_TRIAL_WANTED:
    case IR_RECORD_TRIAL_LANDED:
    case IR_RECORD_WRITES_ONLY:
        return record->length == sizeof(struct ir_value_record);
    case IR_RECORD_CLOSE:
        return record->length == sizeof(struct ir_close_record) &&
               record->detail < IR_CLOSE_REASONS;
    case IR_RECORD_GRANT:
    case IR_RECORD_REGRANT:
        return grant_is_valid((const struct ir_grant_record *)record);
    case IR_RECORD_OUT_PORT:
    case IR_RECORD_IN_PORT:
        return record->length == sizeof(struct ir_port_record) &&
               is_address(&((const struct ir_port_record *)record)->address);
    case IR_RECORD_TRIAL_WINDOW:
        return record->length == sizeof(struct ir_window_record);
    default:
        return false;
    }
}

/* Returns the bytes that it takes, or 0 if it is not valid. Those of a steady flow come first. */
static size_t sum_record(const struct ir_record *record, size_t left, uint64_t *sum)
{
    const struct ir_grant_record *grant = (const struct ir_grant_record *)record;

    if (left < sizeof(*record))
        return 0;
    if (record->type == IR_RECORD_SMALL) {
        size_t span = ir_small_span(record->payload);
        if (record->length != sizeof(struct ir_small_record) || span > left)
            return 0;
        *sum = ir_wire_sum(*sum, record, sizeof(struct ir_small_record));
        return span;
    }
    if (record->payload || record->length > left)
        return 0;
    if (record->type == IR_RECORD_FILLED && record->length == sizeof(struct ir_value_record))
        *sum = ir_wire_sum(*sum, record, sizeof(struct ir_value_record));
    else if (record->type == IR_RECORD_GRANT && grant_is_valid(grant))
        *sum = ir_wire_sum_grant(*sum, grant);
    else if (record_is_valid(record))
        *sum = ir_wire_sum_record(*sum, record);
    else
        return 0;
    return record->length;
}

static bool sum_records(const char *next, size_t left, uint64_t *sum)
{
    for (size_t span; left; next += span, left -= span)
        if (!(span = sum_record((const struct ir_record *)next, left, sum)))
            return false;
    return true;
}

IR_STRETCH int ir_wire_check(const void *packet, size_t length, uint8_t version)
{
    const struct ir_prefix *prefix = packet;
    uint64_t sum = 0;

    if (length < sizeof(*prefix) || prefix->magic != IR_WIRE_MAGIC || prefix->zero ||
        (prefix->version != version && prefix->type != IR_PACKET_REFUSAL))
        return 0;

    if (prefix->type == IR_PACKET_RECORDS) {
        const size_t fixed = sizeof(struct ir_header);
        bool whole = length > fixed &&
                     sum_records((const char *)packet + fixed, length - fixed, &sum) &&
                     prefix->checksum == packet_checksum(prefix, fixed, sum);
        return whole ? prefix->type : 0;
    }
    if (length != fixed_length(prefix->type) ||
        prefix->checksum != packet_checksum(prefix, length, 0))
        return 0;
    return prefix->type != IR_PACKET_HELLO || hello_is_valid(packet) ? prefix->type : 0;
}

uint16_t ir_wire_protocol(const struct ir_fabric_caps *caps)
{
    return (uint16_t)XXH3_64bits(caps->protocol, strlen(caps->protocol));
}

static uint32_t handle_checksum(const struct ir_handle *handle)
{
    return (uint32_t)XXH3_64bits(handle, offsetof(struct ir_handle, checksum));
}

void ir_wire_seal_handle(struct ir_handle *handle)
{
    handle->magic = IR_WIRE_MAGIC;
    handle->checksum = handle_checksum(handle);
}

ir_status ir_wire_check_handle(const struct ir_handle *handle, struct ir_cause *why)
{
    if (handle->magic != IR_WIRE_MAGIC)
        return ir_fail(why, IR_INVALID,
                       "the handle is not Ironrail's: it is garbled, or the peer uses another "
                       "network plugin");
    if (handle->checksum != handle_checksum(handle) || !handle->listener || handle->rails < 1 ||
        handle->rails > IR_MAX_RAILS || handle->control[0].length > IR_ADDRESS_MAX ||
        handle->control[1].length > IR_ADDRESS_MAX)
        return ir_fail(why, IR_INVALID, "the handle is garbled");
    return IR_OK;
}
