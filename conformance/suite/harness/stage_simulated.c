/* SPDX-License-Identifier: Apache-2.0 */
/* Ranks as fibers in a simulated world, whose strict checks are part of every case. */
#include <stdlib.h>

#include "conformance/suite/harness/arena.h"
#include "conformance/suite/harness/fibers.h"
#include "conformance/suite/harness/stage.h"
#include "simfabric/sim.h"

static void expect_no_violation(void)
{
    expect(!sim_violation(), "the simulator's strict checks failed");
}

static void advance_and_enter(unsigned rank, uint64_t when)
{
    if (when > sim_now())
        sim_advance(when - sim_now());
    expect_no_violation();
    sim_enter(rank);
}

/* One NIC for each rail. What is wrong with the variable is for the plugin to say. */
static unsigned nics_needed(const char *rails)
{
    long wanted = rails ? strtol(rails, NULL, 10) : 1;

    if (stage.test->rails)
        return stage.test->rails;
    return wanted >= 1 && wanted <= IR_MAX_RAILS ? (unsigned)wanted : 1;
}

static void perform(void)
{
    const char *rails = getenv("IRONRAIL_RAILS");

    expect(
        sim_start(stage.target.profile, stage.target.seed, stage.test->ranks, nics_needed(rails)),
        "the simulator has no profile %s", stage.target.profile);
    for (unsigned id = 0; id < stage.test->ranks; id++)
        sim_setenv(id, "IRONRAIL_RAILS", rails);
    fibers_run(advance_and_enter);
    arenas_leave_quarantine();
    gpu_finish();
    sim_stop();
    expect_no_violation();
}

static void load(struct net *net)
{
    int version = stage.target.version;

    *net = (struct net){.version = version, .table = sim_table(version)};
}

static void unload(struct net *net)
{
    *net = (struct net){0};
    sim_unload(this_rank->id);
    sim_enter(this_rank->id);

    struct sim_census left = sim_census(this_rank->id);
    expect(!left.ports && !left.peers && !left.regions && !left.pinned_bytes,
           "unloading left %zu ports, %zu addresses, %zu registrations and %zu pinned bytes",
           left.ports, left.peers, left.regions, left.pinned_bytes);
}

static void set_variable(const char *name, const char *value)
{
    sim_setenv(this_rank->id, name, value);
}

static void die(void)
{
    sim_kill(this_rank->id);
    fiber_pause(0);
}

static void suspend(void)
{
    sim_suspend(this_rank->id, true);
    fiber_pause(0);
}

static void resume(struct rank *other)
{
    sim_suspend(other->id, false);
    other->state = RANK_RUNNING;
}

const struct stage_ops simulated_stage = {
    .perform = perform,
    .load = load,
    .unload = unload,
    .set_variable = set_variable,
    .now = sim_now,
    .pause = fiber_pause,
    .die = die,
    .suspend = suspend,
    .resume = resume,
};
