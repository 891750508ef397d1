/* SPDX-License-Identifier: Apache-2.0 */
/* `ironrail check`: the conformance suite's command line. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "conformance/cli/cli.h"
#include "conformance/suite/runner/run.h"
#include "plugin/platform/instance.h"
#include "simfabric/shipped/shipped.h"
#include "simfabric/sim.h"

static const char usage[] =
    "Usage: ironrail check [OPTION...]\n"
    "\n"
    "Runs the conformance suite. With no option it tests this plugin between processes on this\n"
    "machine, with the provider, NICs and rails that the environment selects.\n"
    "\n"
    "  --plugin LIB         test another library, with the cases that any net plugin must pass\n"
    "  --sim PROFILE        test this plugin on the simulator: efa, tcp or shm\n"
    "  --machine NAME       test the shipped library on the simulator, through libfabric and a\n"
    "                       simulated EFA provider, on a fake p4d, p5, p5en or p6\n"
    "  --gpu                put the buffers in GPU memory: the stand-in's, on the simulator\n"
    "  --seed N             the seed of the simulator and of the traffic (default 1)\n"
    "  --seeds A..B         run each case with every seed from A to B\n"
    "  --net-version N|all  the net interface to use, 6 to 12 (default: the newest exported)\n"
    "  --one-process        keep all the ranks of a case in one process\n"
    "  --only PATTERN,...   run the cases whose names contain a pattern; * and ? are wildcards\n"
    "  --timeout SECONDS    the time limit of each case\n"
    "  --list               name the cases and run none\n"
    "  --junit FILE         also write the results as JUnit XML\n"
    "  --json               print the results as JSON\n"
    "  --quiet              print only failures, skips and the totals\n"
    "  --verbose            print the plugin's log on standard error\n"
    "  --help               print this\n"
    "\n"
    "The exit status is 0 if no case failed, 1 if one did, and 2 for a wrong option.\n";

static const struct option long_options[] = {
    {"plugin", required_argument, NULL, 'p'},
    {"sim", required_argument, NULL, 'm'},
    {"machine", required_argument, NULL, 'M'},
    {"gpu", no_argument, NULL, 'g'},
    {"seed", required_argument, NULL, 's'},
    {"seeds", required_argument, NULL, 'S'},
    {"net-version", required_argument, NULL, 'n'},
    {"one-process", no_argument, NULL, '1'},
    {"only", required_argument, NULL, 'o'},
    {"timeout", required_argument, NULL, 't'},
    {"list", no_argument, NULL, 'l'},
    {"junit", required_argument, NULL, 'x'},
    {"json", no_argument, NULL, 'j'},
    {"quiet", no_argument, NULL, 'q'},
    {"verbose", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

struct options {
    struct run run;
    struct report report;
    const char *junit;
    bool list, help;
};

static bool parse_profile(const char *text, struct target *target)
{
    for (const char *const *name = sim_profile_names; *name; name++) {
        if (strcasecmp(text, *name) == 0) {
            target->profile = *name;
            return true;
        }
    }
    cli_error("--sim '%s': expected efa, tcp or shm", text);
    return false;
}

static bool parse_version(const char *text, struct run *run)
{
    long version = NET_ANY_VERSION;

    run->every_version = strcasecmp(text, "all") == 0;
    if (!run->every_version && !cli_parse_count("--net-version", text + (text[0] == 'v'),
                                                NET_OLDEST, NET_NEWEST, &version))
        return false;
    run->target.version = (int)version;
    return true;
}

static bool parse_timeout(const char *text, struct run *run)
{
    long seconds;

    if (!cli_parse_count("--timeout", text, 1, 86400, &seconds))
        return false;
    run->limit = (double)seconds;
    return true;
}

static bool take_option(int option, const char *text, struct options *options)
{
    struct run *run = &options->run;

    switch (option) {
    case 'm':
        return parse_profile(text, &run->target);
    case 'M':
        run->target.machine = text;
        return true;
    case 's':
    case 'S':
        return cli_parse_seeds(text, option == 'S', &run->target.seed, &run->last_seed);
    case 'n':
        return parse_version(text, run);
    case 't':
        return parse_timeout(text, run);
    case 'p':
        run->target.library = text;
        run->target.foreign = true;
        return true;
    case 'o':
        run->only = text;
        return true;
    case 'x':
        options->junit = text;
        return true;
    default:
        run->target.one_process |= option == '1';
        run->target.gpu |= option == 'g';
        run->target.verbose |= option == 'v';
        options->report.json |= option == 'j';
        options->report.quiet |= option == 'q';
        options->list |= option == 'l';
        options->help |= option == 'h';
        return option != '?';
    }
}

static bool use_machine(struct target *target)
{
    const struct sim_machine *machine = cli_use_machine(target->machine);

    if (!machine)
        return false;
    target->unmet = TUNED | (machine->nics > machine->gpus ? LONE_NICS : 0);
    if (ir_instance_named(machine->product)->whole_lines)
        target->unmet |= TORN_LINES;
    else if (!sim_nics_keep_lines_whole())
        target->unmet |= WHOLE_LINES;
    return true;
}

static bool parse_options(int argc, char **argv, struct options *options)
{
    struct target *target = &options->run.target;

    for (int option; (option = getopt_long(argc, argv, "h", long_options, NULL)) != -1;)
        if (!take_option(option, optarg, options))
            return false;
    if (target->machine && !target->profile)
        target->profile = "efa";
    if (optind < argc)
        cli_error("unexpected argument '%s'", argv[optind]);
    else if (target->machine && (target->foreign || strcmp(target->profile, "efa") != 0))
        cli_error("--machine goes with no other plugin, and with no profile but efa");
    else if (target->foreign && target->profile)
        cli_error("--plugin and --sim do not go together: only this plugin runs on the simulator");
    else if (target->library && !target->library[0])
        cli_error("--plugin needs the name of a library");
    else if (target->machine && !use_machine(target))
        return false;
    else if (run_is_empty(&options->run))
        cli_error("--only '%s' matches no case of this run; --list names them", options->run.only);
    else
        return true;
    return false;
}

static int list_cases(const struct options *options)
{
    json_t *names = run_case_names(&options->run);

    if (options->report.json) {
        cli_print_json(names);
        return CLI_OK;
    }
    for (size_t i = 0; i < json_array_size(names); i++)
        puts(json_string_value(json_array_get(names, i)));
    json_decref(names);
    return CLI_OK;
}

int cli_check(int argc, char **argv)
{
    struct options options = {.run = {.target.seed = 1, .last_seed = 1}};
    struct target *target = &options.run.target;

    if (!parse_options(argc, argv, &options)) {
        fputs("Try 'ironrail check --help'.\n", stderr);
        return CLI_USAGE;
    }
    if (options.help) {
        fputs(usage, stdout);
        return CLI_OK;
    }
    if (options.list)
        return list_cases(&options);
    if (!target->foreign && !target->profile)
        target->library = cli_sibling(CLI_OWN_PLUGIN);

    options.report.junit = options.junit ? fopen(options.junit, "we") : NULL;
    if (options.junit && !options.report.junit) {
        cli_error("--junit '%s': %s", options.junit, strerror(errno));
        return CLI_USAGE;
    }
    run_cases(&options.run, &options.report);
    if (!report_finish(&options.report, target)) {
        cli_error("--junit '%s': %s", options.junit, strerror(errno));
        return CLI_FAILED;
    }
    return options.report.failed ? CLI_FAILED : CLI_OK;
}
