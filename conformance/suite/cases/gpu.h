/* SPDX-License-Identifier: Apache-2.0 */
/* What the cases about GPU memory share. */
#ifndef SUITE_CASES_GPU_H
#define SUITE_CASES_GPU_H

#include "conformance/suite/cases/outages.h"

/* Every rank calls this. The plugin starts anew, on a machine that lacks these features. */
void start_lacking(unsigned gpu_features);
/* Every rank calls this. It also waits for late writes to show themselves. */
void mend_nics(void);

/* One end of a connection from SENDER, with one registered buffer. */
struct single {
    struct channel *channel;
    struct arena arena;
    void *memory;
    uint64_t identity; /* of the message in it */
};
struct single single_open(size_t length);
void single_register(struct single *single, struct arena arena);
void *single_post(struct single *single);
/* Moves a message that fills the buffer, and neither flushes nor checks it. */
void single_move(struct single *single);
void *single_begin_flush(struct single *single);
void single_expect_message(const struct single *single);
/* As in an abort: deregisters, poisons and closes, whatever is under way. */
void single_close(struct single *single);

#endif
