/* SPDX-License-Identifier: Apache-2.0 */
/* `ironrail bench`: starts its own ranks, or is one rank of a launcher's job. */
#include "conformance/cli/cli.h"

#include "conformance/bench/bench.h"
#include "conformance/bench/rendezvous.h"
#include "conformance/bench/spawn.h"

static int join_job(const struct options *options, const struct launch *launch)
{
    struct team team;
    struct ir_cause why;

    ir_status status = rendezvous(launch, options->timeout, &team, &why);
    if (!status)
        status = bench_run(options, &team, &why);
    if (status)
        cli_error("rank %ld: %s", launch->rank, why.text);
    team_destroy(&team);
    return status ? CLI_FAILED : CLI_OK;
}

int cli_bench(int argc, char **argv)
{
    struct options options;
    struct launch launch = {.size = 1};

    if (!options_parse(argc, argv, &options))
        return CLI_USAGE;
    if (options.help) {
        options_print_help();
        return CLI_OK;
    }
    if (!options.processes && !launcher_detect(options.rendezvous, &launch))
        return CLI_USAGE;
    if (launch.size > 1)
        return join_job(&options, &launch);

    if (options.rendezvous) {
        cli_error("--rendezvous is for two or more ranks under mpirun, srun, or RANK and "
                  "WORLD_SIZE, and does not go with -p");
        return CLI_USAGE;
    }
    if (!options.processes)
        options.processes = options.sweep.wanted[BENCH_ALLREDUCE] ? 4 : 2;
    return spawn_ranks(&options, (int)options.processes) ? CLI_OK : CLI_FAILED;
}
