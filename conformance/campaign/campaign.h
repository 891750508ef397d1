/* SPDX-License-Identifier: Apache-2.0 */
/* Runs batches, keeps the score, and turns each failure into something that can be replayed. */
#ifndef CAMPAIGN_CAMPAIGN_H
#define CAMPAIGN_CAMPAIGN_H

#include <jansson.h>

#include "conformance/campaign/crew.h"

struct campaign {
    const char *program;
    const char *machine;   /* or NULL */
    const char *directory; /* for the cases of failures */
    unsigned workers;
    bool json, keep_going, shrink;
    struct witness witness;

    uint64_t passed, failed, skipped;
    struct verdict sum; /* of all runs. Its digest does not depend on their order */
    unsigned saved[ORACLES];
    json_t *failures;
};

/* How a batch's runs are known to the user. */
struct naming {
    /* A name that can be part of a file's. */
    void (*name)(const struct batch *batch, uint64_t index, FILE *out);
    /* The options that run it again. NULL if only a case file can. */
    void (*options)(const struct batch *batch, uint64_t index, FILE *out);
};

void campaign_run(struct campaign *campaign, const struct batch *batch,
                  const struct naming *naming);
/* Prints the score, and returns the exit status. */
int campaign_finish(struct campaign *campaign);

/* Writes a space and a word, quoted if a shell would need that. */
void put_shell_word(FILE *out, const char *word);

#endif
