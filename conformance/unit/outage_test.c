/* SPDX-License-Identifier: Apache-2.0 */
/* What a script does to the simulated wire. One rank talks to itself, in virtual time. */
#include "conformance/unit/seam.h"
#include "simfabric/sim.h"

enum {
    BYTES = 1000,
    TRIES = 200,
};

static struct ir_script script;
static struct end source, target;
static struct ir_peer *peer;
static uint64_t played_at;

static void open_pair(enum ir_role from, enum ir_role to)
{
    end_open(&source, from, BYTES);
    end_open(&target, to, BYTES);
    peer = end_insert(&source, &target);
    end_insert(&target, &source);
    fill_pattern(source.buffer, BYTES);
}

/* With none of the profile's own mishaps, so that all that happens is the script's doing. */
static void begin(enum backend backend, enum ir_role from, enum ir_role to)
{
    seam_open(backend);
    struct sim_profile *profile = sim_profile();
    profile->loss = profile->repeat = profile->again = profile->first_contact = 0;
    profile->straggle = profile->jitter = 0;
    open_pair(from, to);
}

static void play(const char *text)
{
    struct ir_cause why;

    require(!ir_script_parse(text, strlen(text), &script, &why), "%s", why.text);
    sim_play(&script);
    played_at = sim_now();
}

static void finish(void)
{
    end_free(&source);
    end_free(&target);
    seam_close();
    ir_script_free(&script);
}

static void run_until(uint64_t time)
{
    sim_advance(played_at + time - sim_now());
    for (int i = 0; i < TRIES; i++) {
        end_poll(&target);
        end_poll(&source);
    }
}

static ir_status write_all(void)
{
    struct ir_rma rma = rma_between(&source, peer, &target, 0);
    struct ir_cause why;

    return fabric->ops->write(source.port, &rma, &why);
}

static ir_status send_byte(unsigned char byte)
{
    struct ir_cause why;

    return fabric->ops->send(source.port, peer, &byte, 1, &why);
}

START_TEST(a_rail_that_is_down_refuses_posts_at_once)
{
    begin(_i, IR_OUT, IR_IN);
    play("rail 0 down for 1s");
    ck_assert_int_eq(write_all(), IR_FABRIC);
    run_until(IR_SECOND);
    ck_assert_int_eq(write_all(), IR_OK);
    run_until(2 * IR_SECOND);
    ck_assert(has_pattern(target.buffer, BYTES));
    finish();
}
END_TEST

/* Retransmissions come 0.2, 0.6, 1.4 and 3 s after the write. */
START_TEST(a_stuck_write_lands_at_a_retransmission_though_its_port_is_closed)
{
    begin(ON_SIM_TCP, IR_OUT, IR_IN);
    play("at 10us rail 0 drop for 1.5s");
    ck_assert_int_eq(write_all(), IR_OK);
    run_until(IR_MS);
    end_close(&source);
    run_until(2900 * IR_MS);
    ck_assert(is_all(target.buffer, BYTES, 0) && sim_has_late_writes());
    run_until(3100 * IR_MS);
    ck_assert(has_pattern(target.buffer, BYTES) && !sim_has_late_writes());
    finish();
}
END_TEST

START_TEST(packets_wait_behind_a_stuck_one_but_a_new_port_gets_through)
{
    begin(ON_SIM_TCP, IR_CONTROL, IR_CONTROL);
    play("at 10us rail 0 drop for 1.5s");
    ck_assert_int_eq(send_byte(1), IR_OK);
    run_until(2 * IR_SECOND);
    ck_assert_int_eq(send_byte(2), IR_OK);
    end_free(&source);
    end_open(&source, IR_CONTROL, BYTES);
    peer = end_insert(&source, &target);
    ck_assert_int_eq(send_byte(3), IR_OK);
    run_until(2900 * IR_MS);
    ck_assert(target.events[IR_EVENT_PACKET] == 1 && target.buffer[0] == 3);
    run_until(3100 * IR_MS);
    ck_assert(target.events[IR_EVENT_PACKET] == 3 && target.buffer[0] == 2);
    finish();
}
END_TEST

START_TEST(a_connect_into_an_outage_succeeds_only_at_a_retry)
{
    begin(ON_SIM_TCP, IR_CONTROL, IR_CONTROL);
    play("rail 0 drop for 3.5s");
    ck_assert_int_eq(send_byte(1), IR_AGAIN);
    run_until(6900 * IR_MS);
    ck_assert_int_eq(send_byte(1), IR_AGAIN);
    run_until(7 * IR_SECOND);
    ck_assert_int_eq(send_byte(1), IR_OK);
    finish();
}
END_TEST

