/* SPDX-License-Identifier: Apache-2.0 */
/* The seam's promises, on both back ends, so that the simulator cannot drift from providers. */
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>

#include "conformance/unit/seam.h"
#include "plugin/fabric/ofi/library.h"

enum {
    GUARD = 256,
    POISON = 0xee,
    LARGE = 8 << 20, /* more than a socket holds, so a write is under way for several turns */
    ROUNDS = 20,
};

static void send_until_heard(struct end *from, struct ir_peer *peer, struct end *to, size_t length)
{
    struct ir_cause why;

    fill_pattern(from->buffer, length);
    to->last.length = 0;
    while (to->last.length != length) {
        require(fabric->ops->send(from->port, peer, from->buffer, length, &why) <= IR_AGAIN, "%s",
                why.text);
        seam_idle(from, to, 4);
    }
    require(has_pattern(to->buffer, length), "a packet of %zu bytes changed", length);
}

START_TEST(packets_arrive_whole_also_at_their_own_port)
{
    struct end a, b;

    seam_open(_i);
    const size_t sizes[] = {1, 100, 1000, fabric->caps.max_packet};
    end_open(&a, IR_CONTROL, fabric->caps.max_packet);
    end_open(&b, IR_CONTROL, fabric->caps.max_packet);
    struct ir_peer *other = end_insert(&a, &b), *itself = end_insert(&a, &a);
    for (size_t i = 0; i < IR_COUNT(sizes); i++) {
        send_until_heard(&a, other, &b, sizes[i]);
        send_until_heard(&a, itself, &a, sizes[i]);
    }
    end_free(&a);
    end_free(&b);
    seam_close();
}
END_TEST

START_TEST(peer_that_never_polls_holds_up_no_other)
{
    struct end sender, deaf, listener;
    struct ir_cause why;

    seam_open(_i);
    end_open(&sender, IR_CONTROL, fabric->caps.max_packet);
    end_open(&deaf, IR_CONTROL, fabric->caps.max_packet);
    end_open(&listener, IR_CONTROL, fabric->caps.max_packet);
    struct ir_peer *to_deaf = end_insert(&sender, &deaf);
    send_until_heard(&sender, to_deaf, &deaf, 1);
    for (int i = 0; i < 2000; i++) {
        fabric->ops->send(sender.port, to_deaf, sender.buffer, sender.size, &why);
        end_poll(&sender);
    }
    send_until_heard(&sender, end_insert(&sender, &listener), &listener, 100);
    end_free(&sender);
    end_free(&deaf);
    end_free(&listener);
    seam_close();
}
END_TEST

struct pair {
    struct end out, in;
    struct ir_rma rma;
    bool posted;
};

static void pair_open(struct pair *pair, size_t size)
{
    end_open(&pair->out, IR_OUT, size);
    end_open(&pair->in, IR_IN, GUARD + size + GUARD);
    fill_pattern(pair->out.buffer, size);
    end_insert(&pair->in, &pair->out);
    pair->rma = rma_between(&pair->out, end_insert(&pair->out, &pair->in), &pair->in, GUARD);
    pair->posted = false;
}

static void pair_turn(struct pair *pair)
{
    struct ir_cause why;

    if (!pair->posted && pair->out.port)
        pair->posted = !fabric->ops->write(pair->out.port, &pair->rma, &why);
    seam_turn(&pair->out, &pair->in);
}

static void pair_free(struct pair *pair)
{
    end_free(&pair->out);
    end_free(&pair->in);
}

START_TEST(write_lands_once_with_its_data_and_length)
{
    const size_t sizes[] = {1, 129, 5000, LARGE};
    const uint32_t data[] = {0, 1, 0x80000001, UINT32_MAX};
    struct pair pair;

    seam_open(_i);
    for (size_t i = 0; i < IR_COUNT(sizes); i++) {
        pair_open(&pair, sizes[i]);
        pair.rma.data = data[i];
        while (!pair.in.events[IR_EVENT_LANDED])
            pair_turn(&pair);
        ck_assert(pair.in.last.data == data[i] && pair.in.last.length == sizes[i]);
        ck_assert(has_pattern(pair.in.buffer + GUARD, sizes[i]));

        memset(pair.in.buffer + GUARD, 0, sizes[i]);
        while (!pair.out.events[IR_EVENT_RELEASED])
            pair_turn(&pair);
        seam_idle(&pair.out, &pair.in, 200);
        ck_assert_msg(is_all(pair.in.buffer, pair.in.size, 0), "bytes landed late or astray");
        ck_assert(pair.in.events[IR_EVENT_LANDED] == 1 && pair.out.events[IR_EVENT_RELEASED] == 1);
        ck_assert_ptr_eq(pair.out.last.context, &pair.out);
        pair_free(&pair);
    }
    seam_close();
}
END_TEST

