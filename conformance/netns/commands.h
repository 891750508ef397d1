/* SPDX-License-Identifier: Apache-2.0 */
/* The streams of this process, and the one-line commands that make, steer and question them. */
#ifndef CONFORMANCE_NETNS_COMMANDS_H
#define CONFORMANCE_NETNS_COMMANDS_H

#include <stdbool.h>

/* Answers with one line on standard output. A bad command ends the process. */
void command_run(const char *line);
void commands_describe(void);

/* False if no stream got anywhere. */
bool streams_advance(void);
void streams_close(void);

#endif
