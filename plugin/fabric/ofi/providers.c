/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/fabric/ofi/providers.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "plugin/base/text.h"
#include "plugin/fabric/ofi/library.h"

#define SOCKETS                                                                                    \
    .sockets = true, .fence_known = true, .receives = 32, .stripe_bytes = 1 << 20,                 \
    .split_bytes = 256 << 10, .latency_us = 20

#define EFA                                                                                        \
    .answers = "efa", .efa = true, .shares_domains = true, .errors = ir_efa_errors,                \
    .receives = 256, .max_packet = 8192, .stripe_bytes = 512 << 10, .split_bytes = 64 << 10,       \
    .latency_us = 75, .needs = "a libfabric that was built with it, and a NIC in /dev/infiniband"

/* Best first. "net" replaced "tcp" in libfabric 1.18, where it took that name. */
static const struct ir_ofi_provider providers[] = {
    {.name = "efa-direct", .fabric = "efa-direct", EFA},
    /* Each place in its queues costs a pinned buffer of 9 KiB. */
    {.name = "efa-rdm",
     .fabric = "efa",
     EFA,
     .may_emulate = true,
     .numbers_sends = true,
     .queue_depth = 1024},
    {.name = "tcp", .answers = "net", SOCKETS, .threadless = true, .max_packet = 64 << 10},
    {.name = "net", .answers = "tcp", SOCKETS, .threadless = true, .max_packet = 64 << 10},
    /* A larger packet would be read by its target, and rxm crashes if a read is cut off. */
    {.name = "tcp;ofi_rxm",
     .answers = "tcp",
     SOCKETS,
     .max_packet = 16 << 10,
     .notifies_apart = true,
     .queue_depth = 1024},
    /* A larger packet would be read by its target, later. The depth bounds what a port touches. */
    {.name = "shm",
     .needs = "about 16 MiB free in /dev/shm for each processor",
     .shared_memory = true,
     .threadless = true,
     .fence_known = true,
     .receives = 32,
     .max_packet = 4096,
     .stripe_bytes = 1 << 20,
     .split_bytes = 256 << 10,
     .queue_depth = 128,
     .latency_us = 1},
    {.receives = 32,
     .max_packet = 8192,
     .stripe_bytes = 512 << 10,
     .split_bytes = 64 << 10,
     .latency_us = 20},
};

static bool describes(const struct ir_ofi_provider *row, const struct fi_fabric_attr *offer)
{
    if (!row->fabric)
        return !strcmp(row->name, offer->prov_name);
    return !strcmp(row->answers, offer->prov_name) && !strcmp(row->fabric, offer->name);
}

const struct ir_ofi_provider *ir_ofi_provider(const struct fi_info *info)
{
    const struct ir_ofi_provider *row = providers;

    while (row->name && !describes(row, info->fabric_attr))
        row++;
    return row;
}

const char *ir_ofi_name(const struct fi_info *info)
{
    const char *name = ir_ofi_provider(info)->name;

    return name ? name : info->fabric_attr->prov_name;
}

/* "verbs" also names "verbs;ofi_rxm". */
static bool answers_to(const struct fi_info *info, const char *wanted)
{
    const char *name = ir_ofi_name(info), *other = ir_ofi_provider(info)->answers;
    size_t length = strlen(wanted);

    if (!strncasecmp(name, wanted, length) && (!name[length] || name[length] == ';'))
        return true;
    return other && !strcasecmp(other, wanted);
}

/* Lower is better. Shared memory reaches no other host, so it is only ever the last choice. */
static size_t rank_of(const struct fi_info *info)
{
    const struct ir_ofi_provider *row = ir_ofi_provider(info);

    return row->shared_memory ? SIZE_MAX : (size_t)(row - providers);
}

static const char *choose(const struct fi_info *all, const char *wanted)
{
    const struct fi_info *best = NULL;

    for (const struct fi_info *info = all; info; info = info->next)
        if ((!*wanted || answers_to(info, wanted)) && (!best || rank_of(info) < rank_of(best)))
            best = info;
    return best ? ir_ofi_name(best) : NULL;
}

static void name_providers(const struct fi_info *all, char *names, size_t size)
{
    for (const struct fi_info *info = all; info; info = info->next) {
        char word[80];
        snprintf(word, sizeof(word), " %s,", ir_ofi_name(info));
        if (!strstr(names, word))
            ir_append(names, size, "%s", word);
    }
    if (*names)
        names[strlen(names) - 1] = '\0';
}

static const char *needs_of(const char *wanted)
{
    for (const struct ir_ofi_provider *row = providers; row->name; row++)
        if (!strcasecmp(row->name, wanted) || (row->answers && !strcasecmp(row->answers, wanted)))
            return row->needs;
    return NULL;
}

static ir_status explain_no_match(const struct fi_info *all, const char *wanted,
                                  struct ir_cause *why)
{
    const char *filter = getenv("FI_PROVIDER");
    const char *asked = *wanted || !filter ? wanted : filter;
    const char *needs = needs_of(asked);
    char offered[200] = "";

    name_providers(all, offered, sizeof(offered));
    if (*wanted)
        ir_cause_set(why, "IRONRAIL_PROVIDER=%s matches no usable provider; this host has%s",
                     wanted, *offered ? offered : " none");
    else
        ir_cause_set(why, "libfabric has no usable provider, such as tcp or shm");
    if (filter && *filter)
        ir_append(why->text, sizeof(why->text), " under FI_PROVIDER=%.100s", filter);
    if (needs)
        ir_append(why->text, sizeof(why->text), "; %s needs %s", asked, needs);
    return IR_INVALID;
}

/* Frees the entries of other providers. */
static struct fi_info *keep_only(const struct ir_ofi_library *library, struct fi_info *all,
                                 const char *name)
{
    struct fi_info *kept = NULL;
    struct fi_info **end = &kept;

    for (struct fi_info *info = all, *next; info; info = next) {
        next = info->next;
        info->next = NULL;
        if (strcmp(ir_ofi_name(info), name) != 0) {
            library->freeinfo(info);
            continue;
        }
        *end = info;
        end = &info->next;
    }
    return kept;
}

ir_status ir_ofi_find(const struct ir_ofi_library *library, uint32_t api, const char *provider,
                      const struct fi_info *hints, struct fi_info **infos, struct ir_cause *why)
{
    const char *wanted = provider ? provider : "";
    struct ir_ofi_signals signals;
    struct fi_info *all = NULL;

    ir_ofi_save_signals(&signals);
    int error = library->getinfo(api, NULL, NULL, 0, hints, &all);
    ir_ofi_restore_signals(&signals);
    if (error && error != -FI_ENODATA)
        return ir_fail(why, IR_FABRIC, "fi_getinfo: %s", library->strerror(-error));

    const char *name = choose(all, wanted);
    if (name) {
        *infos = keep_only(library, all, name);
        return IR_OK;
    }
    ir_status status = explain_no_match(all, wanted, why);
    library->freeinfo(all);
    return status;
}
