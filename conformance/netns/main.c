/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One host of a failover scenario. A script steers it through its standard input and output, and
 * carries handles between hosts, so nothing but the plugin's own traffic depends on the rails.
 */
#include <getopt.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "conformance/netns/commands.h"
#include "conformance/netns/host.h"

static int usage(void)
{
    puts(
        "Usage: ironrail-stream [--fuse] [--nap MICROSECONDS] HOST\n\n"
        "Runs checked streams through the plugin until its input ends. --fuse makes one device of\n"
        "all. --nap is how long it sleeps when no call gets anywhere. Each line of input is\n"
        "STREAM COMMAND [ARGUMENT], and must wait for the answer to the last:\n");
    commands_describe();
    return CLI_USAGE;
}

static void serve(long nap)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    char line[1024];

    for (;;) {
        struct timespec wait = {.tv_nsec = streams_advance() ? 0 : nap * 1000};

        if (ppoll(&input, 1, &wait, NULL) <= 0)
            continue;
        if (!fgets(line, sizeof(line), stdin))
            return;
        command_run(line);
    }
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"fuse", no_argument, NULL, 'f'},
        {"nap", required_argument, NULL, 'n'},
        {0},
    };
    bool fuse = false;
    long nap = 1000;

    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'f')
            fuse = true;
        else if (option != 'n' || !cli_parse_count("--nap", optarg, 0, 999999, &nap))
            return usage();
    }
    if (optind != argc - 1)
        return usage();

    host_start(argv[optind], fuse);
    serve(nap);
    streams_close();
    host_stop();
    return CLI_OK;
}