START_TEST(port_can_read_another_and_itself)
{
    struct end reader, other;
    struct ir_cause why;

    seam_open(_i);
    end_open(&reader, IR_CONTROL, 128);
    end_open(&other, IR_CONTROL, 128);
    struct end *const sources[] = {&other, &reader};
    for (unsigned i = 0; i < IR_COUNT(sources); i++) {
        memset(reader.buffer, 0, reader.size);
        fill_pattern(sources[i]->buffer + 64, 64);
        end_insert(sources[i], &reader);
        struct ir_rma rma = rma_between(&reader, end_insert(&reader, sources[i]), sources[i], 64);
        rma.length = 64;
        while (fabric->ops->read(reader.port, &rma, &why))
            seam_turn(&reader, &other);
        while (reader.events[IR_EVENT_RELEASED] == i)
            seam_turn(&reader, &other);
        ck_assert(has_pattern(reader.buffer, 64));
    }
    end_free(&reader);
    end_free(&other);
    seam_close();
}
END_TEST

static int open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;

    require(directory, "cannot list descriptors");
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* Each round stops one poll later: even ones from the first try, odd ones from the post. */
static void advance_for_round(struct pair *pair, int round)
{
    struct ir_cause why;

    for (int polls = 0, counted = 0;; polls++) {
        if (!pair->posted)
            pair->posted = !fabric->ops->write(pair->out.port, &pair->rma, &why);
        if ((pair->posted || round % 2 == 0) && counted++ == round / 2)
            return;
        seam_turn(polls % 2 ? &pair->out : &pair->in, &(struct end){0});
        fabric->ops->pause(fabric, 100 * IR_US);
    }
}

START_TEST(nothing_lands_after_the_target_closes_and_nothing_leaks)
{
    struct pair pair;
    int interrupted = 0;

    seam_open(_i);
    int descriptors = open_descriptors();
    for (int round = 0; round < ROUNDS; round++) {
        pair_open(&pair, LARGE);
        advance_for_round(&pair, round);
        interrupted += pair.posted && !pair.in.events[IR_EVENT_LANDED];
        end_close(&pair.in);
        memset(pair.in.buffer, POISON, pair.in.size);
        for (int turn = 0; turn < 150; turn++)
            pair_turn(&pair);
        require(is_all(pair.in.buffer, pair.in.size, POISON), "a late write in round %d", round);
        pair_free(&pair);
    }
    ck_assert_int_gt(interrupted, 0);
    ck_assert_int_eq(open_descriptors(), descriptors);
    seam_close();
}
END_TEST

START_TEST(write_never_counts_with_bytes_read_after_its_source_closed)
{
    struct pair pair;
    int interrupted = 0;

    seam_open(_i);
    for (int round = 0; round < ROUNDS; round++) {
        pair_open(&pair, LARGE);
        advance_for_round(&pair, round);
        interrupted += pair.posted && !pair.in.events[IR_EVENT_LANDED];
        end_close(&pair.out);
        memset(pair.out.buffer, POISON, pair.out.size);
        seam_idle(&pair.out, &pair.in, 150);
        require(!pair.in.events[IR_EVENT_LANDED] || has_pattern(pair.in.buffer + GUARD, LARGE),
                "wrong bytes counted in round %d", round);
        pair_free(&pair);
    }
    ck_assert_int_gt(interrupted, 0);
    seam_close();
}
END_TEST

START_TEST(address_and_key_of_a_closed_port_do_not_open_its_successor)
{
    struct pair pair;
    struct end successor;
    struct ir_region *again;
    struct ir_cause why;

    seam_open(_i);
    pair_open(&pair, 5000);
    end_close(&pair.in);
    end_open(&successor, IR_IN, 1);
    fabric->ops->deregister_memory(successor.port, successor.region);
    ck_assert(!fabric->ops->register_memory(
        successor.port, &(struct ir_extent){.base = pair.in.buffer, .length = pair.in.size}, &again,
        &why));
    end_insert(&successor, &pair.out);
    for (int turn = 0; turn < 300; turn++) {
        pair_turn(&pair);
        end_poll(&successor);
    }
    ck_assert(is_all(pair.in.buffer, pair.in.size, 0) && !successor.events[IR_EVENT_LANDED]);
    end_free(&successor);
    pair_free(&pair);
    seam_close();
}
END_TEST

struct churn {
    struct end *end;
    atomic_bool stop;
};

