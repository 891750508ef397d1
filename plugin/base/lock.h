/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A lock that is taken in turn. NCCL's progress thread takes it again at once, and a plain mutex
 * would let that starve every other thread. It is also taken in each call, where libc's costs more
 * than a small message's own work. Only ir_lock ever waits for another thread.
 */
#ifndef IR_BASE_LOCK_H
#define IR_BASE_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "plugin/base/hints.h"

struct ir_lock {
    atomic_uint tickets;  /* ever drawn */
    atomic_uint serving;  /* a futex: a condition variable would wait for an interrupted sleeper */
    atomic_uint sleepers; /* a ticket that has been given up counts as one */
    _Atomic uint64_t given_up; /* that ticket plus one, or 0 */
};

#define IR_LOCK_INITIALIZER                                                                        \
    {                                                                                              \
        0                                                                                          \
    }

IR_RARE void ir_lock_await(struct ir_lock *lock, unsigned ticket);
IR_RARE void ir_lock_wake(struct ir_lock *lock);

static inline bool ir_try_lock(struct ir_lock *lock)
{
    unsigned ticket = lock->serving;

    return lock->tickets == ticket &&
           atomic_compare_exchange_strong(&lock->tickets, &ticket, ticket + 1);
}

/* For a thread that must not block: it draws a ticket, and has the lock once that is served. */
static inline unsigned ir_lock_draw(struct ir_lock *lock)
{
    return lock->tickets++;
}

static inline bool ir_lock_serves(const struct ir_lock *lock, unsigned ticket)
{
    return lock->serving == ticket;
}

/* The ticket's turn will be passed over. Only one such may be outstanding. */
void ir_lock_give_up(struct ir_lock *lock, unsigned ticket);

static inline void ir_lock(struct ir_lock *lock)
{
    unsigned ticket = ir_lock_draw(lock);

    if (!ir_lock_serves(lock, ticket))
        ir_lock_await(lock, ticket);
}

/* A sleeper counts itself before it looks at `serving`, so one of the two sees the other. */
static inline void ir_unlock(struct ir_lock *lock)
{
    lock->serving++;
    if (lock->sleepers)
        ir_lock_wake(lock);
}

#endif
