/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What each fault of a drill does at the seam. The scripts count in hours, which the tests make
 * pass at a stroke, so no verdict depends on how fast the machine is.
 */
#include "conformance/unit/seam.h"
#include "plugin/base/quantity.h"
#include "simfabric/sim.h"

enum {
    LARGE = 1 << 20,
    TURNS = 300, /* in which a sound rail would have carried it */
};

static struct ir_fabric_ops hurried_ops;
static uint64_t (*true_clock)(struct ir_fabric *fabric);
static uint64_t skipped;

static uint64_t hurried_clock(struct ir_fabric *inner)
{
    return true_clock(inner) + skipped;
}

static void open_drill(enum backend backend, const char *script)
{
    seam_open(backend);
    hurried_ops = *fabric->ops;
    true_clock = hurried_ops.now;
    hurried_ops.now = hurried_clock;
    fabric->ops = &hurried_ops;
    seam_drill(script);
}

static void skip_an_hour(void)
{
    skipped += IR_HOUR;
    seam_renew_patience();
}

struct route {
    struct end from, to;
    struct ir_peer *peer;
};

/* Only the sending end is on rail 0, and only the receiving end on rail 1. */
static void route_open(struct route *route, bool for_writes, size_t size)
{
    end_open_on(&route->from, 0, for_writes ? IR_OUT : IR_CONTROL, size);
    end_open_on(&route->to, 1, for_writes ? IR_IN : IR_CONTROL, size);
    fill_pattern(route->from.buffer, size);
    end_insert(&route->to, &route->from);
    route->peer = end_insert(&route->from, &route->to);
}

static void route_close(struct route *route)
{
    end_free(&route->from);
    end_free(&route->to);
    seam_close();
}

static ir_status try_post(struct route *route, bool write)
{
    struct ir_rma rma = rma_between(&route->from, route->peer, &route->to, 0);
    struct ir_cause why;

    return write ? fabric->ops->write(route->from.port, &rma, &why)
                 : fabric->ops->send(route->from.port, route->peer, rma.local, rma.length, &why);
}

static void post(struct route *route, bool write)
{
    ir_status status;

    while ((status = try_post(route, write)) == IR_AGAIN)
        seam_turn(&route->from, &route->to);
    ck_assert_int_eq(status, IR_OK);
}

static unsigned arrivals(const struct route *route)
{
    return route->to.events[IR_EVENT_PACKET] + route->to.events[IR_EVENT_LANDED];
}

static void await_arrivals(struct route *route, unsigned count)
{
    while (arrivals(route) < count)
        seam_turn(&route->from, &route->to);
}

static void expect_arrivals_to_stay(struct route *route, unsigned count)
{
    seam_idle(&route->from, &route->to, TURNS);
    ck_assert_uint_eq(arrivals(route), count);
}

/* One arrival, so that the provider is connected. Then the script's second hour begins. */
static void route_open_and_warm(struct route *route, bool for_writes, size_t size)
{
    route_open(route, for_writes, size);
    post(route, for_writes);
    await_arrivals(route, 1);
    while (for_writes && !route->from.events[IR_EVENT_RELEASED])
        seam_turn(&route->from, &route->to);
    memset(route->to.buffer, 0, size);
    skip_an_hour();
}

/* These lose and repeat nothing by themselves. */
static const enum backend backends[] = {ON_SIM_TCP, ON_TCP, ON_SHM};

static const struct {
    const char *script;
    bool stops_bytes;
} holdups[] = {
    {"at 1h rail 0 drop for 1h", true},          {"at 1h rail 1 drop for 1h", true},
    {"at 1h rail 0 drop out for 1h", true},      {"at 1h rail 1 drop in for 1h", true},
    {"at 1h rail 1 down for 1h", true},          {"at 1h rail 1 flap every 2h", true},
    {"at 1h rail 0 delay 30m for 1h", true},     {"at 1h rail 1 delay 30m for 1h", false},
    {"at 1h rail 0 slow 1000000x for 1h", true}, {"at 1h rail 1 slow 1000000x for 1h", false},
    {"at 1h rail 0 loss 100% for 1h", true},     {"at 1h rail 1 loss 100% for 1h", false},
};

