/* SPDX-License-Identifier: Apache-2.0 */
/* The course of a run: start, traffic under faults, repair, late traffic, and the end. */
#include "conformance/campaign/job.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "conformance/campaign/reach.h"
#include "conformance/campaign/trace.h"
#include "conformance/cli/cli.h"

#define LOOK_PERIOD (50 * IR_MS)
#define LONGEST_FINALIZE (1100 * IR_MS)
#define LONGEST_STANDSTILL (60 * IR_SECOND) /* beyond the peer timeout */

struct job job;

static void record_outcome(void)
{
    const struct sabotage *sabotage = &job.scenario->sabotage;

    job.verdict->digest = sim_digest();
    job.verdict->time = sim_now();
    job.verdict->sabotaged_calls = sim_census(sabotage->rank).calls[sabotage->call];
}

void job_fail(enum oracle oracle, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(job.verdict->reason, sizeof(job.verdict->reason), format, arguments);
    va_end(arguments);
    record_outcome();
    job.verdict->broken = oracle;
    trace_note(sim_entered(), "broken", job.verdict->reason);
    _Exit(CLI_FAILED);
}

static void on_breach(const char *call, const char *what)
{
    job_fail(ORACLE_CONTRACT, "%s of rank %u %s", call, sim_entered(), what);
}

static void expect_no_violation(void)
{
    if (sim_violation())
        job_fail(ORACLE_SEAM, "%s", sim_violation());
}

static void observe(const struct sim_event *event)
{
    struct job_rank *rank = &job.ranks[event->here.rank];

    trace_event(event);
    if (job.witness->observer)
        job.witness->observer(event);
    rank->has_opened_port |= event->kind == SIM_OPENED && event->role == IR_CONTROL;
    if (event->kind == SIM_PLACED) {
        const struct end *receiver = buffers_expect_posted(event);
        if (receiver)
            rejoin_note_write(receiver, event);
    } else if (event->kind == SIM_RESUMED) {
        oracles_note_late_word(rank, event->there.rank);
    } else if (event->kind == SIM_CLOSED && event->role == IR_IN && rank->leaving_at == IR_NEVER) {
        job.verdict->fences++;
    }
}

static void set_alarm(struct job_rank *rank, uint64_t time)
{
    rank->alarm = time;
    sim_set_alarm(rank->number, time);
}

void job_nudge(struct job_rank *rank)
{
    uint64_t soon = sim_now() + job.scenario->settings.poll;

    rank->active_at = sim_now();
    job.busy_until = ir_max(job.busy_until, sim_now());
    if (rank->alarm > soon && rank->open_ends)
        set_alarm(rank, soon);
}

#define OVERRIDE(target, value) ((target) = (value) ? (value) : (target))

static void tune_profile(const struct settings *settings)
{
    struct sim_profile *profile = sim_profile();

    OVERRIDE(profile->caps.split_bytes, settings->split_bytes);
    OVERRIDE(profile->mtu, settings->mtu);
    OVERRIDE(profile->mbps, settings->mbps);
    OVERRIDE(profile->write_queue, settings->write_queue);
    profile->early_release &= !settings->late_release;
    if (settings->gpu_access != BY_EITHER)
        profile->gpu_lacks =
            settings->gpu_access == BY_DMABUF ? SIM_GPU_PEER_MEMORY : SIM_GPU_DMABUF;
}

static void tune_rank(const struct job_rank *rank, const struct settings *settings)
{
    struct ir_policy *policy = sim_policy(rank->number);
    struct ir_nic nics[IR_MAX_RAILS];
    char text[32] = "never";

    OVERRIDE(policy->small_bytes, settings->small_bytes);
    OVERRIDE(policy->stripe_bytes, settings->stripe_bytes);
    OVERRIDE(policy->write_credits, settings->write_credits);
    OVERRIDE(policy->small_streak, settings->small_streak);
    policy->first_count = rank->plan->first_count;
    for (unsigned i = 0; i < rank->plan->rails; i++) {
        nics[i] = (struct ir_nic){.mbps = sim_profile()->mbps};
        memcpy(nics[i].name, sim_nic_name(i).text, sizeof(nics[i].name));
    }
    sim_set_nics(rank->number, nics, rank->plan->rails);
    if (settings->peer_timeout != IR_NEVER)
        snprintf(text, sizeof(text), "%lluus", settings->peer_timeout / IR_US);
    sim_setenv(rank->number, "IRONRAIL_PEER_TIMEOUT", text);
    snprintf(text, sizeof(text), "%" PRIu64, rank->plan->fused ? 1 : rank->plan->rails);
    sim_setenv(rank->number, "IRONRAIL_RAILS", text);
}

static nccl_result init_plugin(struct job_rank *rank)
{
    static const int members[IR_MAX_RAILS] = {0, 1, 2, 3, 4, 5, 6, 7};
    nccl_result result = proxy_init(&rank->proxy, 1, noise_log);

    if (result == NCCL_SUCCESS && rank->plan->fused)
        result = proxy_fuse(&rank->proxy, members, (int)rank->plan->rails, &rank->proxy.device);
    return result;
}

