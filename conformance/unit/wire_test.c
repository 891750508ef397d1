/* SPDX-License-Identifier: Apache-2.0 */
/* The wire codec. Every packet is checked from the end of a page, so an over-read crashes. */
#include <sys/mman.h>
#include <unistd.h>

#include "conformance/unit/unit.h"
#include "plugin/engine/wire.h"

enum {
    ROOM = 4096
};

struct packet {
    _Alignas(8) uint8_t bytes[ROOM];
    size_t length;
    bool is_payload[ROOM];
};

static void fill_at_random(void *memory, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)memory)[i] = (uint8_t)draw();
}

static int check(const struct packet *packet, size_t length)
{
    static char *end;

    if (!end) {
        size_t page = ir_round_up(ROOM, (size_t)sysconf(_SC_PAGESIZE));
        end = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(end != MAP_FAILED && !mprotect(end += page, page, PROT_NONE), "no guard page");
    }
    return ir_wire_check(memcpy(end - ir_round_up(length, 8), packet->bytes, length), length,
                         IR_WIRE_VERSION);
}

static void make_valid(struct ir_record *record)
{
    unsigned rails = 1 + (unsigned)draw_below(IR_MAX_RAILS);

    record->type = (uint8_t)(1 + draw_below(IR_RECORD_TYPES - 1));
    record->length = sizeof(struct ir_value_record);
    record->payload = 0;
    if (record->type == IR_RECORD_CLOSE) {
        record->length = sizeof(struct ir_close_record);
        record->detail %= IR_CLOSE_REASONS;
    } else if (record->type == IR_RECORD_SMALL) {
        record->length = sizeof(struct ir_small_record);
        record->payload = (uint32_t)draw_below(200);
    } else if (record->type == IR_RECORD_GRANT || record->type == IR_RECORD_REGRANT) {
        record->length = (uint16_t)ir_grant_length(rails);
        record->detail &= ir_first_bits(rails);
        ((struct ir_grant_record *)record)->slot %= IR_MAX_SLOTS;
    } else if (record->type == IR_RECORD_IN_PORT || record->type == IR_RECORD_OUT_PORT) {
        record->length = sizeof(struct ir_port_record);
        ((struct ir_port_record *)record)->address.length = 1 + draw_below(IR_ADDRESS_MAX);
    } else if (record->type == IR_RECORD_TRIAL_WINDOW) {
        record->length = sizeof(struct ir_window_record);
    }
}

/* Sums whatever looks like records, as a peer with a bug would. */
static void seal_records(struct packet *packet)
{
    uint64_t sum = 0;

    for (size_t at = sizeof(struct ir_header); at + sizeof(struct ir_record) <= packet->length;) {
        const struct ir_record *record = (const struct ir_record *)(packet->bytes + at);
        if (!record->length || record->length % 8 || at + record->length > packet->length)
            break;
        sum = ir_wire_sum_record(sum, record);
        at += ir_record_span(record);
    }
    ir_wire_seal((struct ir_prefix *)packet->bytes, IR_WIRE_VERSION, IR_PACKET_RECORDS, sum);
}

static void make_records(struct packet *packet)
{
    fill_at_random(packet->bytes, ROOM);
    memset(packet->is_payload, 0, ROOM);
    packet->length = sizeof(struct ir_header);
    for (uint64_t count = 1 + draw_below(8); count; count--) {
        struct ir_record *record = (struct ir_record *)(packet->bytes + packet->length);
        make_valid(record);
        memset(&packet->is_payload[packet->length + record->length], true,
               ir_record_span(record) - record->length);
        packet->length += ir_record_span(record);
    }
    seal_records(packet);
}

static struct ir_hello *make_hello(struct packet *packet)
{
    struct ir_hello *hello = (struct ir_hello *)packet->bytes;

    *packet = (struct packet){.length = sizeof(*hello)};
    fill_at_random(hello, sizeof(*hello));
    hello->rails = 1 + (uint32_t)draw_below(IR_MAX_RAILS);
    hello->lane %= IR_MAX_LANES;
    hello->via = IR_VIA_SPARE;
    hello->spare.length = 1 + draw_below(IR_ADDRESS_MAX);
    hello->max_packet = 8192;
    hello->small_bytes %= 8000;
    for (unsigned rail = 0; rail < hello->rails; rail++)
        hello->control[rail].length = 1 + draw_below(IR_ADDRESS_MAX);
    ir_wire_seal(&hello->prefix, IR_WIRE_VERSION, IR_PACKET_HELLO, 0);
    return hello;
}

