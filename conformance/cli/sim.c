/* SPDX-License-Identifier: Apache-2.0 */
/* `ironrail sim`: the command line of fault campaigns. */
#include <errno.h>
#include <getopt.h>
#include <sched.h>
#include <strings.h>
#include <unistd.h>

#include "conformance/campaign/case_file.h"
#include "conformance/campaign/sources.h"
#include "conformance/campaign/trace.h"
#include "conformance/cli/cli.h"
#include "plugin/base/text.h"
#include "simfabric/machine/machine.h"

static const char usage[] =
    "Usage: ironrail sim [OPTION...]\n"
    "\n"
    "Runs the plugin on the simulator under faults, and checks its six promises.\n"
    "\n"
    "What to run:\n"
    "  --seeds A..B     the workloads and faults that these seeds draw\n"
    "  --seed N         one of them\n"
    "  --faults FILE    your script in place of the drawn faults. With no seed, it runs seed 1\n"
    "  --case PATH      a case file, or every *.json in a directory\n"
    "  --sweep NAME     rail, recovery, calls, scale or all\n"
    "  --quick          a sample of the sweep\n"
    "  --profile NAME   fix the provider: efa, tcp or shm\n"
    "  --machine NAME   run the shipped library, through libfabric and a simulated EFA provider,\n"
    "                   on a fake p4d, p5, p5en or p6\n"
    "  --ranks N        fix the number of ranks\n"
    "  --rails N        fix the rails of each rank\n"
    "\n"
    "What to show:\n"
    "  --json           print the results as JSON\n"
    "  --trace FILE     write one run's timeline, which Perfetto opens\n"
    "  --verbose        print one run's log, in virtual time, on standard error\n"
    "  --save FILE      write one seed's scenario as a case file\n"
    "\n"
    "How to run:\n"
    "  --jobs N         processes (default: one for each core)\n"
    "  --keep-going     go on after a failure\n"
    "  --no-shrink      do not shrink a failure into a case file\n"
    "  --out DIRECTORY  where those files go (default: the current one). With --case, it asks for\n"
    "                   shrinking\n"
    "  --help           print this\n"
    "\n"
    "The exit status is 0 if every run kept the promises, 1 if one did not, and 2 for a wrong\n"
    "option or file.\n";

static const struct option long_options[] = {
    {"seeds", required_argument, NULL, 'S'},   {"seed", required_argument, NULL, 's'},
    {"faults", required_argument, NULL, 'f'},  {"case", required_argument, NULL, 'c'},
    {"sweep", required_argument, NULL, 'w'},   {"quick", no_argument, NULL, 'q'},
    {"profile", required_argument, NULL, 'p'}, {"machine", required_argument, NULL, 'M'},
    {"ranks", required_argument, NULL, 'n'},   {"rails", required_argument, NULL, 'r'},
    {"json", no_argument, NULL, 'j'},          {"trace", required_argument, NULL, 't'},
    {"verbose", no_argument, NULL, 'v'},       {"save", required_argument, NULL, 'a'},
    {"jobs", required_argument, NULL, 'J'},    {"keep-going", no_argument, NULL, 'k'},
    {"no-shrink", no_argument, NULL, 'N'},     {"out", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},          {0},
};

struct options {
    struct campaign campaign;
    struct seeds seeds;
    struct cases cases;
    struct ir_script script;
    const char *case_path, *sweep, *trace, *save, *machine;
    bool seeded, quick, no_shrink, help;
};

static bool parse_number(const char *option, const char *text, long least, long most,
                         unsigned *number)
{
    long value;

    if (!cli_parse_count(option, text, least, most, &value))
        return false;
    *number = (unsigned)value;
    return true;
}

static bool parse_profile(const char *text, struct overrides *overrides)
{
    for (overrides->profile = sim_profile_names; *overrides->profile; overrides->profile++)
        if (!strcasecmp(text, *overrides->profile))
            return true;
    cli_error("--profile '%s': expected efa, tcp or shm", text);
    return false;
}

static bool sweep_is_chosen(const struct sweep *sweep, const char *choice)
{
    return !strcasecmp(choice, "all") || !strcasecmp(choice, sweep->name);
}

static bool parse_sweep(const char *text, struct options *options)
{
    options->sweep = text;
    for (const struct sweep *sweep = sweeps; sweep->name; sweep++)
        if (sweep_is_chosen(sweep, text))
            return true;
    cli_error("--sweep '%s': expected rail, recovery, calls, scale or all", text);
    return false;
}

static const char **path_option(int option, struct options *options)
{
    switch (option) {
    case 'f':
        return &options->seeds.script_path;
    case 'c':
        return &options->case_path;
    case 't':
        return &options->trace;
    case 'a':
        return &options->save;
    case 'M':
        return &options->machine;
    case 'o':
        return &options->campaign.directory;
    default:
        return NULL;
    }
}

static bool take_option(int option, const char *text, struct options *options)
{
    struct seeds *seeds = &options->seeds;

    switch (option) {
    case 'S':
    case 's':
        options->seeded = true;
        return cli_parse_seeds(text, option == 'S', &seeds->first, &seeds->last);
    case 'w':
        return parse_sweep(text, options);
    case 'p':
        return parse_profile(text, &seeds->overrides);
    case 'n':
        return parse_number("--ranks", text, 2, SCENARIO_MAX_RANKS, &seeds->overrides.ranks);
    case 'r':
        return parse_number("--rails", text, 1, IR_MAX_RAILS, &seeds->overrides.rails);
    case 'J':
        return parse_number("--jobs", text, 1, 512, &options->campaign.workers);
    default:
        if (path_option(option, options))
            *path_option(option, options) = text;
        options->campaign.json |= option == 'j';
        options->campaign.witness.verbose |= option == 'v';
        options->campaign.keep_going |= option == 'k';
        options->quick |= option == 'q';
        options->no_shrink |= option == 'N';
        options->help |= option == 'h';
        return option != '?';
    }
}

