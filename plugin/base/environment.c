/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/environment.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugin/base/containers.h"

const char *ir_environment_find(char *const *environment, const char *name)
{
    size_t length = strcspn(name, "=");

    for (; environment && *environment; environment++)
        if (!strncmp(*environment, name, length) && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

/* A launcher that runs inside another's job comes before it. */
struct ir_launch ir_launch_read(char *const *environment)
{
    static const struct ir_launch names[] = {
        {"RANK", "WORLD_SIZE"},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
        {"PMI_RANK", "PMI_SIZE"},
        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    };

    for (size_t i = 0; i < IR_COUNT(names); i++) {
        const char *rank = ir_environment_find(environment, names[i].rank);
        const char *size = ir_environment_find(environment, names[i].size);
        if (rank && *rank)
            return (struct ir_launch){rank, size ? size : ""};
    }
    return (struct ir_launch){"", ""};
}

static size_t count_variables(char *const *environment)
{
    size_t count = 0;

    while (environment && environment[count])
        count++;
    return count;
}

/* Zeros, which no leak checker reports once the host has moved on to another environment. */
static void *map(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

static void publish(char **environment)
{
    __atomic_store_n(&environ, environment, __ATOMIC_RELEASE);
}

ir_status ir_environment_add(const char *const *entries, struct ir_environment_change *change,
                             struct ir_cause *why)
{
    char **before = environ;
    size_t kept = count_variables(before), missing = 0, text_bytes = 0;

    *change = (struct ir_environment_change){0};
    for (size_t i = 0; entries[i]; i++) {
        missing += !ir_environment_find(before, entries[i]);
        text_bytes += strlen(entries[i]) + 1;
    }
    if (!missing)
        return IR_OK;

    size_t array_bytes = (kept + missing + 1) * sizeof(*before);
    char **after = map(array_bytes + text_bytes);
    if (!after)
        return ir_no_memory(why);
    char *text = (char *)after + array_bytes;

    *change = (struct ir_environment_change){before, after, .kept = kept, .strings = text};
    for (size_t i = 0; i < kept; i++)
        after[i] = before[i];
    for (size_t i = 0; entries[i] && change->added < missing; i++)
        if (!ir_environment_find(after, entries[i])) {
            after[kept + change->added++] = text;
            text = stpcpy(text, entries[i]) + 1;
        }
    publish(after);
    return IR_OK;
}

static bool is_as_we_left_it(const struct ir_environment_change *change)
{
    const char *entry = change->strings;

    if (environ != change->after)
        return false;
    for (size_t i = 0; i < change->kept; i++)
        if (change->after[i] != change->before[i])
            return false;
    for (size_t i = 0; i < change->added; i++, entry += strlen(entry) + 1)
        if (change->after[change->kept + i] != entry)
            return false;
    return true;
}

static bool is_ours(const struct ir_environment_change *change, const char *entry)
{
    const char *own = change->strings;

    for (size_t i = 0; i < change->added; i++, own += strlen(own) + 1)
        if (entry == own)
            return true;
    return false;
}

/* Not unsetenv, which moves entries under a reader. With no memory, the variables stay. */
void ir_environment_take_back(const struct ir_environment_change *change)
{
    char **now = environ;

    if (!change->added)
        return;
    if (is_as_we_left_it(change)) {
        publish(change->before);
        return;
    }
    size_t count = count_variables(now);
    char **rest = map((count + 1) * sizeof(*rest));
    if (!rest)
        return;
    for (size_t i = 0, kept = 0; i < count; i++)
        if (!is_ours(change, now[i]))
            rest[kept++] = now[i];
    publish(rest);
}