static void require_only_the_whole_passes(struct packet *packet, int type)
{
    require(check(packet, packet->length) == type, "a valid packet was refused");
    for (size_t length = 0; length < packet->length + 64; length++)
        require(length == packet->length || !check(packet, length), "%zu of %zu bytes passed",
                length, packet->length);
    for (size_t i = 0; i < packet->length; i++) {
        uint8_t flip = (uint8_t)IR_BIT(draw_below(8));
        packet->bytes[i] ^= flip;
        require(packet->is_payload[i] || !check(packet, packet->length), "byte %zu is unchecked",
                i);
        packet->bytes[i] ^= flip;
    }
}

START_TEST(cut_padded_or_changed_packets_are_refused)
{
    static struct packet packet;

    seed_draws(_i);
    for (int i = 0; i < 20; i++) {
        make_records(&packet);
        require_only_the_whole_passes(&packet, IR_PACKET_RECORDS);
        make_hello(&packet);
        require_only_the_whole_passes(&packet, IR_PACKET_HELLO);
    }
}
END_TEST

/* What the engine takes for granted of a packet that has passed. */
static void require_safe_to_act_on(const struct packet *packet)
{
    for (size_t at = sizeof(struct ir_header); at != packet->length;) {
        const struct ir_record *record = (const struct ir_record *)(packet->bytes + at);
        at += ir_record_span(record);
        require(at <= packet->length && at % 8 == 0 &&
                    record->length >= sizeof(struct ir_value_record),
                "a record is out of bounds");
        require(record->type && record->type < IR_RECORD_TYPES, "a record is of no type");
        if (record->type == IR_RECORD_CLOSE)
            require(record->detail < IR_CLOSE_REASONS, "a close has no reason");
        if (record->type == IR_RECORD_IN_PORT || record->type == IR_RECORD_OUT_PORT)
            require(((const struct ir_port_record *)record)->address.length <= IR_ADDRESS_MAX,
                    "an address is too long");
        if (record->type == IR_RECORD_GRANT || record->type == IR_RECORD_REGRANT)
            require((uint32_t)((const struct ir_grant_record *)record)->slot < IR_MAX_SLOTS &&
                        record->length <= sizeof(struct ir_grant_record),
                    "a grant is out of range");
    }
}

START_TEST(malformed_records_are_refused_even_with_a_true_checksum)
{
    static struct packet packet;
    int passed = 0, refused = 0;

    seed_draws(_i);
    for (int i = 0; i < 2000; i++) {
        make_records(&packet);
        for (uint64_t changes = 1 + draw_below(12); changes; changes--)
            packet.bytes[draw_below(packet.length)] = (uint8_t)draw();
        seal_records(&packet);
        if (check(&packet, packet.length)) {
            require_safe_to_act_on(&packet);
            passed++;
        } else {
            refused++;
        }
    }
    ck_assert(passed > 100 && refused > 100);
}
END_TEST

START_TEST(hello_with_a_field_out_of_range_is_refused)
{
    static struct packet packet;
    struct ir_hello *hello = make_hello(&packet);

    switch (_i) {
    case 0:
        hello->rails = 0;
        break;
    case 1:
        hello->rails = IR_MAX_RAILS + 1;
        break;
    case 2:
        hello->lane = IR_MAX_LANES;
        break;
    case 3:
        hello->control[hello->rails - 1].length = IR_ADDRESS_MAX + 1;
        break;
    case 4:
        hello->small_bytes = hello->max_packet;
        break;
    case 5:
        hello->spare.length = IR_ADDRESS_MAX + 1;
        break;
    case 6:
        hello->via = IR_VIAS;
        break;
    default:
        hello->from_link = 0;
    }
    ir_wire_seal(&hello->prefix, IR_WIRE_VERSION, IR_PACKET_HELLO, 0);
    ck_assert_int_eq(check(&packet, packet.length), 0);
}
END_TEST

START_TEST(only_a_refusal_may_be_of_another_version)
{
    static struct packet packet;
    struct ir_prefix *prefix = &make_hello(&packet)->prefix;

    ir_wire_seal(prefix, IR_WIRE_VERSION + 1, IR_PACKET_HELLO, 0);
    ck_assert_int_eq(check(&packet, sizeof(struct ir_hello)), 0);
    ir_wire_seal(prefix, IR_WIRE_VERSION + 1, IR_PACKET_REFUSAL, 0);
    ck_assert_int_eq(check(&packet, sizeof(struct ir_refusal)), IR_PACKET_REFUSAL);
}
END_TEST