#define BACKEND(index) backends[(index) % IR_COUNT(backends)]
#define ROW(table, index) (table)[(index) / IR_COUNT(backends)]

static void hold_up_a_write(struct route *route, int index)
{
    open_drill(BACKEND(index), ROW(holdups, index).script);
    route_open_and_warm(route, true, LARGE);
    post(route, true);
    expect_arrivals_to_stay(route, 1);
    ck_assert(!ROW(holdups, index).stops_bytes || is_all(route->to.buffer, LARGE, 0));
}

START_TEST(write_that_was_held_up_lands_late_and_once)
{
    struct route route;

    hold_up_a_write(&route, _i);
    fabric->ops->remove_address(route.from.port, route.peer); /* which cancels nothing */
    skip_an_hour();
    await_arrivals(&route, 2);
    ck_assert(route.to.last.length == LARGE && has_pattern(route.to.buffer, LARGE));
    while (route.from.events[IR_EVENT_RELEASED] < 2)
        seam_turn(&route.from, &route.to);
    expect_arrivals_to_stay(&route, 2);
    route_close(&route);
}
END_TEST

START_TEST(write_that_was_held_up_never_passes_the_fence)
{
    struct route route;

    hold_up_a_write(&route, _i);
    end_close(&route.to);
    memset(route.to.buffer, 0, LARGE);
    skip_an_hour();
    expect_arrivals_to_stay(&route, 1);
    ck_assert(is_all(route.to.buffer, LARGE, 0));
    route_close(&route);
}
END_TEST

START_TEST(write_that_was_held_up_never_counts_with_a_source_taken_back)
{
    struct route route;

    hold_up_a_write(&route, _i);
    end_close(&route.from);
    memset(route.from.buffer, 0, LARGE);
    skip_an_hour();
    seam_idle(&route.from, &route.to, TURNS);
    ck_assert(arrivals(&route) == 1 || has_pattern(route.to.buffer, LARGE));
    route_close(&route);
}
END_TEST

static const struct {
    const char *script;
    unsigned during, after; /* how many copies have come */
} packet_fates[] = {
    {"at 1h rail 0 drop in; at 1h rail 1 drop out; rail 2 down; rank 1 down", 1, 1},
    {"at 1h rail 0 drop for 1h", 0, 1},
    {"at 1h rail 1 drop for 1h", 0, 1},
    {"at 1h rail 1 drop in for 1h", 0, 1},
    {"at 1h rail 0 delay 30m for 1h", 0, 1},
    {"at 1h rail 0 loss 100% for 1h", 0, 0},
    {"at 1h rail 1 loss 100% for 1h", 0, 0},
    {"at 1h rail 0 duplicate 100%", 2, 2},
    {"at 1h duplicate 100%", 4, 4},
};

START_TEST(packet_is_held_lost_or_repeated_as_the_script_says)
{
    struct route route;

    open_drill(BACKEND(_i), ROW(packet_fates, _i).script);
    route_open_and_warm(&route, false, 100);
    post(&route, false);
    await_arrivals(&route, 1 + ROW(packet_fates, _i).during);
    expect_arrivals_to_stay(&route, 1 + ROW(packet_fates, _i).during);
    skip_an_hour();
    await_arrivals(&route, 1 + ROW(packet_fates, _i).after);
    expect_arrivals_to_stay(&route, 1 + ROW(packet_fates, _i).after);
    ck_assert(!ROW(packet_fates, _i).after || has_pattern(route.to.buffer, 100));
    route_close(&route);
}
END_TEST

START_TEST(packets_overtake_when_reordered_and_not_when_delayed)
{
    enum {
        PACKETS = 50
    };
    struct route route;
    struct ir_event event;
    uint64_t seen = 0;
    bool overtaken = false;

    open_drill(ON_SIM_TCP, _i ? "at 1h rail 0 reorder 50%" : "at 1h rail 0 delay 1ms");
    sim_profile()->jitter = 0;
    route_open_and_warm(&route, false, 1);
    for (unsigned number = 0; number < PACKETS; number++) {
        route.from.buffer[0] = (unsigned char)number;
        ck_assert_int_eq(try_post(&route, false), IR_OK);
    }
    while (seen != ir_first_bits(PACKETS)) {
        seam_turn(&route.from, &(struct end){0});
        if (!fabric->ops->poll(route.to.port, &event, 1))
            continue;
        uint64_t bit = IR_BIT(*(const uint8_t *)event.bytes);
        overtaken |= seen > bit;
        seen |= bit;
    }
    ck_assert_int_eq(overtaken, _i);
    route_close(&route);
}
END_TEST