static const char *conflict_in(const struct options *options)
{
    const struct overrides *overrides = &options->seeds.overrides;
    bool drawn = options->seeded || options->seeds.script_path;
    bool several = options->sweep || options->seeds.first != options->seeds.last;

    if (drawn + !!options->case_path + !!options->sweep != 1)
        return "expected one of --seeds, --seed or --faults, --case, and --sweep";
    if (options->case_path && (overrides->profile || overrides->ranks || overrides->rails))
        return "a case fixes its own profile, ranks and rails";
    if (options->machine && (options->sweep || overrides->profile))
        return "--machine goes with neither --sweep nor --profile";
    if (options->sweep && overrides->rails == 1)
        return "a sweep needs at least two rails";
    if (options->sweep && overrides->ranks && strcasecmp(options->sweep, "scale") != 0)
        return "--ranks goes with no sweep but scale";
    if (options->quick && !options->sweep)
        return "--quick goes with --sweep";
    if (options->save && (several || !drawn))
        return "--save needs a single seed";
    if ((options->trace || options->campaign.witness.verbose) &&
        (several || options->cases.count > 1))
        return "--trace and --verbose need a single seed or case";
    return NULL;
}

static bool parse_options(int argc, char **argv, struct options *options)
{
    for (int option; (option = getopt_long(argc, argv, "h", long_options, NULL)) != -1;)
        if (!take_option(option, optarg, options))
            return false;
    if (optind < argc)
        cli_error("unexpected argument '%s'", argv[optind]);
    else if (!options->help && conflict_in(options))
        cli_error("%s", conflict_in(options));
    else
        return true;
    return false;
}

/* A case file does not hold the machine or the provider's variables, so a replay must name them. */
static bool use_machine(struct options *options)
{
    const struct sim_machine *machine = cli_use_machine(options->machine);

    if (!machine)
        return false;
    options->seeds.overrides.machine_nics = machine->islands * machine->nics;
    options->campaign.machine = machine->name;
    return true;
}

static ir_status save_seed(const struct options *options, struct ir_cause *why)
{
    struct scenario scenario = draw_scenario(options->seeds.first, &options->seeds.overrides);
    ir_status status = case_save(options->save, &scenario, "drawn from a seed", why);

    scenario_free(&scenario);
    return status;
}

static ir_status open_files(struct options *options, struct ir_cause *why)
{
    if (options->case_path && cases_load(options->case_path, &options->cases, why))
        return IR_INVALID;
    if (conflict_in(options))
        return ir_fail(why, IR_INVALID, "%s", conflict_in(options));
    if (options->seeds.script_path &&
        (ir_script_load(options->seeds.script_path, &options->script, why) ||
         draw_adopt_script(&options->seeds.overrides, &options->script, why)))
        return IR_INVALID;
    if (options->campaign.directory && access(options->campaign.directory, W_OK | X_OK))
        return ir_fail(why, IR_INVALID, "--out '%s': %s", options->campaign.directory,
                       strerror(errno));
    if (options->save && save_seed(options, why))
        return IR_INVALID;
    if (options->trace && !(options->campaign.witness.trace = trace_open(options->trace)))
        return ir_fail(why, IR_INVALID, "--trace '%s': %s", options->trace, strerror(errno));
    return IR_OK;
}

static int run(struct options *options)
{
    struct campaign *campaign = &options->campaign;

    campaign->shrink = !options->no_shrink && (!options->case_path || campaign->directory);
    campaign->keep_going |= !!options->case_path;
    if (!campaign->directory)
        campaign->directory = ".";
    if (options->case_path)
        run_cases_from_files(campaign, &options->cases);
    else if (!options->sweep)
        run_seeds(campaign, &options->seeds);
    for (const struct sweep *sweep = sweeps; options->sweep && sweep->name; sweep++)
        if (sweep_is_chosen(sweep, options->sweep))
            sweep->run(campaign, &options->seeds.overrides, options->quick);

    int status = campaign_finish(campaign);
    if (campaign->witness.trace && !trace_close(campaign->witness.trace)) {
        cli_error("--trace '%s': %s", options->trace, strerror(errno));
        return CLI_FAILED;
    }
    return status;
}

static unsigned count_cores(void)
{
    cpu_set_t cores;

    return sched_getaffinity(0, sizeof(cores), &cores) ? 1 : (unsigned)CPU_COUNT(&cores);
}

int cli_sim(int argc, char **argv)
{
    struct options options = {
        .campaign = {.program = program_invocation_name, .workers = count_cores()},
        .seeds = {.first = 1, .last = 1},
    };
    struct ir_cause why;
    int status = CLI_USAGE;

    if (!parse_options(argc, argv, &options)) {
        fputs("Try 'ironrail sim --help'.\n", stderr);
    } else if (options.help) {
        fputs(usage, stdout);
        status = CLI_OK;
    } else if (options.machine && !use_machine(&options)) {
        status = CLI_USAGE;
    } else if (open_files(&options, &why)) {
        cli_error("%s", why.text);
    } else {
        status = run(&options);
    }
    cases_free(&options.cases);
    ir_script_free(&options.script);
    return status;
}
