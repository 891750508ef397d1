/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "conformance/cli/cli.h"
#include "plugin/base/quantity.h"

#define DEFAULT_MIN_BYTES 8
#define DEFAULT_MAX_BYTES ((size_t)4 << 20)
#define DEFAULT_PAIRS 100
#define DEFAULT_IDLE_SECONDS 3
#define LARGEST_MESSAGE ((size_t)1 << 30) /* NCCL sends none larger */
#define LARGEST_SIZE 0x1p40

const char *const benchmark_names[BENCHMARKS] = {"latency", "bandwidth", "allreduce", "footprint",
                                                 "threads"};

void options_print_help(void)
{
    puts(
        "Usage: ironrail bench [latency] [bandwidth] [allreduce] [footprint] [threads] "
        "[OPTION...]\n"
        "\n"
        "Measures an NCCL network plugin; the first three benchmarks unless some are named.\n"
        "Latency and bandwidth take turns with the bare libfabric provider. Footprint is memory,\n"
        "time to connect, idle CPU and their growth; threads is the message rate of one proxy\n"
        "thread and of two. Starts its own processes, or is one rank of a job under mpirun,\n"
        "srun, or RANK and WORLD_SIZE.\n"
        "\n"
        "  -b, --minbytes SIZE   the first size, such as 8, 4K or 1MiB (default 8)\n"
        "  -e, --maxbytes SIZE   the last size (default 4M)\n"
        "  -f, --stepfactor N    each size is N times the one before (default 2)\n"
        "  -n, --iters N         all-reduces timed at each size; for latency and bandwidth, the\n"
        "                        least number of messages in a run (default 20)\n"
        "      --turns N         the least number of turns in a run (default 4)\n"
        "      --timeline TIME   instead, repeat a checked all-reduce of the last size for this\n"
        "                        long, and draw each rail's throughput; try IRONRAIL_FAULTS\n"
        "      --pairs N         footprint's usual number of further pairs of comms (default 100)\n"
        "      --idle TIME       how long footprint watches the idle process (default 3s)\n"
        "  -p, --processes N     start N processes here (default 4, or 2 without allreduce)\n"
        "      --plugin LIB      measure this library instead of Ironrail\n"
        "      --device N        the plugin's device (default 0)\n"
        "      --rendezvous HOST[:PORT]\n"
        "                        where the ranks of a launched job find rank 0\n"
        "      --timeout N       seconds to wait for a rank or a transfer (default 60)\n"
        "      --json            print one JSON document instead of tables\n"
        "  -h, --help            show this text");
}

/* The bytes in "", "B", "K", "KB", "KiB" and so on, or 0. As in nccl-tests, K is 1024. */
static double unit_bytes(const char *unit)
{
    static const char prefixes[] = "KMGT";
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;

    if (!prefix)
        return !*unit || !strcasecmp(unit, "B");
    if (unit[1] && strcasecmp(unit + 1, "B") != 0 && strcasecmp(unit + 1, "iB") != 0)
        return 0;
    return (double)(1ULL << 10 * (prefix - prefixes + 1));
}

static bool parse_size(const char *option, const char *text, size_t *size)
{
    char number[32], unit[8] = "", rest, *end = number;
    double bytes = 0;

    int fields = sscanf(text, " %31[0-9.] %7s %c", number, unit, &rest);
    if (fields == 1 || fields == 2)
        bytes = strtod(number, &end) * unit_bytes(unit);
    if (bytes < 1 || bytes > LARGEST_SIZE || *end) {
        cli_error("%s '%s': expected a size from 1 to 1T, such as 8, 4K or 1MiB", option, text);
        return false;
    }
    *size = (size_t)bytes;
    return true;
}

static bool parse_time(const char *option, const char *text, double *seconds)
{
    uint64_t time;

    if (!ir_parse_duration(text, &time) || time < 100 * IR_MS || time > 7 * IR_DAY) {
        cli_error("%s '%s': expected a time from 100ms to 7 days, such as 5s or 2m", option, text);
        return false;
    }
    *seconds = (double)time / IR_SECOND;
    return true;
}

static bool parse_benchmark(const char *name, struct sweep *sweep)
{
    for (int i = 0; i < BENCHMARKS; i++) {
        if (!strcasecmp(name, benchmark_names[i])) {
            sweep->wanted[i] = true;
            return true;
        }
    }
    cli_error(
        "unknown benchmark '%s': expected latency, bandwidth, allreduce, footprint or threads",
        name);
    return false;
}

static bool parse_text(const char *option, const char *text, const char **value)
{
    if (!*text)
        cli_error("%s needs a value", option);
    *value = text;
    return *text;
}

enum {
    OPERAND = 1,
    TURNS = 256,
    TIMELINE,
    PAIRS,
    IDLE,
    PLUGIN,
    DEVICE,
    RENDEZVOUS,
    TIMEOUT,
    JSON
};

