/* SPDX-License-Identifier: Apache-2.0 */
/* The numbers of a scenario, by name. Case files and shrinking both work from these tables. */
#ifndef CAMPAIGN_FIELDS_H
#define CAMPAIGN_FIELDS_H

#include "conformance/campaign/scenario.h"

enum field_kind {
    FIELD_COUNT,
    FIELD_FLAG,
    FIELD_TIME,
    FIELD_WORD,
};

struct field {
    const char *name; /* NULL ends a table */
    size_t offset;
    uint64_t least, most;
    uint64_t plain; /* the simplest value, which a case file leaves out */
    const char *const *words;
    enum field_kind kind;
    bool fixed; /* always written, and never shrunk */
};

extern const struct field settings_fields[], sabotage_fields[], rank_fields[], stream_fields[];
extern const char *const sabotage_calls[]; /* by enum sim_call */

static inline uint64_t *field_in(const struct field *field, void *record)
{
    return (uint64_t *)((char *)record + field->offset);
}

static inline uint64_t field_value(const struct field *field, const void *record)
{
    return *(const uint64_t *)((const char *)record + field->offset);
}

/* Checks what no single field's range can. */
ir_status scenario_check(const struct scenario *scenario, struct ir_cause *why);

#endif
