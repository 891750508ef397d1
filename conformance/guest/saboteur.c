/* SPDX-License-Identifier: Apache-2.0 */
/* The plugin at $VICTIM, with the fault that $SABOTAGE names. Sends below LARGE bytes are spared.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/abi/nccl_net.h"

enum {
    LARGE = 1024
};

/* Under another name in C, where the table is declared constant. */
__attribute__((visibility("default"))) struct nccl_net_v12 table __asm__("ncclNetPlugin_v12");

static const struct nccl_net_v12 *victim;
static const char *sabotage;

static bool strikes(const char *fault, size_t size)
{
    return size >= LARGE && !strcmp(sabotage, fault);
}

static nccl_result isend(void *comm, void *data, size_t size, int tag, void *memory, void *phandle,
                         void **request)
{
    *request = NULL;
    if (strikes("die", size))
        raise(SIGKILL);
    if (strikes("quit", size))
        _exit(EXIT_SUCCESS);
    if (strikes("fail", size))
        return NCCL_SYSTEM_ERROR;
    if (strikes("stall", size))
        return NCCL_SUCCESS;
    if (strikes("flip", size))
        ((char *)data)[size - 1] ^= 1;

    size_t sent = size - strikes("shorten", size);
    nccl_result result = victim->isend(comm, data, sent, tag, memory, phandle, request);
    /* The next attempt flips it again. */
    if (strikes("flip", size) && !*request)
        ((char *)data)[size - 1] ^= 1;
    return result;
}

static nccl_result get_properties(int device, struct nccl_properties_v12 *properties)
{
    nccl_result result = victim->get_properties(device, properties);

    if (!strcmp(sabotage, "rename"))
        properties->name = "nonesuch";
    return result;
}

__attribute__((constructor)) static void wrap_victim(void)
{
    const char *path = getenv("VICTIM");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;

    victim = library ? dlsym(library, "ncclNetPlugin_v12") : NULL;
    sabotage = getenv("SABOTAGE");
    if (!victim || !sabotage)
        abort();
    table = *victim;
    table.isend = isend;
    table.get_properties = get_properties;
}