START_TEST(slow_rail_carries_its_share_of_the_nominal_speed)
{
    struct route route;
    const struct ir_nic *nics;

    open_drill(ON_SIM_TCP, "at 1h rail 0 slow 100x");
    route_open_and_warm(&route, true, LARGE);
    fabric->ops->list_nics(fabric, &nics);

    uint64_t start = fabric->ops->now(fabric);
    for (int i = 0; i < 10; i++)
        post(&route, true);
    await_arrivals(&route, 11);
    double mbps = 10.0 * 8 * LARGE * IR_US / (double)(fabric->ops->now(fabric) - start);
    ck_assert_double_eq_tol(mbps * 100 / ir_nic_mbps(nics), 1, 0.05); /* in virtual time */
    route_close(&route);
}
END_TEST

START_TEST(rail_that_is_down_fails_posts_and_returns_with_its_ports_broken)
{
    struct route route;

    open_drill(BACKEND(_i), "at 1h rail 0 down for 1h with new address");
    route_open_and_warm(&route, false, 100);
    ck_assert_int_eq(try_post(&route, false), IR_FABRIC);
    expect_arrivals_to_stay(&route, 1);
    ck_assert_int_eq(route.from.port->health, IR_PORT_SOUND);

    skip_an_hour();
    post(&route, false);
    expect_arrivals_to_stay(&route, 1);
    ck_assert(route.from.port->health == IR_PORT_BROKEN && route.to.port->health == IR_PORT_SOUND);

    end_free(&route.from);
    end_open_on(&route.from, 0, IR_CONTROL, 100);
    route.peer = end_insert(&route.from, &route.to);
    post(&route, false);
    await_arrivals(&route, 2);
    ck_assert_int_eq(route.from.port->health, IR_PORT_SOUND);
    route_close(&route);
}
END_TEST

START_TEST(time_starts_at_the_first_connection)
{
    struct route route;

    open_drill(ON_SIM_TCP, "rail 0 down for 1h");
    skip_an_hour();
    route_open(&route, false, 100);
    ck_assert_int_eq(try_post(&route, false), IR_FABRIC);
    skip_an_hour();
    post(&route, false);
    await_arrivals(&route, 1);
    route_close(&route);
}
END_TEST

START_TEST(health_of_the_provider_shows_through)
{
    struct route route;

    open_drill(ON_SIM_TCP, "");
    route_open(&route, true, 100);
    sim_wear_ports(0, IR_OUT, IR_PORT_SPENT);
    seam_turn(&route.from, &route.to);
    ck_assert(route.from.port->health == IR_PORT_SPENT && route.to.port->health == IR_PORT_SOUND);
    route_close(&route);
}
END_TEST

void add_drill_tests(TCase *tests)
{
    const int each = IR_COUNT(backends), each_holdup = each * (int)IR_COUNT(holdups);

    tcase_add_loop_test(tests, write_that_was_held_up_lands_late_and_once, 0, each_holdup);
    tcase_add_loop_test(tests, write_that_was_held_up_never_passes_the_fence, 0, each_holdup);
    tcase_add_loop_test(tests, write_that_was_held_up_never_counts_with_a_source_taken_back, 0,
                        each_holdup);
    tcase_add_loop_test(tests, packet_is_held_lost_or_repeated_as_the_script_says, 0,
                        each * (int)IR_COUNT(packet_fates));
    tcase_add_loop_test(tests, packets_overtake_when_reordered_and_not_when_delayed, 0, 2);
    tcase_add_test(tests, slow_rail_carries_its_share_of_the_nominal_speed);
    tcase_add_loop_test(tests, rail_that_is_down_fails_posts_and_returns_with_its_ports_broken, 0,
                        each);
    tcase_add_test(tests, time_starts_at_the_first_connection);
    tcase_add_test(tests, health_of_the_provider_shows_through);
}