static const struct option long_options[] = {
    {"minbytes", required_argument, NULL, 'b'},
    {"maxbytes", required_argument, NULL, 'e'},
    {"stepfactor", required_argument, NULL, 'f'},
    {"iters", required_argument, NULL, 'n'},
    {"turns", required_argument, NULL, TURNS},
    {"timeline", required_argument, NULL, TIMELINE},
    {"pairs", required_argument, NULL, PAIRS},
    {"idle", required_argument, NULL, IDLE},
    {"processes", required_argument, NULL, 'p'},
    {"plugin", required_argument, NULL, PLUGIN},
    {"device", required_argument, NULL, DEVICE},
    {"rendezvous", required_argument, NULL, RENDEZVOUS},
    {"timeout", required_argument, NULL, TIMEOUT},
    {"json", no_argument, NULL, JSON},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static bool parse_option(int option, const char *text, struct options *options)
{
    struct sweep *sweep = &options->sweep;

    switch (option) {
    case OPERAND:
        return parse_benchmark(text, sweep);
    case 'b':
        return parse_size("-b", text, &sweep->min_bytes);
    case 'e':
        return parse_size("-e", text, &sweep->max_bytes);
    case 'f':
        return cli_parse_count("-f", text, 2, 1 << 20, &sweep->factor);
    case 'n':
        return cli_parse_count("-n", text, 1, 1000000000, &sweep->iterations);
    case TURNS:
        return cli_parse_count("--turns", text, 1, 1000000, &sweep->turns);
    case TIMELINE:
        return parse_time("--timeline", text, &sweep->timeline);
    case PAIRS:
        return cli_parse_count("--pairs", text, 1, 10000, &sweep->pairs);
    case IDLE:
        return parse_time("--idle", text, &sweep->idle);
    case 'p':
        return cli_parse_count("-p", text, 2, MOST_PROCESSES, &options->processes);
    case PLUGIN:
        return parse_text("--plugin", text, &options->plugin);
    case DEVICE:
        return cli_parse_count("--device", text, 0, 127, &options->device);
    case RENDEZVOUS:
        return parse_text("--rendezvous", text, &options->rendezvous);
    case TIMEOUT:
        return cli_parse_count("--timeout", text, 1, 1000000, &options->timeout);
    case JSON:
        options->json = true;
        return true;
    case 'h':
        options->help = true;
        return true;
    default: /* getopt has said what is wrong */
        cli_error("`ironrail bench --help` lists the options");
        return false;
    }
}

static bool choose_benchmarks(struct sweep *sweep)
{
    bool *wanted = sweep->wanted;

    for (int i = 0; i < BENCHMARKS; i++) {
        if (sweep->timeline && wanted[i] && i != BENCH_ALLREDUCE) {
            cli_error("--timeline goes only with allreduce");
            return false;
        }
    }
    if ((sweep->pairs || sweep->idle) && !wanted[BENCH_FOOTPRINT]) {
        cli_error("--pairs and --idle go only with footprint");
        return false;
    }
    wanted[BENCH_ALLREDUCE] |= sweep->timeline > 0;
    if (!memchr(wanted, true, sizeof(sweep->wanted)))
        wanted[BENCH_LATENCY] = wanted[BENCH_BANDWIDTH] = wanted[BENCH_ALLREDUCE] = true;
    return true;
}

/* A default gives way to the end of the range that was given. */
static void fill_defaults(struct sweep *sweep)
{
    if (!sweep->pairs)
        sweep->pairs = DEFAULT_PAIRS;
    if (!sweep->idle)
        sweep->idle = DEFAULT_IDLE_SECONDS;
    if (!sweep->max_bytes)
        sweep->max_bytes =
            sweep->min_bytes > DEFAULT_MAX_BYTES ? sweep->min_bytes : DEFAULT_MAX_BYTES;
    if (!sweep->min_bytes)
        sweep->min_bytes =
            sweep->max_bytes < DEFAULT_MIN_BYTES ? sweep->max_bytes : DEFAULT_MIN_BYTES;
}

static bool check_sizes(const struct sweep *sweep)
{
    if (sweep->min_bytes > sweep->max_bytes) {
        cli_error("-b (%zu bytes) is larger than -e (%zu bytes)", sweep->min_bytes,
                  sweep->max_bytes);
        return false;
    }
    if (sweep_last_size(sweep) > LARGEST_MESSAGE &&
        (sweep->wanted[BENCH_LATENCY] || sweep->wanted[BENCH_BANDWIDTH])) {
        cli_error("-e: latency and bandwidth go up to 1G, NCCL's largest message");
        return false;
    }
    if (sweep->wanted[BENCH_THREADS] && sweep->min_bytes > LARGEST_MESSAGE) {
        cli_error("-b: threads goes up to 1G, NCCL's largest message");
        return false;
    }
    if (sweep->wanted[BENCH_FOOTPRINT] && sweep->max_bytes > LARGEST_MESSAGE / SCALE_UP) {
        cli_error("-e: footprint also sends ten times this, and NCCL's largest message is 1G");
        return false;
    }
    return true;
}

bool options_parse(int argc, char **argv, struct options *options)
{
    int option;

    *options =
        (struct options){.sweep = {.factor = 2, .iterations = 20, .turns = 4}, .timeout = 60};
    while ((option = getopt_long(argc, argv, "-b:e:f:n:p:h", long_options, NULL)) != -1)
        if (!parse_option(option, optarg, options))
            return false;
    while (optind < argc) /* after "--" */
        if (!parse_benchmark(argv[optind++], &options->sweep))
            return false;
    if (!choose_benchmarks(&options->sweep))
        return false;
    fill_defaults(&options->sweep);
    return check_sizes(&options->sweep);
}

size_t sweep_next_size(const struct sweep *sweep, size_t bytes)
{
    size_t next = bytes * (size_t)sweep->factor;
    return next <= sweep->max_bytes ? next : 0;
}

size_t sweep_last_size(const struct sweep *sweep)
{
    size_t last = sweep->min_bytes;

    while (sweep_next_size(sweep, last))
        last = sweep_next_size(sweep, last);
    return last;
}
