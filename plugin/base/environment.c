/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/environment.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const char *ir_environment_find(char *const *environment, const char *name)
{
    size_t length = strcspn(name, "=");

    for (; environment && *environment; environment++)
        if (!strncmp(*environment, name, length) && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

ir_status ir_environment_add(const char *const *entries, struct ir_environment_change *change,
                             struct ir_cause *why)
{
    char **before = environ;
    size_t kept = 0, missing = 0, text_bytes = 0;

    *change = (struct ir_environment_change){0};
    while (before && before[kept])
        kept++;
    for (size_t i = 0; entries[i]; i++) {
        missing += !ir_environment_find(before, entries[i]);
        text_bytes += strlen(entries[i]) + 1;
    }
    if (!missing)
        return IR_OK;

    /* Mapped, so that leak checkers do not report it once the host has moved on to another. */
    size_t array_bytes = (kept + missing + 1) * sizeof(*before);
    char **after = mmap(NULL, array_bytes + text_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (after == MAP_FAILED)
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
    __atomic_store_n(&environ, after, __ATOMIC_RELEASE);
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

void ir_environment_take_back(const struct ir_environment_change *change)
{
    const char *entry = change->strings;

    if (is_as_we_left_it(change) && change->added) {
        __atomic_store_n(&environ, change->before, __ATOMIC_RELEASE);
        return;
    }
    /* The host writes its environment as we run, so it can have no reader that this would harm. */
    for (size_t i = 0; i < change->added; i++, entry += strlen(entry) + 1) {
        size_t length = strcspn(entry, "=");
        char name[128];

        snprintf(name, sizeof(name), "%.*s", (int)length, entry);
        if (getenv(name) == entry + length + 1)
            unsetenv(name);
    }
}
