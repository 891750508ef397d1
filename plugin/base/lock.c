/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/lock.h"

#include <sched.h>

/*
 * A waiter stays awake for longer than it takes to wake one. Otherwise, once one of two busy
 * threads had slept, each would sleep through the other's waking, for good.
 */
enum {
    LOOKS_A_YIELD = 1024,
    YIELDS = 256,
};

void ir_lock_await(struct ir_lock *lock, unsigned ticket)
{
    for (unsigned looks = 1; looks <= LOOKS_A_YIELD * YIELDS; looks++) {
        if (lock->serving == ticket)
            return;
        if (looks % LOOKS_A_YIELD == 0)
            sched_yield();
    }
    pthread_mutex_lock(&lock->dormitory);
    lock->sleepers++;
    while (lock->serving != ticket)
        pthread_cond_wait(&lock->served, &lock->dormitory);
    lock->sleepers--;
    pthread_mutex_unlock(&lock->dormitory);
}

void ir_lock_wake(struct ir_lock *lock)
{
    pthread_mutex_lock(&lock->dormitory);
    if (lock->has_given_up && lock->serving == lock->given_up) {
        lock->has_given_up = false;
        lock->sleepers--;
        lock->serving++;
    }
    pthread_cond_broadcast(&lock->served);
    pthread_mutex_unlock(&lock->dormitory);
}

void ir_lock_give_up(struct ir_lock *lock, unsigned ticket)
{
    pthread_mutex_lock(&lock->dormitory);
    lock->given_up = ticket;
    lock->has_given_up = true;
    lock->sleepers++;
    pthread_mutex_unlock(&lock->dormitory);
    ir_lock_wake(lock); /* its turn may have come meanwhile */
}
