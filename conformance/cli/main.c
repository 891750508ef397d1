/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/cli/cli.h"

#include <stdio.h>
#include <string.h>

#include "conformance/cli/version.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"info", cli_info, "show what NCCL would be given, and why each other NIC was left out"},
    {"check", cli_check, "run the conformance suite on this plugin or another"},
    {"bench", cli_bench, "measure a plugin's speed and footprint"},
    {"sim", cli_sim, "run fault campaigns on the simulator, or replay one run"},
    {"top", cli_top, "watch a running job's rails, and see whom a stuck rank is waiting for"},
};
#define COMMANDS (sizeof(commands) / sizeof(commands[0]))

static void usage(FILE *out)
{
    fputs("Usage: ironrail COMMAND [OPTION...]\n\nCommands:\n", out);
    for (size_t i = 0; i < COMMANDS; i++)
        fprintf(out, "  %-7s %s\n", commands[i].name, commands[i].summary);
    fputs("\nEach takes --help and --json.\n\n"
          "Options:\n"
          "  --version   print the version, and the provider and rails that the plugin finds here\n"
          "  -h, --help  print this\n",
          out);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        usage(stderr);
        return CLI_USAGE;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        usage(stdout);
        return CLI_OK;
    }
    if (!strcmp(argv[1], "--version")) {
        cli_print_version();
        return CLI_OK;
    }
    for (size_t i = 0; i < COMMANDS; i++) {
        if (strcmp(argv[1], commands[i].name) != 0)
            continue;
        static char title[32];
        snprintf(title, sizeof(title), "ironrail %s", commands[i].name);
        argv[1] = title;
        return commands[i].run(argc - 1, argv + 1);
    }
    cli_error("unknown command '%s'", argv[1]);
    usage(stderr);
    return CLI_USAGE;
}
