/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A handler that calls exit never returns to what its signal interrupted. What exit then does must
 * not wait for that thread: here it would, until the alarm.
 */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "conformance/unit/unit.h"
#include "plugin/base/lock.h"
#include "plugin/fabric/ofi/backend.h"

enum {
    ALARM_SECONDS = 20,
    TIME_TO_FALL_ASLEEP_US = 50000,
};

static atomic_bool parked;

static void park(int number)
{
    (void)number;
    for (parked = true;;)
        pause();
}

static void interrupt_for_good(pthread_t thread)
{
    signal(SIGALRM, SIG_DFL);
    alarm(ALARM_SECONDS);
    signal(SIGUSR1, park);
    ck_assert_int_eq(pthread_kill(thread, SIGUSR1), 0);
    while (!parked)
        usleep(100);
}

static struct ir_lock lock = IR_LOCK_INITIALIZER;

static void *take_lock(void *unused)
{
    ir_lock(&lock);
    return unused;
}

static pthread_t add_sleeper(void)
{
    unsigned before = lock.sleepers;
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, take_lock, NULL), 0);
    while (lock.sleepers == before)
        usleep(100);
    usleep(TIME_TO_FALL_ASLEEP_US);
    return thread;
}

START_TEST(ticket_can_be_given_up_behind_an_interrupted_sleeper)
{
    ir_lock(&lock);
    unsigned first = lock.tickets;
    pthread_t thread = add_sleeper();
    add_sleeper();
    interrupt_for_good(thread);
    ir_unlock(&lock);
    usleep(TIME_TO_FALL_ASLEEP_US);
    ir_lock_give_up(&lock, ir_lock_draw(&lock));
    ck_assert(ir_lock_serves(&lock, first));
}
END_TEST

static const struct ir_ofi_provider no_provider;
static struct ofi_fabric fabric = {.provider = &no_provider};
static atomic_uint turns;

static uint64_t count_turn(void *unused)
{
    (void)unused;
    turns++;
    return 3600 * IR_SECOND;
}

static void *wake_for_ever(void *unused)
{
    for (;;)
        ir_ofi_wake_keeper(&fabric.base);
    return unused;
}

/* Where the signal lands is chance, so it is run several times. */
START_TEST(keeper_stops_after_an_interrupted_wake)
{
    struct ir_cause why;
    pthread_t thread;

    ck_assert_int_eq(ir_ofi_start_keeper(&fabric.base, count_turn, NULL, &why), IR_OK);
    ck_assert_int_eq(pthread_create(&thread, NULL, wake_for_ever, NULL), 0);
    while (turns < 3)
        usleep(100);
    interrupt_for_good(thread);
    ir_ofi_stop_keeper(&fabric.base);
    ck_assert(!fabric.keeper.turn);
}
END_TEST

void add_signal_tests(TCase *tests)
{
    tcase_add_test(tests, ticket_can_be_given_up_behind_an_interrupted_sleeper);
    tcase_add_loop_test(tests, keeper_stops_after_an_interrupted_wake, 0, 16);
}
