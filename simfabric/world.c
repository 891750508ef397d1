/* SPDX-License-Identifier: Apache-2.0 */
/* The world's life, and its ranks as the plugin's hosts. */
#include "simfabric/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "plugin/abi/process.h"
#include "plugin/base/environment.h"

struct sim_world sim;

void *sim_alloc(size_t bytes)
{
    void *memory = calloc(1, bytes);

    if (!memory)
        abort();
    return memory;
}

void *sim_resize(void *memory, size_t count, size_t each)
{
    memory = reallocarray(memory, ir_max(count, 1), each);
    if (!memory)
        abort();
    return memory;
}

void sim_violate(const char *format, ...)
{
    va_list arguments;

    if (*sim.violation.text)
        return;
    va_start(arguments, format);
    vsnprintf(sim.violation.text, sizeof(sim.violation.text), format, arguments);
    va_end(arguments);
    ir_cause_prefix(&sim.violation, "at %.6f s", (double)sim.now / IR_SECOND);
}

const char *sim_violation(void)
{
    return *sim.violation.text ? sim.violation.text : NULL;
}

void sim_set_nics(unsigned number, const struct ir_nic *nics, size_t count)
{
    struct sim_rank *rank = &sim.ranks[number];

    rank->nics = sim_resize(rank->nics, count, sizeof(*rank->nics));
    rank->nic_states = sim_resize(rank->nic_states, count, sizeof(*rank->nic_states));
    rank->nic_count = count;
    for (size_t i = 0; i < count; i++) {
        rank->nics[i] = nics[i];
        rank->nic_states[i] = (struct sim_nic_state){.slowness = 1};
        TAILQ_INIT(&rank->nic_states[i].stalled);
    }
}

static void start_rank(unsigned number, unsigned nic_count)
{
    struct sim_rank *rank = &sim.ranks[number];
    struct ir_nic *nics = sim_resize(NULL, nic_count, sizeof(*nics));

    rank->number = number;
    rank->process = sim_alloc(sizeof(*rank->process));
    rank->policy = ir_default_policy();
    rank->environment = sim_alloc(sizeof(*rank->environment));
    TAILQ_INIT(&rank->ports);
    TAILQ_INIT(&rank->held);
    for (unsigned i = 0; i < nic_count; i++) {
        nics[i] = (struct ir_nic){.mbps = sim.profile.mbps};
        snprintf(nics[i].name, sizeof(nics[i].name), "sim%u", i);
    }
    sim_set_nics(number, nics, nic_count);
    free(nics);
}

bool sim_start(const char *name, uint64_t seed, unsigned ranks, unsigned nics)
{
    const struct sim_profile *profile = sim_find_profile(name);

    if (!profile)
        return false;
    sim = (struct sim_world){.profile = *profile, .seed = seed, .rank_count = ranks};
    TAILQ_INIT(&sim.awake);
    sim.entered = sim.ranks = sim_alloc(ranks * sizeof(*sim.ranks));
    for (unsigned number = 0; number < ranks; number++)
        start_rank(number, nics);
    return true;
}

void sim_unload(unsigned number)
{
    struct sim_rank *rank = &sim.ranks[number];
    struct sim_rank *entered = sim.entered;

    sim.entered = rank;
    ir_process_unload(rank->process);
    free(rank->process);
    rank->process = sim_alloc(sizeof(*rank->process));
    sim.entered = entered;
}

static void free_rank(struct sim_rank *rank)
{
    sim_gpu_clear(rank);
    for (size_t i = 0; i < rank->variables; i++)
        free(rank->environment[i]);
    free(rank->environment);
    free(rank->process);
    free(rank->nics);
    free(rank->nic_states);
}

void sim_stop(void)
{
    sim_set_tap(NULL, NULL);
    sim_observe(NULL);
    for (unsigned number = 0; number < sim.rank_count; number++)
        sim_unload(number);

    /* Everything still on its way now runs into a closed port, and is freed there. */
    for (unsigned number = 0; number < sim.rank_count; number++) {
        sim_kill(number);
        sim_release(number);
        for (size_t nic = 0; nic < sim.ranks[number].nic_count; nic++)
            sim_cut_nic(number, nic, false);
    }
    sim_play(NULL);
    sim_finish_agenda();
    for (unsigned number = 0; number < sim.rank_count; number++)
        free_rank(&sim.ranks[number]);
    free(sim.ranks);
    sim = (struct sim_world){.digest = sim.digest, .violation = sim.violation};
}

void sim_enter(unsigned rank)
{
    sim.entered = &sim.ranks[rank];
}

unsigned sim_entered(void)
{
    return sim.entered->number;
}

const void *sim_table(int version)
{
    static const void *const tables[] = {
        [6] = &ncclNetPlugin_v6,   [7] = &ncclNetPlugin_v7,   [8] = &ncclNetPlugin_v8,
        [9] = &ncclNetPlugin_v9,   [10] = &ncclNetPlugin_v10, [11] = &ncclNetPlugin_v11,
        [12] = &ncclNetPlugin_v12,
    };

    return tables[version];
}

struct sim_profile *sim_profile(void)
{
    return &sim.profile;
}

struct ir_policy *sim_policy(unsigned rank)
{
    return &sim.ranks[rank].policy;
}

const char *sim_getenv(const struct sim_rank *rank, const char *name)
{
    size_t length = strlen(name);

    for (char *const *entry = rank->environment; *entry; entry++)
        if (!strncmp(*entry, name, length) && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

void sim_setenv(unsigned number, const char *name, const char *value)
{
    struct sim_rank *rank = &sim.ranks[number];
    size_t length = strlen(name);

    for (size_t i = 0; i < rank->variables; i++) {
        char *entry = rank->environment[i];
        if (!strncmp(entry, name, length) && entry[length] == '=') {
            rank->environment[i] = rank->environment[--rank->variables];
            free(entry);
            break;
        }
    }
    rank->environment = sim_resize(rank->environment, rank->variables + 2, sizeof(char *));
    if (value && asprintf(&rank->environment[rank->variables++], "%s=%s", name, value) < 0)
        abort();
    rank->environment[rank->variables] = NULL;
}

struct sim_census sim_census(unsigned rank)
{
    return sim.ranks[rank].census;
}

uint64_t sim_nic_bytes(unsigned rank, size_t nic)
{
    return sim.ranks[rank].nic_states[nic].bytes;
}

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