START_TEST(refusal_of_wire_version_2_is_understood)
{
    static struct packet packet = {.length = sizeof(struct ir_refusal)};

    *(struct ir_refusal *)packet.bytes = (struct ir_refusal){
        .prefix = {IR_WIRE_MAGIC, 2, IR_PACKET_REFUSAL, .checksum = 0x9566d01ff83c43ee},
        .to_device = 1,
        .listener = 2,
        .from = {"host", 3}};
    ck_assert_int_eq(check(&packet, packet.length), IR_PACKET_REFUSAL);
}
END_TEST

START_TEST(two_flipped_bits_do_not_cancel)
{
    static struct packet packet;
    uint64_t *words = (uint64_t *)packet.bytes;

    seed_draws(_i);
    make_records(&packet);
    for (int i = 0; i < 20000; i++) {
        size_t first = draw_below(packet.length / 8), second = draw_below(packet.length / 8);
        uint64_t bit = IR_BIT(63 - draw_below(4));
        if (first == second || packet.is_payload[8 * first + 7])
            continue;
        words[first] ^= bit, words[second] ^= bit;
        require(!check(&packet, packet.length), "words %zu and %zu cancel", first, second);
        words[first] ^= bit, words[second] ^= bit;
    }
}
END_TEST

START_TEST(any_flipped_bit_garbles_a_handle)
{
    struct ir_handle handle;
    struct ir_cause why;

    seed_draws(_i);
    fill_at_random(&handle, sizeof(handle));
    handle.rails = 2;
    handle.control[0].length = handle.control[1].length = IR_ADDRESS_MAX;
    ir_wire_seal_handle(&handle);
    ck_assert_int_eq(ir_wire_check_handle(&handle, &why), IR_OK);
    for (size_t bit = 0; bit < 8 * offsetof(struct ir_handle, pending); bit++) {
        struct ir_handle garbled = handle;
        ((uint8_t *)&garbled)[bit / 8] ^= IR_BIT(bit % 8);
        require(ir_wire_check_handle(&garbled, &why) == IR_INVALID, "bit %zu is unchecked", bit);
    }
}
END_TEST

/* Connect would never find the comm of its last call, and would make new ones without end. */
START_TEST(handle_that_names_no_listener_is_refused)
{
    struct ir_handle handle = {.rails = 1, .listener = (uint64_t)_i};
    struct ir_cause why;

    ir_wire_seal_handle(&handle);
    ck_assert_int_eq(ir_wire_check_handle(&handle, &why), _i ? IR_OK : IR_INVALID);
}
END_TEST

START_TEST(every_stripe_of_the_first_and_last_slots_survives_packing)
{
    const uint32_t slots[] = {0, 1, IR_MAX_SLOTS / 2, IR_MAX_SLOTS - 1};

    for (size_t i = 0; i < IR_COUNT(slots); i++)
        for (unsigned count = 1; count <= IR_MAX_STRIPES; count++)
            for (unsigned index = 0; index < count; index++) {
                struct ir_stripe_id id =
                    ir_unpack_stripe(ir_pack_stripe((struct ir_stripe_id){slots[i], index, count}));
                require(id.slot == slots[i] && id.index == index && id.count == count,
                        "stripe %u of %u changed", index, count);
            }
}
END_TEST

void add_wire_tests(TCase *tests)
{
    tcase_add_loop_test(tests, cut_padded_or_changed_packets_are_refused, 0, SEEDS);
    tcase_add_loop_test(tests, malformed_records_are_refused_even_with_a_true_checksum, 0, SEEDS);
    tcase_add_loop_test(tests, hello_with_a_field_out_of_range_is_refused, 0, 8);
    tcase_add_loop_test(tests, two_flipped_bits_do_not_cancel, 0, SEEDS);
    tcase_add_test(tests, refusal_of_wire_version_2_is_understood);
    tcase_add_test(tests, only_a_refusal_may_be_of_another_version);
    tcase_add_loop_test(tests, any_flipped_bit_garbles_a_handle, 0, 4);
    tcase_add_loop_test(tests, handle_that_names_no_listener_is_refused, 0, 2);
    tcase_add_test(tests, every_stripe_of_the_first_and_last_slots_survives_packing);
}
