/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/rank.h"

#include <inttypes.h>

#include "conformance/bench/common.h"
#include "conformance/bench/log.h"
#include "conformance/cli/cli.h"

static ir_status start(struct rank *rank, const struct options *options, struct ir_cause *why)
{
    const char *library = options->plugin ? options->plugin : cli_sibling(CLI_OWN_PLUGIN);

    TRY(team_broadcast(rank->team, &rank->plan, sizeof(rank->plan), why));
    report_progress(&rank->report, "loading the plugin", 0);
    log_hold_warnings(rank->team->rank);
    ir_status opened = plugin_open(library, (int)options->device, &rank->plugin, why);
    TRY(log_show_held_warnings(rank->team, why));
    TRY(team_agree(rank->team, opened, why));
    report_plugin(&rank->report, &rank->plugin, rank->team->size);
    return IR_OK;
}

static ir_status finish(struct rank *rank, struct ir_cause *why)
{
    struct rail_tally rails;

    TRY(plugin_close(&rank->plugin, why));
    TRY(log_sum_rails(rank->team, &rails, why));
    report_rails(&rank->report, &rails);
    /* A rank that left earlier would look as if it had died. */
    return team_barrier(rank->team, why);
}

static ir_status run(struct rank *rank, const struct options *options, struct ir_cause *why)
{
    TRY(start(rank, options, why));
    TRY(pair_run(rank, why));
    TRY(allreduce_run(rank, why));
    TRY(finish(rank, why));
    report_verdict(&rank->report);
    if (rank->report.wrong)
        return ir_fail(why, IR_FABRIC, "%" PRIu64 " values arrived wrong", rank->report.wrong);
    return IR_OK;
}

ir_status rank_run(const struct options *options, struct team *team, struct ir_cause *why)
{
    struct rank rank = {.team = team, .plan = options->plan, .timeout = options->timeout};
    enum report_style style = options->json ? REPORT_JSON : REPORT_TABLES;

    report_open(&rank.report, team->rank == 0 ? style : REPORT_NOTHING);
    ir_status status = run(&rank, options, why);
    report_close(&rank.report, status ? why->text : NULL);
    return status;
}
