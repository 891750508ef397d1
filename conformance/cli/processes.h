/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of IRONRAIL_METRICS_DIR say of each process. */
#ifndef CONFORMANCE_CLI_PROCESSES_H
#define CONFORMANCE_CLI_PROCESSES_H

#include <jansson.h>

/*
 * An array of processes, by rank, or NULL and errno. Each has arrays "rails" and "links", whose
 * members hold their labels and figures, and rates if that process is in `before` with an older
 * file. `before` may be NULL.
 */
json_t *cli_read_processes(const char *directory, const json_t *before);

/* 0 or "" if there is no such member. */
double cli_number(const json_t *object, const char *key);
const char *cli_text(const json_t *object, const char *key);
/* The member of an array that has that text there, or NULL. */
json_t *cli_find(const json_t *array, const char *key, const char *text);

#endif
