/* SPDX-License-Identifier: Apache-2.0 */
/* A scenario as a JSON file, which owes nothing to how seeds are drawn. */
#ifndef CAMPAIGN_CASE_FILE_H
#define CAMPAIGN_CASE_FILE_H

#include "conformance/campaign/scenario.h"

enum {
    CASE_FORMAT = 1,
    CASE_MAX_BYTES = 16 << 20,
};

ir_status case_load(const char *path, struct scenario *scenario, struct ir_cause *why);
/* `about` is for people. */
ir_status case_save(const char *path, const struct scenario *scenario, const char *about,
                    struct ir_cause *why);

#endif