static void start_rank(struct job_rank *rank)
{
    const struct sabotage *sabotage = &job.scenario->sabotage;
    bool sabotaged = sabotage->count && sabotage->rank == rank->number;

    tune_rank(rank, &job.scenario->settings);
    if (sabotaged)
        sim_fail(rank->number, sabotage->call, sabotage->skip, sabotage->count, IR_FABRIC);
    sim_enter(rank->number);
    if (init_plugin(rank) == NCCL_SUCCESS)
        set_alarm(rank, 0);
    else if (sabotaged)
        rank->gone_at = 0;
    else
        job_fail(ORACLE_NO_ERROR, "rank %u did not start: %s", rank->number,
                 rank->last_failure.text);
}

static void prepare_rank(unsigned number)
{
    struct job_rank *rank = &job.ranks[number];

    rank->number = number;
    rank->plan = &job.scenario->ranks[number];
    rank->proxy.net.version = (int)rank->plan->version;
    sim_enter(number);
    rank->proxy.net.table = sim_table(rank->proxy.net.version);
    rank->proxy.breach = on_breach;
    rank->gone_at = reach_gone_at(job.scenario, number);
    rank->leaving_at = rank->left_at = IR_NEVER;
}

static void start(const struct scenario *scenario)
{
    job.ranks = campaign_alloc(scenario->rank_count, sizeof(*job.ranks));
    job.streams = campaign_alloc(scenario->stream_count, sizeof(*job.streams));
    sim_start(sim_profile_names[scenario->settings.profile], scenario->settings.seed,
              scenario->rank_count, 0);
    tune_profile(&scenario->settings);
    sim_observe(observe);
    trace_scenario(scenario);
    for (unsigned number = 0; number < scenario->rank_count; number++)
        prepare_rank(number);
    for (size_t i = scenario->stream_count; i--;)
        stream_prepare(&job.streams[i], &scenario->streams[i]);
    buffers_open();
    for (unsigned number = 0; number < scenario->rank_count; number++)
        start_rank(&job.ranks[number]);
    sim_play(&scenario->script);
}

static void leave(struct job_rank *rank)
{
    sim_enter(rank->number);
    rank->leaving_at = sim_now();
    if (proxy_finalize(&rank->proxy, rank->proxy.context) != NCCL_SUCCESS)
        on_breach("finalize", "failed");
    sim_unload(rank->number);
    rank->left_at = sim_now();
    oracles_time_teardown(rank, "finalize", rank->leaving_at, LONGEST_FINALIZE);
    oracles_expect_nothing_left(rank);
}

/* A rank polls ever more slowly while nothing happens, which is how idle time is skipped. */
static void step_rank(struct job_rank *rank)
{
    uint64_t due = IR_NEVER;

    rank->alarm = 0;
    for (struct end *end = rank->ends; end; end = end->next)
        due = ir_min(due, end_step(end));
    if (due != IR_NEVER)
        job.busy_until = ir_max(job.busy_until, due);

    uint64_t rest = ir_max((sim_now() - rank->active_at) / 4, job.scenario->settings.poll);
    if (rank->open_ends)
        set_alarm(rank, ir_min(due, sim_now() + ir_min(rest, SLOWEST_POLL)));
    else if (rank->plan->leaves_early && rank->left_at == IR_NEVER)
        leave(rank);
}

static const struct end *any_busy_end(void)
{
    for (size_t i = 0; i < job.scenario->stream_count; i++)
        for (int side = 0; side < SIDES; side++) {
            const struct end *end = &job.streams[i].ends[side];
            if (end->close_due != IR_NEVER && sim_now() < end->rank->gone_at)
                return end;
        }
    return NULL;
}

static void carry_traffic(void)
{
    uint64_t timeout = job.scenario->settings.peer_timeout;
    uint64_t patience = LONGEST_STANDSTILL + (timeout == IR_NEVER ? 0 : timeout);

    for (const struct end *busy; (busy = any_busy_end());) {
        uint64_t until = sim_now() + LOOK_PERIOD;
        if (sim_now() > job.busy_until + patience)
            job_fail(ORACLE_ENDLESS, "%s is still waiting, and nothing has moved for %" PRIu64 " s",
                     end_name(busy).text, (uint64_t)(patience / IR_SECOND));
        while (job.open_ends && sim_await_alarm(until)) {
            step_rank(&job.ranks[sim_entered()]);
            expect_no_violation();
        }
    }
}

/* Ports stay open until every write that was held up has had its chance to land. */
static void mend_and_drain(void)
{
    for (unsigned number = 0; number < job.scenario->rank_count; number++)
        if (job.ranks[number].gone_at <= sim_now())
            sim_kill(number);
    sim_play(NULL);
    sim_advance(reach_longest_delay(job.scenario));
    while (sim_has_late_writes())
        sim_advance(LOOK_PERIOD);
    sim_advance(LOOK_PERIOD);
}

static void finish(void)
{
    for (unsigned number = 0; number < job.scenario->rank_count; number++)
        if (job.ranks[number].left_at == IR_NEVER)
            leave(&job.ranks[number]);
    expect_no_violation();
    buffers_expect_untouched();
    noise_expect_bounded();
    record_outcome();

    buffers_close();
    sim_stop();
    expect_no_violation();
    for (size_t i = 0; i < job.scenario->stream_count; i++)
        for (int side = 0; side < SIDES; side++)
            free(job.streams[i].ends[side].requests);
    free(job.streams);
    free(job.ranks);
}

void job_run(const struct scenario *scenario, const struct witness *witness,
             struct verdict *verdict)
{
    *verdict = (struct verdict){0};
    job = (struct job){.scenario = scenario, .witness = witness, .verdict = verdict};
    start(scenario);
    carry_traffic();
    mend_and_drain();
    finish();
}
