/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A mutex that a polling thread cannot hog. NCCL's progress thread takes it again at once, and a
 * plain mutex would let that starve the service thread; here it must queue behind any waiter.
 */
#ifndef IR_BASE_LOCK_H
#define IR_BASE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct ir_lock {
    pthread_mutex_t held;
    pthread_mutex_t turnstile;
    atomic_uint waiting;
};

#define IR_LOCK_INITIALIZER                                                                        \
    {                                                                                              \
        .held = PTHREAD_MUTEX_INITIALIZER, .turnstile = PTHREAD_MUTEX_INITIALIZER                  \
    }

static inline bool ir_try_lock(struct ir_lock *lock)
{
    return !atomic_load_explicit(&lock->waiting, memory_order_relaxed) &&
           !pthread_mutex_trylock(&lock->held);
}

static inline void ir_lock(struct ir_lock *lock)
{
    if (ir_try_lock(lock))
        return;
    atomic_fetch_add(&lock->waiting, 1);
    pthread_mutex_lock(&lock->turnstile);
    pthread_mutex_lock(&lock->held);
    pthread_mutex_unlock(&lock->turnstile);
    atomic_fetch_sub(&lock->waiting, 1);
}

static inline void ir_unlock(struct ir_lock *lock)
{
    pthread_mutex_unlock(&lock->held);
}

#endif
