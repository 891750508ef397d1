/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "conformance/campaign/sources.h"

static struct scenario make(const struct batch *batch, uint64_t index)
{
    const struct seeds *seeds = batch->source;

    return draw_scenario(seeds->first + index, &seeds->overrides);
}

static void put_name(const struct batch *batch, uint64_t index, FILE *out)
{
    const struct seeds *seeds = batch->source;

    fprintf(out, "seed-%" PRIu64, seeds->first + index);
}

static void put_options(const struct batch *batch, uint64_t index, FILE *out)
{
    const struct seeds *seeds = batch->source;
    const struct overrides *overrides = &seeds->overrides;

    fprintf(out, " --seed %" PRIu64, seeds->first + index);
    if (overrides->profile)
        fprintf(out, " --profile %s", *overrides->profile);
    if (overrides->ranks)
        fprintf(out, " --ranks %u", overrides->ranks);
    if (overrides->rails)
        fprintf(out, " --rails %u", overrides->rails);
    if (seeds->script_path) {
        fputs(" --faults", out);
        put_shell_word(out, seeds->script_path);
    }
}

void run_seeds(struct campaign *campaign, const struct seeds *seeds)
{
    campaign_run(campaign, &(struct batch){seeds->last - seeds->first + 1, make, seeds},
                 &(struct naming){put_name, put_options});
}
