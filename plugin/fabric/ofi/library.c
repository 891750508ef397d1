/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/fabric/ofi/library.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#define SONAME "libfabric.so.1"

static const int stolen_signals[IR_OFI_STOLEN_SIGNALS] = {SIGSEGV, SIGBUS, SIGILL,
                                                          SIGABRT, SIGINT, SIGTERM};

void ir_ofi_save_signals(struct ir_ofi_signals *saved)
{
    for (int i = 0; i < IR_OFI_STOLEN_SIGNALS; i++)
        sigaction(stolen_signals[i], NULL, &saved->actions[i]);
}

void ir_ofi_restore_signals(const struct ir_ofi_signals *saved)
{
    struct ir_ofi_signals now;

    ir_ofi_save_signals(&now);
    for (int i = 0; i < IR_OFI_STOLEN_SIGNALS; i++)
        if (now.actions[i].sa_handler != saved->actions[i].sa_handler)
            sigaction(stolen_signals[i], &saved->actions[i], NULL);
}

static bool find_symbol(void *handle, const char *name, const char *version, void *function)
{
    void *symbol = dlvsym(handle, name, version);

    memcpy(function, &symbol, sizeof(symbol));
    return symbol;
}

ir_status ir_ofi_load(struct ir_ofi_library *library, struct ir_cause *why)
{
    struct ir_ofi_signals signals;

    ir_ofi_save_signals(&signals);
    void *handle = dlopen(SONAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    ir_ofi_restore_signals(&signals);
    if (!handle)
        return ir_fail(why, IR_FABRIC, "cannot load libfabric 1.17 or later: %s", dlerror());

    /* A symbol's version fixes the layout of struct fi_info. These give that of IR_OFI_API. */
    bool found = find_symbol(handle, "fi_version", "FABRIC_1.0", &library->version) &&
                 find_symbol(handle, "fi_strerror", "FABRIC_1.0", &library->strerror) &&
                 find_symbol(handle, "fi_fabric", "FABRIC_1.1", &library->fabric) &&
                 find_symbol(handle, "fi_getinfo", "FABRIC_1.3", &library->getinfo) &&
                 find_symbol(handle, "fi_freeinfo", "FABRIC_1.3", &library->freeinfo) &&
                 find_symbol(handle, "fi_dupinfo", "FABRIC_1.3", &library->dupinfo);
    dlclose(handle);
    if (!found || library->version() < IR_OFI_API)
        return ir_fail(why, IR_FABRIC, SONAME " is too old: libfabric 1.17 or later is needed");
    return IR_OK;
}
