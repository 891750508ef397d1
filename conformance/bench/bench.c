/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conformance/bench/common.h"
#include "conformance/bench/log.h"
#include "conformance/bench/usage.h"
#include "conformance/cli/cli.h"

static ir_status set_number(const char *name, int number, struct ir_cause *why)
{
    char text[16];

    snprintf(text, sizeof(text), "%d", number);
    return setenv(name, text, 1) ? ir_no_memory(why) : IR_OK;
}

/* A drill asks for the rank. It is also what reports to a timeline, and needs no fault for that. */
static ir_status prepare_drill(const struct bench *bench, struct ir_cause *why)
{
    const char *faults = getenv("IRONRAIL_FAULTS");

    TRY(set_number("RANK", bench->team->rank, why));
    TRY(set_number("WORLD_SIZE", bench->team->size, why));
    if (!bench->sweep.timeline || (faults && faults[strspn(faults, " \t\r\n")]))
        return IR_OK;
    return setenv("IRONRAIL_FAULTS", "version 1", 1) ? ir_no_memory(why) : IR_OK;
}

static ir_status start(struct bench *bench, const struct options *options, struct ir_cause *why)
{
    const char *library = options->plugin ? options->plugin : cli_sibling(CLI_OWN_PLUGIN);

    TRY(team_broadcast(bench->team, &bench->sweep, sizeof(bench->sweep), why));
    TRY(prepare_drill(bench, why));
    bench->timeline.seconds = bench->sweep.timeline;
    log_feed_timeline(bench->sweep.timeline ? &bench->timeline : NULL);
    if (bench->sweep.wanted[BENCH_FOOTPRINT])
        TRY(usage_resident(&bench->resident_before_plugin, why));
    results_progress(&bench->results, "loading the plugin", 0);
    log_hold_warnings(bench->team->rank);
    ir_status opened = plugin_open(library, (int)options->device, &bench->plugin, why);
    TRY(log_show_held_warnings(bench->team, why));
    TRY(team_agree(bench->team, opened, why));
    results_plugin(&bench->results, &bench->plugin, bench->team->size);
    return IR_OK;
}

static ir_status finish(struct bench *bench, struct ir_cause *why)
{
    struct rail_tally rails;

    TRY(plugin_close(&bench->plugin, why));
    if (bench->sweep.timeline) {
        TRY(timeline_gather(&bench->timeline, bench->team, why));
        results_timeline(&bench->results, &bench->timeline);
    }
    TRY(log_sum_rails(bench->team, &rails, why));
    results_rails(&bench->results, &rails);
    /* A rank that left earlier would look as if it had died. */
    return team_barrier(bench->team, why);
}

static ir_status run(struct bench *bench, const struct options *options, struct ir_cause *why)
{
    TRY(start(bench, options, why));
    TRY(footprint_run(bench, why)); /* first, while the process is as small as it can be */
    TRY(pair_run(bench, why));
    TRY(allreduce_run(bench, why));
    TRY(threads_run(bench, why));
    TRY(finish(bench, why));
    results_verdict(&bench->results);
    if (bench->results.wrong)
        return ir_fail(why, IR_FABRIC, "%" PRIu64 " values arrived wrong", bench->results.wrong);
    return IR_OK;
}

ir_status bench_run(const struct options *options, struct team *team, struct ir_cause *why)
{
    struct bench bench = {.team = team, .sweep = options->sweep, .timeout = options->timeout};
    enum results_style style = options->json ? RESULTS_JSON : RESULTS_TABLES;

    results_open(&bench.results, team->rank == 0 ? style : RESULTS_NOTHING);
    ir_status status = run(&bench, options, why);
    log_feed_timeline(NULL);
    results_close(&bench.results, status ? why->text : NULL);
    return status;
}
