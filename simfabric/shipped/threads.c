/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A copy's threads are coroutines. Each runs until it waits, and together they take the place of
 * their rank's keeper, so they stop when the rank is suspended or killed.
 */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>

#include "simfabric/shipped/copy.h"

#define GLANCE (20 * IR_US) /* between looks at what cannot wake us */

struct sim_thread {
    LIST_ENTRY(sim_thread) in_rank;
    void *(*run)(void *argument);
    void *argument;
    uint64_t due;
    const void *awaited; /* a condition variable or a semaphore */
    bool active, finished, detached;
    ucontext_t context, resumer;
    _Alignas(max_align_t) char stack[120 << 10];
};

static struct sim_thread *running;

static void free_thread(struct sim_thread *thread)
{
    LIST_REMOVE(thread, in_rank);
    free(thread);
}

static void give_turn(struct sim_thread *thread)
{
    struct sim_thread *resumer = running;

    if (thread->active || thread->finished || thread->due > sim.now)
        return;
    running = thread;
    thread->active = true;
    swapcontext(&thread->resumer, &thread->context);
    thread->active = false;
    running = resumer;
}

/* One thread may join another, so this starts from the top after each turn. */
static uint64_t run_due_threads(void *argument)
{
    struct sim_rank *rank = argument;
    struct sim_thread *thread = LIST_FIRST(&rank->threads);
    uint64_t next = sim.now + IR_SECOND;

    while (thread) {
        struct sim_thread *after = LIST_NEXT(thread, in_rank);
        if (thread->finished && thread->detached) {
            free_thread(thread);
        } else if (!thread->finished && thread->due <= sim.now) {
            give_turn(thread);
            after = LIST_FIRST(&rank->threads);
        } else if (!thread->finished) {
            next = ir_min(next, thread->due);
        }
        thread = after;
    }
    if (LIST_EMPTY(&rank->threads))
        rank->keeper = NULL;
    return next - sim.now;
}

/* A rank that is being unloaded may be dead, and its threads must still come to their end. */
void sim_thread_pause(uint64_t nanoseconds)
{
    struct sim_thread *self = running;

    if (self) {
        self->due = sim.now + ir_max(nanoseconds, 1);
        swapcontext(&self->context, &self->resumer);
        return;
    }
    sim_advance(nanoseconds);
    if (sim.entered->killed || sim.entered->suspended)
        run_due_threads(sim.entered);
}

void sim_finish_threads(void)
{
    struct sim_thread *thread;

    LIST_FOREACH(thread, &sim.entered->threads, in_rank)
        if (!thread->detached) {
            sim_violate("rank %u was unloaded with a thread that it had not joined", sim_entered());
            LIST_INIT(&sim.entered->threads); /* whose code has gone */
            break;
        }
    for (run_due_threads(sim.entered); sim.entered->keeper; run_due_threads(sim.entered))
        sim_advance(IR_MS);
}

static void thread_main(void)
{
    struct sim_thread *self = running;

    self->run(self->argument);
    self->finished = true;
}

static int create(pthread_t *id, const pthread_attr_t *attributes, void *(*run)(void *),
                  void *argument)
{
    struct sim_rank *rank = sim.entered;
    struct ir_cause why;

    (void)attributes;
    if (sim_call_status(rank, SIM_START_KEEPER, &why))
        return EAGAIN;

    struct sim_thread *thread = sim_resize(NULL, 1, sizeof(*thread));
    memset(thread, 0, offsetof(struct sim_thread, stack));
    thread->run = run;
    thread->argument = argument;
    getcontext(&thread->context);
    thread->context.uc_stack = (stack_t){.ss_sp = thread->stack, .ss_size = sizeof(thread->stack)};
    thread->context.uc_link = &thread->resumer;
    makecontext(&thread->context, thread_main, 0);
    LIST_INSERT_HEAD(&rank->threads, thread, in_rank);
    rank->keeper = run_due_threads;
    rank->keeper_argument = rank;
    sim_wake_keeper(rank, 0);
    *id = (pthread_t)thread;
    return 0;
}

static struct sim_thread *thread_of(pthread_t id)
{
    return (struct sim_thread *)id; // NOLINT(performance-no-int-to-ptr): as create made it
}

static int try_join(pthread_t id, void **result)
{
    (void)result;
    give_turn(thread_of(id));
    if (!thread_of(id)->finished)
        return EBUSY;
    free_thread(thread_of(id));
    return 0;
}

static int join(pthread_t id, void **result)
{
    while (try_join(id, result))
        sim_thread_pause(GLANCE);
    return 0;
}

static int detach(pthread_t id)
{
    thread_of(id)->detached = true;
    return 0;
}

static int lock(pthread_mutex_t *mutex)
{
    while (pthread_mutex_trylock(mutex))
        sim_thread_pause(GLANCE);
    return 0;
}

/* Returns whether it was woken before the time. */
static bool sleep_on(const void *object, const struct timespec *time)
{
    uint64_t until = (uint64_t)time->tv_sec * IR_SECOND + (uint64_t)time->tv_nsec;
    struct sim_thread *self = running;

    self->awaited = object;
    sim_thread_pause(until - ir_min(until, sim.now));
    self->awaited = NULL;
    return sim.now < until;
}

static void wake_sleepers(const void *object)
{
    struct sim_thread *thread;

    LIST_FOREACH(thread, &sim.entered->threads, in_rank)
        if (thread->awaited == object)
            thread->due = sim.now;
    sim_wake_keeper(sim.entered, 0);
}

static int await(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                 const struct timespec *time)
{
    (void)clock;
    pthread_mutex_unlock(mutex);
    bool woken = sleep_on(condition, time);
    lock(mutex);
    return woken ? 0 : ETIMEDOUT;
}

static int wake(pthread_cond_t *condition)
{
    wake_sleepers(condition);
    return 0;
}

static int await_post(sem_t *semaphore, clockid_t clock, const struct timespec *time)
{
    (void)clock;
    for (bool woken = true; sem_trywait(semaphore); woken = sleep_on(semaphore, time))
        if (!woken) {
            errno = ETIMEDOUT;
            return -1;
        }
    return 0;
}

static int post(sem_t *semaphore)
{
    wake_sleepers(semaphore);
    return sem_post(semaphore);
}

/* These two would act on the thread that runs the whole world. */
static int keep_name(pthread_t id, const char *name)
{
    (void)id, (void)name;
    return 0;
}

static int keep_mask(int how, const sigset_t *mask, sigset_t *before)
{
    (void)how, (void)mask;
    return before ? pthread_sigmask(SIG_BLOCK, NULL, before) : 0;
}

const struct sim_import sim_thread_imports[] = {
    SIM_IMPORT(pthread_create, create),       SIM_IMPORT(pthread_join, join),
    SIM_IMPORT(pthread_tryjoin_np, try_join), SIM_IMPORT(pthread_detach, detach),
    SIM_IMPORT(pthread_mutex_lock, lock),     SIM_IMPORT(pthread_cond_clockwait, await),
    SIM_IMPORT(pthread_cond_signal, wake),    SIM_IMPORT(pthread_setname_np, keep_name),
    SIM_IMPORT(sem_clockwait, await_post),    SIM_IMPORT(sem_post, post),
    SIM_IMPORT(pthread_sigmask, keep_mask),   {0},
};
