/* SPDX-License-Identifier: Apache-2.0 */
/* Ranks as the hosts of the plugin's objects that the program is linked with. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "plugin/abi/process.h"
#include "plugin/base/environment.h"
#include "simfabric/world.h"

static void start_rank(struct sim_rank *rank)
{
    rank->process = sim_alloc(sizeof(*rank->process));
}

static void name_nic(size_t nic, char name[IR_NAME_MAX])
{
    snprintf(name, IR_NAME_MAX, "sim%zu", nic);
}

static const void *find_table(int version)
{
    static const void *const tables[] = {
        [6] = &ncclNetPlugin_v6,   [7] = &ncclNetPlugin_v7,   [8] = &ncclNetPlugin_v8,
        [9] = &ncclNetPlugin_v9,   [10] = &ncclNetPlugin_v10, [11] = &ncclNetPlugin_v11,
        [12] = &ncclNetPlugin_v12,
    };

    return tables[version];
}

static void unload(struct sim_rank *rank)
{
    ir_process_unload(rank->process);
    free(rank->process);
    start_rank(rank);
}

const struct sim_host sim_linked_host = {.start_rank = start_rank,
                                         .name_nic = name_nic,
                                         .table = find_table,
                                         .unload = unload,
                                         .pause = sim_advance};

struct ir_process *ir_host_process(void)
{
    return sim.entered->process;
}

char *const *ir_host_environment(void)
{
    return sim.entered->environment;
}

ir_status ir_host_add_variables(const char *const *entries, struct ir_cause *why)
{
    (void)why;
    for (; *entries; entries++) {
        size_t length = strcspn(*entries, "=");
        char name[128];

        snprintf(name, sizeof(name), "%.*s", (int)length, *entries);
        if (!ir_environment_find(sim.entered->environment, name))
            sim_setenv(sim.entered->number, name, *entries + length + 1);
    }
    return IR_OK;
}

struct ir_identity ir_host_identity(void)
{
    struct ir_identity identity = {.pid = sim.entered->number};

    snprintf(identity.host, sizeof(identity.host), "rank%u", sim.entered->number);
    return identity;
}

struct ir_policy ir_host_policy(void)
{
    return sim.entered->policy;
}

const struct ir_machine *ir_host_machine(const struct ir_log *log)
{
    static struct ir_machine unknown;

    (void)log;
    unknown.instance = ir_instance_named("");
    return &unknown;
}

ir_status ir_host_open_fabric(const char *provider, const struct ir_log *log,
                              struct ir_fabric **fabric, struct ir_cause *why)
{
    (void)log;
    if (*provider && strcasecmp(provider, sim.profile.name) != 0)
        return ir_fail(why, IR_INVALID,
                       "IRONRAIL_PROVIDER=%s matches no usable provider; this host has %s",
                       provider, sim.profile.name);
    return sim_open_fabric(fabric, why);
}

ir_status ir_host_open_gpus(struct ir_gpus **gpus, struct ir_cause *why)
{
    return sim_open_gpus(gpus, why);
}
