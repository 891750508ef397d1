/* SPDX-License-Identifier: Apache-2.0 */
/* The life of the world and of its ranks. */
#include "simfabric/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/base/environment.h"

struct sim_world sim;
const struct sim_host *sim_host = &sim_linked_host;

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
    static char *no_variables[] = {NULL};
    struct sim_rank *rank = &sim.ranks[number];
    struct ir_nic *nics = sim_resize(NULL, nic_count, sizeof(*nics));

    rank->number = number;
    rank->policy = ir_default_policy();
    rank->environment = no_variables;
    TAILQ_INIT(&rank->ports);
    TAILQ_INIT(&rank->held);
    for (unsigned i = 0; i < nic_count; i++) {
        nics[i] = (struct ir_nic){.mbps = sim.profile.mbps};
        sim_host->name_nic(i, nics[i].name);
    }
    sim_set_nics(number, nics, nic_count);
    free(nics);
    sim_host->start_rank(rank);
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
    sim_host->unload(rank);
    sim.entered = entered;
}

static void free_rank(struct sim_rank *rank)
{
    sim_gpu_clear(rank);
    for (size_t i = 0; i < rank->litter_count; i++)
        free(rank->litter[i]);
    free(rank->litter);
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
    return sim_host->table(version);
}

struct sim_nic_name sim_nic_name(size_t nic)
{
    struct sim_nic_name name;

    sim_host->name_nic(nic, name.text);
    return name;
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
    return ir_environment_find(rank->environment, name);
}

static void *add_litter(struct sim_rank *rank, size_t bytes)
{
    rank->litter = sim_resize(rank->litter, rank->litter_count + 1, sizeof(*rank->litter));
    return rank->litter[rank->litter_count++] = sim_alloc(bytes);
}

/* It frees and changes nothing, since the shipped library puts arrays of its own in place. */
void sim_setenv(unsigned number, const char *name, const char *value)
{
    struct sim_rank *rank = &sim.ranks[number];
    size_t length = strlen(name), count = 0;

    while (rank->environment[count])
        count++;
    char **changed = add_litter(rank, (count + 2) * sizeof(*changed)), **end = changed;
    for (char **entry = rank->environment; *entry; entry++)
        if (strncmp(*entry, name, length) != 0 || (*entry)[length] != '=')
            *end++ = *entry;
    if (value) {
        *end = add_litter(rank, length + strlen(value) + 2);
        stpcpy(stpcpy(stpcpy(*end, name), "="), value);
    }
    rank->environment = changed;
}

struct sim_census sim_census(unsigned rank)
{
    return sim.ranks[rank].census;
}

uint64_t sim_nic_bytes(unsigned rank, size_t nic)
{
    return sim.ranks[rank].nic_states[nic].bytes;
}
