/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/fibers.h"

#include <ucontext.h>
#include <valgrind/valgrind.h>

#include "conformance/suite/harness/dice.h"
#include "conformance/suite/harness/stage.h"

/* AddressSanitizer has to be told when a thread moves to another stack. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#define leave_stack __sanitizer_start_switch_fiber
#define enter_stack __sanitizer_finish_switch_fiber
#else
#define leave_stack(frames, bottom, size) ((void)(frames), (void)(bottom), (void)(size))
#define enter_stack leave_stack
#endif

static struct fiber {
    ucontext_t context;
    uint64_t wake;
    _Alignas(max_align_t) char stack[4 * MIB];
} fibers[MAX_RANKS];
static struct {
    ucontext_t context;
    const void *stack;
    size_t stack_bytes;
} scheduler;
static struct dice jitter;
static _Thread_local struct fiber *running;

static struct rank *next_to_wake(void)
{
    struct rank *next = NULL;

    for (unsigned id = 0; id < stage.test->ranks; id++) {
        struct rank *rank = &stage.board->ranks[id];
        if (rank->state == RANK_RUNNING && (!next || fibers[id].wake < fibers[next->id].wake))
            next = rank;
    }
    return next;
}

static void fiber_main(void)
{
    enter_stack(NULL, &scheduler.stack, &scheduler.stack_bytes);
    rank_main();
    leave_stack(NULL, scheduler.stack, scheduler.stack_bytes);
}

static void switch_to(ucontext_t *to, const void *stack, size_t stack_bytes, ucontext_t *from)
{
    void *frames = NULL;

    leave_stack(&frames, stack, stack_bytes);
    swapcontext(from, to);
    enter_stack(frames, NULL, NULL);
}

static void create_fiber(struct fiber *fiber)
{
    (void)VALGRIND_STACK_REGISTER(fiber->stack, fiber->stack + sizeof(fiber->stack) - 1);
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = sizeof(fiber->stack)};
    fiber->context.uc_link = &scheduler.context;
    makecontext(&fiber->context, fiber_main, 0);
    fiber->wake = dice_below(&jitter, 1000);
}

static void give_turn(struct rank *rank)
{
    this_rank = rank;
    running = &fibers[rank->id];
    switch_to(&running->context, running->stack, sizeof(running->stack), &scheduler.context);
    running = NULL;
    this_rank = NULL;
}

void fibers_run(fibers_prepare *prepare)
{
    jitter = dice_from(stage.target.seed, 0);
    for (unsigned id = 0; id < stage.test->ranks; id++)
        create_fiber(&fibers[id]);
    for (struct rank *rank = next_to_wake(); rank; rank = next_to_wake()) {
        prepare(rank->id, fibers[rank->id].wake);
        give_turn(rank);
    }
    for (unsigned id = 0; id < stage.test->ranks; id++)
        expect(stage.board->ranks[id].state != RANK_SUSPENDED, "rank %u was never resumed", id);
}

bool in_fiber(void)
{
    return running != NULL;
}

void fiber_pause(uint64_t nanoseconds)
{
    running->wake = stage.ops->now() + nanoseconds + dice_below(&jitter, 1000);
    switch_to(&scheduler.context, scheduler.stack, scheduler.stack_bytes, &running->context);
}
