/* SPDX-License-Identifier: Apache-2.0 */
/* How ranks wait: for the plugin, for one another and for their own threads. */
#include <string.h>

#include "conformance/suite/harness/rank.h"

#define VIRTUAL_PATIENCE (300 * IR_SECOND)

uint64_t rank_now(void)
{
    return stage.ops->now();
}

void rank_pause(uint64_t nanoseconds)
{
    stage.ops->pause(nanoseconds);
}

struct wait wait_begin(const char *what)
{
    return (struct wait){what, rank_now()};
}

/* The likely culprit is another rank that is stuck inside the plugin, if there is one. */
static _Noreturn void give_up(const struct wait *wait, double seconds)
{
    for (unsigned id = 0; id < stage.test->ranks; id++) {
        const struct rank *other = &stage.board->ranks[id];
        const char *call = other->proxy.calling;
        unsigned calls = other->proxy.calls;

        if (!call || other->state != RANK_RUNNING)
            continue;
        rank_pause(50 * IR_MS);
        if (other->proxy.calling == call && other->proxy.calls == calls)
            case_fail("waited %.1f s for %s; rank %u never returned from %s", seconds, wait->what,
                      id, call);
    }
    case_fail("waited %.1f s for %s", seconds, wait->what);
}

/* Polls less often as the wait grows, so that long ones cost few turns and little CPU. */
static void pause_within(const struct wait *wait, uint64_t patience)
{
    uint64_t waited = rank_now() - wait->since;
    uint64_t longest = on_simulator() ? IR_MS : 200 * IR_US;

    if (waited >= patience)
        give_up(wait, (double)waited / IR_SECOND);
    rank_pause(waited / 16 < longest ? waited / 16 : longest);
}

void wait_more(const struct wait *wait)
{
    pause_within(wait, on_simulator() ? VIRTUAL_PATIENCE : stage.target.patience);
}

/* Outlasts any wait for the plugin, so that the rank which knows what is missing is the one to
 * fail. */
static void wait_for_others(const struct wait *wait)
{
    pause_within(wait, 4 * (on_simulator() ? VIRTUAL_PATIENCE : stage.target.patience));
}

static bool all_have_reached(unsigned barrier)
{
    for (unsigned id = 0; id < stage.test->ranks; id++) {
        const struct rank *rank = &stage.board->ranks[id];
        enum rank_state state = rank->state;
        if (rank->barriers < barrier && state != RANK_KILLED && state != RANK_FINISHED)
            return false;
    }
    return true;
}

void rank_barrier(void)
{
    unsigned barrier = ++this_rank->barriers;

    for (struct wait wait = wait_begin("the other ranks"); !all_have_reached(barrier);)
        wait_for_others(&wait);
}

void rank_send(unsigned to, const void *letter, size_t length)
{
    struct mailbox *box = &stage.board->mail[rank_id()][to];

    for (struct wait wait = wait_begin("room for a letter");
         box->written - box->read == MAILBOX_LETTERS;)
        wait_for_others(&wait);
    memcpy(box->letters[box->written % MAILBOX_LETTERS], letter, length);
    box->written++;
}

bool rank_has_letter(unsigned from)
{
    const struct mailbox *box = &stage.board->mail[from][rank_id()];

    return box->written != box->read;
}

void rank_receive(unsigned from, void *letter, size_t length)
{
    struct mailbox *box = &stage.board->mail[from][rank_id()];

    for (struct wait wait = wait_begin("a letter"); !rank_has_letter(from);)
        wait_for_others(&wait);
    memcpy(letter, box->letters[box->read % MAILBOX_LETTERS], length);
    box->read++;
}

static void *thread_main(void *argument)
{
    struct rank_thread *thread = argument;

    this_rank = thread->rank;
    thread->run(thread->argument);
    thread->done = true;
    return NULL;
}

void rank_thread_start(struct rank_thread *thread, void (*run)(void *argument), void *argument)
{
    *thread = (struct rank_thread){.run = run, .argument = argument, .rank = this_rank};
    expect(!pthread_create(&thread->thread, NULL, thread_main, thread), "cannot start a thread");
}

void rank_thread_join(struct rank_thread *thread)
{
    /* Blocking at once would stop the fibers that the thread may be waiting for. */
    for (struct wait wait = wait_begin("a thread"); !thread->done;)
        wait_for_others(&wait);
    pthread_join(thread->thread, NULL);
}
