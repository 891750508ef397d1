/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conformance/cli/cli.h"

enum {
    MOST_RANKS = 65536,
    FIRST_PORT = 20000, /* the range ends below the kernel's ephemeral ports */
    PORTS = 9000,
};

/* Slurm numbers the batch script and salloc's shell, which are no srun steps, from here up. */
#define SLURM_SPECIAL_STEPS 0xfffffff0UL

/* A launcher that runs inside another's job comes before it. */
static const struct launcher {
    const char *rank;
    const char *size;
    const char *local_size;
    const char *step; /* if named, the rest counts only inside an srun step */
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", NULL},
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", NULL},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", NULL},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE", "SLURM_STEP_ID"},
};

/* Empty if unset. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool started_us(const struct launcher *launcher)
{
    if (!*variable(launcher->rank) || !*variable(launcher->size))
        return false;
    if (!launcher->step)
        return true;
    const char *step = variable(launcher->step);
    return *step && strtoul(step, NULL, 10) < SLURM_SPECIAL_STEPS;
}

static void append_host(struct launch *launch, const char *text, size_t length)
{
    size_t used = strlen(launch->host);
    snprintf(launch->host + used, sizeof(launch->host) - used, "%.*s", (int)length, text);
}

/* "rack[2-3]gpu[07,09],login" starts with rack2gpu07. */
static void take_first_slurm_node(const char *list, struct launch *launch)
{
    while (*list && *list != ',') {
        bool range = *list == '[';
        size_t length = strcspn(list + range, range ? ",-]" : ",[");

        append_host(launch, list + range, length);
        list += range ? strcspn(list, "]") : length;
        list += *list == ']';
    }
}

/* "1234.0;tcp://10.0.0.1,10.1.0.1:40793" is where mpirun listens, and rank 0 usually runs. */
static void take_mpirun_address(const char *uri, struct launch *launch)
{
    const char *scheme = strstr(uri, "tcp://");
    if (!scheme)
        return;
    const char *addresses = scheme + strlen("tcp://");
    append_host(launch, addresses, strcspn(addresses, ",:"));
}

static void guess_host(const struct launcher *launcher, struct launch *launch)
{
    const char *master = variable("MASTER_ADDR");

    if (*master)
        append_host(launch, master, strlen(master));
    else if (!strcmp(variable(launcher->local_size), variable(launcher->size)))
        snprintf(launch->host, sizeof(launch->host), "127.0.0.1");
    else if (*variable("OMPI_MCA_orte_hnp_uri"))
        take_mpirun_address(variable("OMPI_MCA_orte_hnp_uri"), launch);
    else
        take_first_slurm_node(variable("SLURM_STEP_NODELIST"), launch);
}

/* The same on every rank, and most likely not that of another job on the same machine. */
static long port_of_job(const struct launcher *launcher)
{
    const char *const names[] = {"PMIX_NAMESPACE", "SLURM_JOB_ID", launcher->step};
    unsigned long hash = 0;

    for (size_t i = 0; i < sizeof(names) / sizeof(names[0]) && names[i]; i++)
        for (const char *c = variable(names[i]); *c; c++)
            hash = hash * 31 + (unsigned char)*c;
    return FIRST_PORT + (long)(hash % PORTS);
}

/* HOST, HOST:PORT, an IPv6 address, or [ADDRESS]:PORT. */
static bool take_rendezvous(const char *text, struct launch *launch)
{
    bool bracketed = *text == '[';
    const char *host = text + bracketed;
    size_t length = strcspn(host, bracketed ? "]" : ":");

    if (!bracketed && strchr(host, ':') != strrchr(host, ':'))
        length = strlen(host);
    append_host(launch, host, length);

    const char *colon = strchr(host + length, ':');
    return !colon || cli_parse_count("--rendezvous port", colon + 1, 1, 65535, &launch->port);
}

static bool take_variable(const char *name, long least, long most, long *value)
{
    return cli_parse_count(name, variable(name), least, most, value);
}

static bool locate_rank_0(const struct launcher *launcher, const char *rendezvous,
                          struct launch *launch)
{
    if (rendezvous && !take_rendezvous(rendezvous, launch))
        return false;
    if (!*launch->host)
        guess_host(launcher, launch);
    if (!*launch->host) {
        cli_error("the launcher does not say where rank 0 runs: give --rendezvous HOST[:PORT]");
        return false;
    }
    if (!launch->port && *variable("MASTER_PORT"))
        return take_variable("MASTER_PORT", 1, 65535, &launch->port);
    if (!launch->port)
        launch->port = port_of_job(launcher);
    return true;
}

bool launcher_detect(const char *rendezvous, struct launch *launch)
{
    *launch = (struct launch){.size = 1};
    for (size_t i = 0; i < sizeof(launchers) / sizeof(launchers[0]); i++) {
        const struct launcher *launcher = &launchers[i];

        if (started_us(launcher))
            return take_variable(launcher->size, 1, MOST_RANKS, &launch->size) &&
                   take_variable(launcher->rank, 0, launch->size - 1, &launch->rank) &&
                   (launch->size == 1 || locate_rank_0(launcher, rendezvous, launch));
    }
    return true;
}