/* Keeps the provider's table of keys turning over, round a key that is in use. */
static void *churn_registrations(void *argument)
{
    struct churn *churn = argument;
    struct ir_region *regions[16];
    struct ir_cause why;

    while (!churn->stop) {
        for (size_t i = 0; i < IR_COUNT(regions); i++)
            require(!fabric->ops->register_memory(
                        churn->end->port,
                        &(struct ir_extent){.base = churn->end->buffer, .length = 1}, &regions[i],
                        &why),
                    "%s", why.text);
        for (size_t i = 0; i < IR_COUNT(regions); i++)
            fabric->ops->deregister_memory(churn->end->port, regions[i]);
    }
    return NULL;
}

START_TEST(registering_on_another_thread_disturbs_no_write)
{
    enum {
        WRITES = 200000
    };
    struct pair pair;
    struct churn churn = {.end = &pair.in};
    struct ir_cause why;
    pthread_t thread;

    seam_open(_i);
    pair_open(&pair, 8);
    ck_assert_int_eq(pthread_create(&thread, NULL, churn_registrations, &churn), 0);
    for (unsigned posted = 0; pair.in.events[IR_EVENT_LANDED] < WRITES;) {
        while (posted < WRITES && posted - pair.in.events[IR_EVENT_LANDED] < 32 &&
               !fabric->ops->write(pair.out.port, &pair.rma, &why))
            posted++;
        end_poll(&pair.out);
        end_poll(&pair.in);
        require(!pair.out.events[IR_EVENT_FAILED] && seam_has_time(), "a write was lost");
    }
    churn.stop = true;
    pthread_join(thread, NULL);
    pair_free(&pair);
    seam_close();
}
END_TEST

static void on_signal(int number)
{
    (void)number;
}

START_TEST(handler_that_the_host_installs_while_libfabric_loads_is_kept)
{
    struct ir_ofi_signals saved;

    ir_ofi_save_signals(&saved);
    signal(SIGINT, on_signal);
    ir_ofi_restore_signals(&saved);
    ck_assert(signal(SIGINT, SIG_DFL) == on_signal);
}
END_TEST

static uint64_t count_turn(void *turns)
{
    ++*(atomic_int *)turns;
    return 100 * IR_US;
}

static uint64_t count_turn_and_doze(void *turns)
{
    ++*(atomic_int *)turns;
    return 3600 * IR_SECOND;
}

/* Each call comes as the last turn ends, so some come before the keeper is asleep. */
START_TEST(keeper_misses_no_call_to_wake)
{
    static atomic_int turns;
    struct end none = {0};
    struct ir_cause why;

    seam_open(_i);
    ck_assert_int_eq(fabric->ops->start_keeper(fabric, count_turn_and_doze, &turns, &why), IR_OK);
    for (int wanted = 1; wanted < 100; wanted++) {
        while (turns < wanted)
            seam_turn(&none, &none);
        fabric->ops->wake_keeper(fabric);
    }
    fabric->ops->stop_keeper(fabric);
    seam_close();
}
END_TEST

START_TEST(keeper_takes_turns_until_it_is_stopped)
{
    static atomic_int turns;
    struct end none = {0};
    struct ir_cause why;

    seam_open(_i);
    ck_assert_int_eq(fabric->ops->start_keeper(fabric, count_turn, &turns, &why), IR_OK);
    while (turns < 10)
        seam_turn(&none, &none);
    fabric->ops->stop_keeper(fabric);

    int taken = turns;
    uint64_t before = fabric->ops->now(fabric);
    fabric->ops->pause(fabric, 5 * IR_MS);
    ck_assert_uint_ge(fabric->ops->now(fabric) - before, 5 * IR_MS);
    ck_assert_int_eq(turns, taken);
    ck_assert(fabric->ops->random(fabric) != fabric->ops->random(fabric));
    seam_close();
}
END_TEST

void add_seam_tests_on(TCase *tests, enum backend first, enum backend end)
{
    const TTest *const cases[] = {
        packets_arrive_whole_also_at_their_own_port,
        peer_that_never_polls_holds_up_no_other,
        write_lands_once_with_its_data_and_length,
        port_can_read_another_and_itself,
        nothing_lands_after_the_target_closes_and_nothing_leaks,
        write_never_counts_with_bytes_read_after_its_source_closed,
        address_and_key_of_a_closed_port_do_not_open_its_successor,
        keeper_takes_turns_until_it_is_stopped,
        keeper_misses_no_call_to_wake,
    };

    for (size_t i = 0; i < IR_COUNT(cases); i++)
        tcase_add_loop_test(tests, cases[i], (int)first, (int)end);
}

void add_seam_tests(TCase *tests)
{
    add_seam_tests_on(tests, 0, BACKENDS);
    tcase_add_loop_test(tests, registering_on_another_thread_disturbs_no_write, ON_TCP, ON_SHM + 1);
    tcase_add_test(tests, handler_that_the_host_installs_while_libfabric_loads_is_kept);
}
