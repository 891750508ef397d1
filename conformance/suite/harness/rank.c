/* SPDX-License-Identifier: Apache-2.0 */
/* A rank's life, and its plugin's. */
#include "conformance/suite/harness/rank.h"

#include <stdio.h>
#include <stdlib.h>
#include <valgrind/valgrind.h>

#include "conformance/suite/harness/warnings.h"

#define COMM_ID 0x1badc0de

unsigned rank_id(void)
{
    return this_rank->id;
}

struct proxy *rank_proxy(void)
{
    return &this_rank->proxy;
}

bool on_simulator(void)
{
    return stage.target.profile != NULL;
}

bool is_slowed(void)
{
    return RUNNING_ON_VALGRIND && !on_simulator();
}

struct dice shared_dice(uint64_t stream)
{
    return dice_from(stage.target.seed, stream);
}

void rank_setenv(const char *name, const char *value)
{
    stage.ops->set_variable(name, value);
}

void rank_set_rails(unsigned rails)
{
    char text[16];

    snprintf(text, sizeof(text), "%u", rails);
    rank_setenv("IRONRAIL_RAILS", text);
}

/* Before v11, NCCL calls init once for each load, however many ranks the process has. */
static bool initialised_by_another_rank(void)
{
    if (stage.ops != &one_process_stage || stage.target.version >= 11)
        return false;
    for (unsigned id = 0; id < stage.test->ranks; id++)
        if (stage.board->ranks[id].initialised)
            return true;
    return false;
}

nccl_result rank_try_start(void)
{
    struct proxy *proxy = rank_proxy();
    nccl_result result = NCCL_SUCCESS;

    if (!proxy->net.table) {
        proxy->calling = "dlopen";
        stage.ops->load(&proxy->net);
        proxy->calling = NULL;
    }
    proxy->device = 0;
    if (!initialised_by_another_rank())
        result = proxy_init(proxy, COMM_ID, warnings_logger);
    this_rank->initialised = result == NCCL_SUCCESS;
    return result;
}

void rank_start(void)
{
    expect_success("init", rank_try_start());
    expect(rank_device_count() > 0, "the plugin has no device");
}

static void finalize_context(void)
{
    struct proxy *proxy = rank_proxy();

    if (this_rank->initialised)
        expect_success("finalize", proxy_finalize(proxy, proxy->context));
    this_rank->initialised = false;
}

void rank_finalize(void)
{
    if (stage.target.version >= 11)
        finalize_context();
    else
        rank_unload();
}

void rank_unload(void)
{
    struct proxy *proxy = rank_proxy();

    if (!proxy->net.table)
        return;
    finalize_context();
    proxy->calling = "dlclose";
    stage.ops->unload(&proxy->net);
    proxy->calling = NULL;
}

int rank_device_count(void)
{
    int count;

    expect_success("devices", proxy_devices(rank_proxy(), &count));
    return count;
}

struct nccl_properties_v12 rank_properties(int device)
{
    struct nccl_properties_v12 properties;

    expect_success("getProperties", proxy_properties(rank_proxy(), device, &properties));
    return properties;
}

void rank_main(void)
{
    const struct test_case *test = stage.test;

    if (test->rails)
        rank_set_rails(test->rails);
    if (test->traits & IMPATIENT)
        rank_setenv("IRONRAIL_PEER_TIMEOUT", SHORT_TIMEOUT_TEXT);
    if (!(test->traits & UNSTARTED))
        rank_start();
    test->run();
    rank_barrier();
    /* Whatever is still on its way gets the chance to land where it must not. */
    rank_pause(on_simulator() ? 50 * IR_MS : IR_MS);
    rank_unload();
    this_rank->state = RANK_FINISHED;
}

void rank_die(void)
{
    this_rank->state = RANK_KILLED;
    stage.ops->die();
    case_fail("a killed rank went on running");
}

void rank_exit(void)
{
    this_rank->state = RANK_FINISHED;
    this_rank->proxy.calling = "exit";
    exit(EXIT_SUCCESS);
}

void rank_suspend(void)
{
    this_rank->state = RANK_SUSPENDED;
    stage.ops->suspend();
    this_rank->state = RANK_RUNNING;
}

void rank_await_state(unsigned other, enum rank_state state)
{
    await(stage.board->ranks[other].state == state, "another rank to stop");
}

void rank_resume(unsigned other)
{
    struct rank *sleeper = &stage.board->ranks[other];

    /* Again and again, since the first signal may come just before the rank has really stopped. */
    for (struct wait wait = wait_begin("a rank to resume"); sleeper->state == RANK_SUSPENDED;) {
        stage.ops->resume(sleeper);
        wait_more(&wait);
    }
}
