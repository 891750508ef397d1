/* SPDX-License-Identifier: Apache-2.0 */
/* The real world's clock, randomness and threads. */
#include <errno.h>
#include <signal.h>
#include <sys/random.h>
#include <time.h>

#include "plugin/fabric/ofi/backend.h"

#define ADDRESS_PERIOD IR_SECOND

static struct timespec to_timespec(uint64_t nanoseconds)
{
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / IR_SECOND),
                             .tv_nsec = (long)(nanoseconds % IR_SECOND)};
}

uint64_t ir_ofi_now(struct ir_fabric *fabric)
{
    struct timespec now;

    (void)fabric;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * IR_SECOND + (uint64_t)now.tv_nsec;
}

void ir_ofi_pause(struct ir_fabric *fabric, uint64_t nanoseconds)
{
    struct timespec length = to_timespec(nanoseconds);

    (void)fabric;
    nanosleep(&length, NULL);
}

uint64_t ir_ofi_random(struct ir_fabric *fabric)
{
    uint64_t value = ir_ofi_now(fabric);

    /* Up to 256 bytes, this waits for the kernel's pool or fills them all. */
    while (getrandom(&value, sizeof(value), 0) < 0 && errno == EINTR)
        continue;
    return value;
}

/* The thread inherits a full mask, so none of the host's signals is ever handled on it. */
int ir_ofi_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

bool ir_ofi_join_thread(pthread_t thread, uint64_t deadline)
{
    while (pthread_tryjoin_np(thread, NULL)) {
        if (ir_ofi_now(NULL) >= deadline)
            return false;
        ir_ofi_pause(NULL, 100 * IR_US);
    }
    return true;
}

static void *keep(void *argument)
{
    struct ofi_fabric *fabric = argument;
    struct ofi_keeper *keeper = &fabric->keeper;
    uint64_t next_look = ir_ofi_now(NULL) + ADDRESS_PERIOD;

    pthread_setname_np(pthread_self(), "ironrail-keeper");
    while (!keeper->stopping) {
        uint64_t sleep = keeper->turn(keeper->argument);
        uint64_t now = ir_ofi_now(NULL);
        struct timespec until = to_timespec(now + sleep);
        if (now >= next_look) {
            ir_ofi_follow_addresses(fabric);
            next_look = now + ADDRESS_PERIOD;
        }
        sem_clockwait(&keeper->wake, CLOCK_MONOTONIC, &until);
    }
    return NULL;
}

ir_status ir_ofi_start_keeper(struct ir_fabric *fabric, ir_keeper_turn *turn, void *argument,
                              struct ir_cause *why)
{
    struct ofi_keeper *keeper = &ofi_fabric(fabric)->keeper;

    *keeper = (struct ofi_keeper){.turn = turn, .argument = argument};
    sem_init(&keeper->wake, 0, 0);
    int error = ir_ofi_start_thread(&keeper->thread, keep, ofi_fabric(fabric));
    if (error)
        keeper->turn = NULL;
    return ir_ofi_check(ofi_fabric(fabric), "cannot start a thread", -error, why);
}

void ir_ofi_wake_keeper(struct ir_fabric *fabric)
{
    sem_post(&ofi_fabric(fabric)->keeper.wake);
}

void ir_ofi_stop_keeper(struct ir_fabric *fabric)
{
    struct ofi_keeper *keeper = &ofi_fabric(fabric)->keeper;

    if (!keeper->turn)
        return;
    keeper->stopping = true;
    sem_post(&keeper->wake);
    pthread_join(keeper->thread, NULL);
    keeper->turn = NULL;
}
