/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Sweeps leave nothing to chance. A rehearsal of a small scenario lists its events or counts its
 * calls. A run is the same as its rehearsal up to the fault, so each of them is hit in turn.
 */
#include <inttypes.h>
#include <sys/mman.h>

#include "conformance/campaign/fields.h"
#include "conformance/campaign/sources.h"
#include "conformance/nccl/net.h"

#define OUTAGE (300 * IR_MS)

enum {
    MOST_MOMENTS = 1 << 16,
    FIRST_FAULTS = 12, /* moments of the first fault that are followed by a sweep of the second */
    QUICK_STRIDE = 7,  /* a prime, so that the quick form meets every variant */
    QUICK_RECOVERY_STRIDE = 61,
    LARGE_JOB = 1024,
};

enum stage {
    PAIR,   /* one stream, and both ranks leave at once */
    BOTH,   /* large and small messages in both directions */
    FAN_IN, /* two senders share a port and a pool, and one aborts */
    GPUS, /* small messages from a host meet a GPU's buffers, beside large ones that are aborted */
    STAGES,
};

static const char *const stage_names[STAGES] = {"pair", "both", "fan-in", "gpus"};

struct moments {
    size_t count;
    uint64_t after, times[MOST_MOMENTS];
};

/* One scenario and the ways in which a batch varies it. */
struct plot {
    char name[96];
    struct scenario base;
    const struct moments *moments;
    unsigned stride;
};

static struct scenario empty_stage(uint64_t profile, unsigned ranks, unsigned rails)
{
    struct scenario scenario = {.settings = {.profile = profile,
                                             .seed = 1,
                                             .peer_timeout = 4 * IR_SECOND,
                                             .poll = 20 * IR_US,
                                             .close_delay = IR_MS,
                                             .small_bytes = 64,
                                             .stripe_bytes = 256,
                                             .split_bytes = 128,
                                             .mtu = 128,
                                             .mbps = 1000}};

    while (ranks--)
        scenario_add_rank(&scenario, (struct rank_plan){.rails = rails, .version = NET_NEWEST});
    return scenario;
}

static struct stream_plan stream_between(unsigned from, unsigned to, uint64_t least)
{
    return (struct stream_plan){.from = from,
                                .to = to,
                                .beats = 2,
                                .burst = 2,
                                .period = IR_MS,
                                .depth = 2,
                                .group = 1,
                                .least = least,
                                .most = 1000,
                                .salt = from,
                                .shared = true};
}

static struct scenario set_stage(enum stage stage, uint64_t profile, unsigned rails)
{
    struct scenario scenario = empty_stage(profile, stage == FAN_IN ? 3 : 2, rails);

    scenario_add_stream(&scenario, stream_between(1, 0, 600));
    if (stage == PAIR) {
        scenario.ranks[0].leaves_early = scenario.ranks[1].leaves_early = true;
    } else if (stage == BOTH) {
        scenario_add_stream(&scenario, stream_between(0, 1, 0));
        scenario.streams[0].encore = true;
        scenario.streams[1].group = 2;
    } else if (stage == GPUS) {
        scenario_add_stream(&scenario, stream_between(1, 0, 1));
        scenario.streams[0].on_gpu = scenario.streams[0].aborts = IR_BIT(SENDER) | IR_BIT(RECEIVER);
        scenario.streams[0].abort_at = 1100 * IR_US;
        scenario.streams[1].on_gpu = IR_BIT(RECEIVER);
        scenario.streams[1].most = scenario.settings.small_bytes;
    } else {
        scenario_add_stream(&scenario, stream_between(2, 0, 600));
        scenario.streams[1].aborts = IR_BIT(SENDER) | IR_BIT(RECEIVER);
        scenario.streams[1].abort_at = 1100 * IR_US;
    }
    return scenario;
}

static struct ir_fault outage(uint64_t at, int rank, int rail)
{
    return (struct ir_fault){.kind = IR_FAULT_DROP,
                             .at = at,
                             .duration = OUTAGE,
                             .rank = rank,
                             .rail = rail,
                             .direction = IR_DIRECTIONS};
}

static struct moments *listing; /* an observer has no argument */

