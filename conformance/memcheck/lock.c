/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/lock.h"

#include <pthread.h>
#include <sched.h>

#include "conformance/memcheck/mistakes.h"

static struct ir_lock lock = IR_LOCK_INITIALIZER;
static volatile unsigned count;

static void *count_under_lock(void *unused)
{
    ir_lock(&lock);
    count = count + 1;
    ir_unlock(&lock);
    return unused;
}

void share_a_counter(void)
{
    pthread_t thread;

    insist(!pthread_create(&thread, NULL, count_under_lock, NULL), "cannot start a thread");
    /* Relaxed, so that the other thread goes first and yet nothing orders the two. */
    while (!atomic_load_explicit(&lock.serving, memory_order_relaxed))
        sched_yield();
    if (is_planted("race"))
        count = 0;
    count_under_lock(NULL);
    pthread_join(thread, NULL);
}
