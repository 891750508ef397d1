/* SPDX-License-Identifier: Apache-2.0 */
/* The plugin at $VICTIM with only its v8 table, which has no virtual devices. */
#include <dlfcn.h>
#include <stdlib.h>

#include "plugin/abi/nccl_net.h"

/* Under another name in C, where the table is declared constant. */
__attribute__((visibility("default"))) struct nccl_net_v8 table __asm__("ncclNetPlugin_v8");

__attribute__((constructor)) static void copy_table(void)
{
    const char *path = getenv("VICTIM");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    const struct nccl_net_v8 *old = library ? dlsym(library, "ncclNetPlugin_v8") : NULL;

    if (!old)
        abort();
    table = *old;
}