static void list_moment(const struct sim_event *event)
{
    (void)event;
    if (sim_now() >= listing->after && listing->count < MOST_MOMENTS) {
        listing->times[listing->count++] = sim_now();
        listing->after = sim_now() + 1;
    }
}

/* If the rehearsal fails, so do runs of the batch. A batch has at least one moment. */
static struct moments *rehearse(const struct scenario *scenario, uint64_t from, uint64_t to)
{
    listing = crew_share(sizeof(*listing));
    listing->times[listing->count++] = from;
    listing->after = from + 1;
    crew_run_one(scenario, (struct witness){.observer = list_moment}, false);
    while (listing->times[listing->count - 1] > to)
        listing->count--;
    return listing;
}

static void put_name(const struct batch *batch, uint64_t index, FILE *out)
{
    const struct plot *plot = batch->source;

    fprintf(out, "%s-%" PRIu64, plot->name, index * plot->stride);
}

static void run_plot(struct campaign *campaign, const struct plot *plot, uint64_t variants,
                     struct scenario (*make)(const struct batch *batch, uint64_t index))
{
    campaign_run(campaign, &(struct batch){ir_divide_up(variants, plot->stride), make, plot},
                 &(struct naming){.name = put_name});
}

/* At each moment: rail 0 or 1, of rank 0 or 1, drops or goes down. */
#define OUTAGE_VARIANTS 8

static struct scenario with_outage(const struct batch *batch, uint64_t index)
{
    const struct plot *plot = batch->source;
    struct scenario scenario = scenario_copy(&plot->base);
    uint64_t variant = index * plot->stride;
    struct ir_fault fault = outage(plot->moments->times[variant / OUTAGE_VARIANTS],
                                   (int)(variant & 1), (int)(variant >> 1 & 1));

    if (variant & 4)
        fault.kind = IR_FAULT_DOWN;
    scenario_add_fault(&scenario, fault);
    return scenario;
}

static void fail_at_each_event(struct campaign *campaign, struct plot *plot, uint64_t from,
                               uint64_t to)
{
    struct moments *moments = rehearse(&plot->base, from, to);

    plot->moments = moments;
    run_plot(campaign, plot, moments->count * OUTAGE_VARIANTS, with_outage);
    munmap(moments, sizeof(*moments));
}

static void sweep_first_fault(struct campaign *campaign, struct plot *plot, bool quick)
{
    plot->stride = quick ? QUICK_STRIDE : 1;
    fail_at_each_event(campaign, plot, 0, IR_NEVER);
}

static void sweep_second_fault(struct campaign *campaign, struct plot *plot, bool quick)
{
    struct moments *moments = rehearse(&plot->base, 0, IR_NEVER);
    size_t length = strlen(plot->name);

    plot->stride = quick ? QUICK_RECOVERY_STRIDE : 1;
    scenario_add_fault(&plot->base, outage(0, 0, 0));
    for (int first = 0; first < FIRST_FAULTS; first++) {
        uint64_t at = moments->times[moments->count * first / FIRST_FAULTS];
        plot->base.script.faults[0] = outage(at, first & 1, first >> 1 & 1);
        snprintf(plot->name + length, sizeof(plot->name) - length, "-%d", first);
        fail_at_each_event(campaign, plot, at, at + OUTAGE / 3);
    }
    munmap(moments, sizeof(*moments));
}

static struct scenario with_sabotage(const struct batch *batch, uint64_t index)
{
    const struct plot *plot = batch->source;
    struct scenario scenario = scenario_copy(&plot->base);
    uint64_t variant = index * plot->stride;

    scenario.sabotage.skip = variant / 2;
    scenario.sabotage.count = variant % 2 ? SIM_ALL : 1;
    return scenario;
}

