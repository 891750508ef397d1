/* SPDX-License-Identifier: Apache-2.0 */
/* Where a campaign's scenarios come from: seeds, case files and sweeps. */
#ifndef CAMPAIGN_SOURCES_H
#define CAMPAIGN_SOURCES_H

#include "conformance/campaign/campaign.h"
#include "conformance/campaign/draw.h"

struct seeds {
    uint64_t first, last;
    struct overrides overrides;
    const char *script_path;
};
void run_seeds(struct campaign *campaign, const struct seeds *seeds);

struct cases {
    char **paths;
    struct scenario *scenarios;
    size_t count;
};
/* Loads one file, or every *.json of a directory. */
ir_status cases_load(const char *path, struct cases *cases, struct ir_cause *why);
void cases_free(struct cases *cases);
void run_cases_from_files(struct campaign *campaign, const struct cases *cases);

struct sweep {
    const char *name;
    void (*run)(struct campaign *campaign, const struct overrides *overrides, bool quick);
};
extern const struct sweep sweeps[]; /* ends with no name */

#endif