START_TEST(on_efa_a_write_into_an_outage_may_fail_or_land_or_both)
{
    unsigned outcomes[2][2] = {{0}};

    begin(ON_SIM_EFA, IR_OUT, IR_IN);
    for (int i = 0; i < TRIES; i++) {
        unsigned failures = source.events[IR_EVENT_FAILED];
        ir_script_free(&script);
        play("rail 0 drop for 1s");
        memset(target.buffer, 0, BYTES);
        ck_assert_int_eq(write_all(), IR_OK);
        run_until(999 * IR_MS);
        ck_assert(is_all(target.buffer, BYTES, 0));
        run_until(5 * IR_SECOND);
        outcomes[source.events[IR_EVENT_FAILED] - failures][has_pattern(target.buffer, BYTES)]++;
    }
    ck_assert(outcomes[0][1] && outcomes[1][1] && !outcomes[0][0]);
    finish();
}
END_TEST

START_TEST(a_new_address_breaks_the_ports_that_had_the_old)
{
    struct end successor;

    begin(_i, IR_CONTROL, IR_CONTROL);
    struct ir_address old = source.port->address;
    play("rail 0 drop for 1s with new address");
    run_until(IR_SECOND);
    ck_assert_int_eq(source.port->health, IR_PORT_BROKEN);
    end_close(&source);
    end_open(&successor, IR_CONTROL, BYTES);
    ck_assert(!successor.port->health && !ir_same_address(&successor.port->address, &old));
    end_free(&successor);
    finish();
}
END_TEST

static const struct impairment {
    const char *script;
    unsigned least, most; /* packets that arrive within 10 ms */
} impairments[] = {
    {"rail 1 drop", TRIES, TRIES},
    {"rail 0 drop outgoing", 0, 0},
    {"rail 0 drop incoming", 0, 0},
    {"rail 0 loss 50% outgoing", TRIES / 4, TRIES * 3 / 4},
    {"rail 0 duplicate 100%", 2 * TRIES, 2 * TRIES},
    {"rail 0 delay 4ms", TRIES, TRIES},
    {"rail 0 delay 6ms", 0, 0},
    {"die", 0, 0},
};

START_TEST(an_impairment_decides_how_many_packets_arrive)
{
    begin(ON_SIM_EFA, IR_CONTROL, IR_CONTROL);
    play(impairments[_i].script);
    for (int i = 0; i < TRIES; i++)
        ck_assert_int_eq(send_byte(1), IR_OK);
    run_until(10 * IR_MS);
    ck_assert_uint_ge(target.events[IR_EVENT_PACKET], impairments[_i].least);
    ck_assert_uint_le(target.events[IR_EVENT_PACKET], impairments[_i].most);
    finish();
}
END_TEST

START_TEST(reordering_lets_a_packet_be_overtaken)
{
    begin(ON_SIM_EFA, IR_CONTROL, IR_CONTROL);
    play("rail 0 reorder 50%");
    for (int i = 1; i <= TRIES; i++)
        ck_assert_int_eq(send_byte(i), IR_OK);
    run_until(10 * IR_MS);
    ck_assert(target.events[IR_EVENT_PACKET] == TRIES && target.buffer[0] != TRIES);
    finish();
}
END_TEST

/* 1000 bytes take 80 ns at the profile's speed. */
START_TEST(a_slow_rail_stretches_a_write)
{
    begin(ON_SIM_EFA, IR_OUT, IR_IN);
    play(_i ? "rail 0 slow 10000x incoming" : "rail 0 slow 10000x outgoing");
    ck_assert_int_eq(write_all(), IR_OK);
    run_until(790 * IR_US);
    ck_assert_uint_eq(target.events[IR_EVENT_LANDED], 0);
    run_until(820 * IR_US);
    ck_assert_uint_eq(target.events[IR_EVENT_LANDED], 1);
    finish();
}
END_TEST

START_TEST(an_alarm_waits_while_its_rank_is_paused)
{
    begin(ON_SIM_EFA, IR_OUT, IR_IN);
    play("pause for 2s");
    sim_set_alarm(0, IR_MS);
    ck_assert(!sim_await_alarm(IR_SECOND));
    ck_assert(sim_await_alarm(3 * IR_SECOND));
    ck_assert_uint_eq(sim_now(), 2 * IR_SECOND);
    finish();
}
END_TEST

void add_outage_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_rail_that_is_down_refuses_posts_at_once, 0, ON_TCP);
    tcase_add_test(tests, a_stuck_write_lands_at_a_retransmission_though_its_port_is_closed);
    tcase_add_test(tests, packets_wait_behind_a_stuck_one_but_a_new_port_gets_through);
    tcase_add_test(tests, a_connect_into_an_outage_succeeds_only_at_a_retry);
    tcase_add_test(tests, on_efa_a_write_into_an_outage_may_fail_or_land_or_both);
    tcase_add_loop_test(tests, a_new_address_breaks_the_ports_that_had_the_old, 0, ON_TCP);
    tcase_add_loop_test(tests, an_impairment_decides_how_many_packets_arrive, 0,
                        IR_COUNT(impairments));
    tcase_add_test(tests, reordering_lets_a_packet_be_overtaken);
    tcase_add_loop_test(tests, a_slow_rail_stretches_a_write, 0, IR_DIRECTIONS);
    tcase_add_test(tests, an_alarm_waits_while_its_rank_is_paused);
}
