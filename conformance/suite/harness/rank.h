/* SPDX-License-Identifier: Apache-2.0 */
/* What a rank can do, on any stage. */
#ifndef SUITE_HARNESS_RANK_H
#define SUITE_HARNESS_RANK_H

#include <pthread.h>

#include "conformance/suite/harness/dice.h"
#include "conformance/suite/harness/stage.h"
#include "plugin/fabric/fabric.h"

/* Long enough that a busy machine does not starve a live peer for a whole one. */
#define SHORT_TIMEOUT (is_slowed() ? 5 * IR_SECOND : 500 * IR_MS)
#define SHORT_TIMEOUT_TEXT (is_slowed() ? "5s" : "500ms")
bool is_slowed(void); /* by valgrind, in real time */

unsigned rank_id(void);
struct proxy *rank_proxy(void);
bool on_simulator(void);
struct dice shared_dice(uint64_t stream); /* the same on every rank */

/* The plugin's life. Starting loads it if need be. */
void rank_setenv(const char *name, const char *value); /* NULL unsets */
void rank_set_rails(unsigned rails);
nccl_result rank_try_start(void);
void rank_start(void);
void rank_finalize(void); /* before v11, where there is no finalize, unloads */
void rank_unload(void);   /* finalizes first */
int rank_device_count(void);
struct nccl_properties_v12 rank_properties(int device);

/* None of what follows calls the plugin. */
uint64_t rank_now(void);
void rank_pause(uint64_t nanoseconds);
void rank_barrier(void); /* of the ranks that are left */
void rank_send(unsigned to, const void *letter, size_t length);
void rank_receive(unsigned from, void *letter, size_t length);
bool rank_has_letter(unsigned from);

_Noreturn void rank_die(void);  /* as by SIGKILL */
_Noreturn void rank_exit(void); /* calls exit with the plugin as it is */
void rank_suspend(void);        /* as by SIGSTOP, until another rank resumes it */
void rank_resume(unsigned other);
void rank_await_state(unsigned other, enum rank_state state);

/* A wait lets the other ranks run, and fails the case if it goes on for too long. */
struct wait {
    const char *what;
    uint64_t since;
};
struct wait wait_begin(const char *what);
void wait_more(const struct wait *wait);
#define await(condition, what)                                                                     \
    do {                                                                                           \
        const struct wait awaited = wait_begin(what);                                              \
        while (!(condition))                                                                       \
            wait_more(&awaited);                                                                   \
    } while (0)

/* A second thread that acts for the same rank. */
struct rank_thread {
    void (*run)(void *argument);
    void *argument;
    struct rank *rank;
    pthread_t thread;
    atomic_bool done;
};
void rank_thread_start(struct rank_thread *thread, void (*run)(void *argument), void *argument);
void rank_thread_join(struct rank_thread *thread);

#endif