/* The scenario has an outage, so that the calls of a recovery fail too. */
static void sweep_calls(struct campaign *campaign, struct plot *plot, bool quick)
{
    struct sabotage *sabotage = &plot->base.sabotage;
    size_t length = strlen(plot->name);

    scenario_add_fault(&plot->base, outage(IR_MS, 0, 0));
    for (sabotage->rank = 0; sabotage->rank < 2; sabotage->rank++)
        for (sabotage->call = 0; sabotage->call < SIM_CALLS; sabotage->call++) {
            struct verdict rehearsal = crew_run_one(&plot->base, (struct witness){0}, false);
            snprintf(plot->name + length, sizeof(plot->name) - length, "-%" PRIu64 "-%s",
                     sabotage->rank, sabotage_calls[sabotage->call]);
            plot->stride = quick && sabotage->call == SIM_SEND ? QUICK_STRIDE : 1;
            /* The last is one call too many, which is the rehearsal once more. */
            run_plot(campaign, plot, 2 * rehearsal.sabotaged_calls + 1, with_sabotage);
        }
}

static bool is_wanted(const struct overrides *overrides, uint64_t profile)
{
    return !overrides->profile || overrides->profile == &sim_profile_names[profile];
}

typedef void method(struct campaign *campaign, struct plot *plot, bool quick);

static void on_each_stage(struct campaign *campaign, const struct overrides *overrides, bool quick,
                          const char *name, method *sweep)
{
    for (uint64_t profile = 0; sim_profile_names[profile]; profile++)
        for (int stage = 0; stage < STAGES && is_wanted(overrides, profile); stage++) {
            struct plot plot = {.base = set_stage(stage, profile, ir_max(overrides->rails, 2))};
            snprintf(plot.name, sizeof(plot.name), "%s-%s-%s", name, sim_profile_names[profile],
                     stage_names[stage]);
            if (stage != GPUS || scenario_has_gpus(&plot.base))
                sweep(campaign, &plot, quick);
            scenario_free(&plot.base);
        }
}

static void run_rail(struct campaign *campaign, const struct overrides *overrides, bool quick)
{
    on_each_stage(campaign, overrides, quick, "rail", sweep_first_fault);
}

static void run_recovery(struct campaign *campaign, const struct overrides *overrides, bool quick)
{
    on_each_stage(campaign, overrides, quick, "recovery", sweep_second_fault);
}

static void run_calls(struct campaign *campaign, const struct overrides *overrides, bool quick)
{
    on_each_stage(campaign, overrides, quick, "calls", sweep_calls);
}

static struct scenario unchanged(const struct batch *batch, uint64_t index)
{
    const struct plot *plot = batch->source;

    (void)index;
    return scenario_copy(&plot->base);
}

/* A ring and a tree, in which one rank loses a rail in the middle of the traffic. */
static struct scenario large_job(uint64_t profile, unsigned ranks, unsigned rails)
{
    struct scenario scenario = empty_stage(profile, ranks, rails);

    for (unsigned rank = 0; rank < ranks; rank++) {
        scenario_add_stream(&scenario, stream_between(rank, (rank + 1) % ranks, 600));
        if (rank) {
            scenario_add_stream(&scenario, stream_between(rank, (rank - 1) / 2, 600));
            scenario_add_stream(&scenario, stream_between((rank - 1) / 2, rank, 600));
        }
    }
    for (size_t i = 0; i < scenario.stream_count; i++) {
        struct stream_plan *plan = &scenario.streams[i];
        plan->beats = 8;
        plan->period = 10 * IR_MS;
        plan->eager = true;
        plan->encore = plan->from == 1 || plan->to == 1;
    }
    scenario_add_fault(&scenario, outage(20 * IR_MS + 30 * IR_US, 1, 0));
    return scenario;
}

static void run_scale(struct campaign *campaign, const struct overrides *overrides, bool quick)
{
    unsigned ranks = overrides->ranks ? overrides->ranks : LARGE_JOB;

    for (uint64_t profile = 0; sim_profile_names[profile]; profile++) {
        if (!is_wanted(overrides, profile))
            continue;
        struct plot plot = {.base = large_job(profile, ranks, ir_max(overrides->rails, 2)),
                            .stride = 1};
        snprintf(plot.name, sizeof(plot.name), "scale-%s", sim_profile_names[profile]);
        run_plot(campaign, &plot, 1, unchanged);
        scenario_free(&plot.base);
        if (quick)
            break;
    }
}

const struct sweep sweeps[] = {
    {"rail", run_rail}, {"recovery", run_recovery}, {"calls", run_calls}, {"scale", run_scale}, {0},
};
