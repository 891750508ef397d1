/* SPDX-License-Identifier: Apache-2.0 */
/* The `ironrail` command's subcommands, and what they share. */
#ifndef CONFORMANCE_CLI_CLI_H
#define CONFORMANCE_CLI_CLI_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "plugin/base/status.h"

enum {
    CLI_OK = 0,
    CLI_FAILED = 1,
    CLI_USAGE = 2,
};

/* argv[0] is "ironrail <subcommand>". */
int cli_info(int argc, char **argv);
int cli_check(int argc, char **argv);
int cli_bench(int argc, char **argv);
int cli_sim(int argc, char **argv);
int cli_top(int argc, char **argv);

/* A file built beside this program, or installed among its libraries. Valid until the next call. */
const char *cli_sibling(const char *name);
#define CLI_OWN_PLUGIN "libnccl-net-ironrail.so"

/* Has simulated ranks run the shipped library on that fake machine, or says why not. */
const struct sim_machine *cli_use_machine(const char *name);

/* Prints "ironrail: <message>" on standard error. */
void cli_error(const char *format, ...) IR_PRINTF(1);

/* One line on standard error that overwrites itself. Shown only on a terminal. */
void cli_progress(const char *format, ...) IR_PRINTF(1);
void cli_progress_clear(void);

/* Reads a whole number within a range. If it is none, says so, naming the option. */
bool cli_parse_count(const char *option, const char *text, long least, long most, long *value);
/* The same for --seed N, or for --seeds A..B if `range`. */
bool cli_parse_seeds(const char *text, bool range, uint64_t *first, uint64_t *last);

/* A JSON string from any bytes: if they are not UTF-8, those above ASCII become '?'. */
json_t *cli_json_text(const char *text);
/* Prints the document on standard output and frees it. */
void cli_print_json(json_t *document);

/* Forks a child that is killed when its parent ends, however that happens. */
pid_t cli_fork(void);

#endif
