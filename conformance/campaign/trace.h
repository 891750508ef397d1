/* SPDX-License-Identifier: Apache-2.0 */
/* What the job's witness asked for: a timeline in Chrome's trace format, and a log. */
#ifndef CAMPAIGN_TRACE_H
#define CAMPAIGN_TRACE_H

#include "conformance/campaign/verdict.h"

struct end;

/* For the process that outlives the run, so that a crash leaves a whole document. */
FILE *trace_open(const char *path);
bool trace_close(FILE *trace);

void trace_scenario(const struct scenario *scenario);
void trace_event(const struct sim_event *event);
void trace_phase(const struct end *end, const char *phase);
/* `edge` is "b" as it begins and "e" as it ends. */
void trace_request(const struct end *end, uint64_t number, const char *edge);
void trace_note(unsigned rank, const char *kind, const char *text);

#endif
