/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/lock.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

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
    lock->sleepers++;
    for (unsigned seen; (seen = lock->serving) != ticket;)
        syscall(SYS_futex, &lock->serving, FUTEX_WAIT_PRIVATE, seen, NULL);
    lock->sleepers--;
}

void ir_lock_wake(struct ir_lock *lock)
{
    uint64_t due = (uint64_t)lock->serving + 1;

    if (atomic_compare_exchange_strong(&lock->given_up, &due, 0)) {
        lock->sleepers--;
        lock->serving++;
    }
    syscall(SYS_futex, &lock->serving, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void ir_lock_give_up(struct ir_lock *lock, unsigned ticket)
{
    lock->sleepers++;
    lock->given_up = (uint64_t)ticket + 1;
    ir_lock_wake(lock); /* its turn may have come meanwhile */
}
