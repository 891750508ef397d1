/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/fabric/ofi/library.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "plugin/base/containers.h"
#include "plugin/fabric/ofi/defaults.h"

#define SONAME "libfabric.so.1"

static const int stolen_signals[IR_OFI_STOLEN_SIGNALS] = {SIGSEGV, SIGBUS, SIGILL,
                                                          SIGABRT, SIGINT, SIGTERM};

void ir_ofi_save_signals(struct ir_ofi_signals *saved)
{
    for (int i = 0; i < IR_OFI_STOLEN_SIGNALS; i++)
        sigaction(stolen_signals[i], NULL, &saved->actions[i]);
}

/* Loading takes long enough for another of the host's threads to install a handler of its own. */
static bool came_with_libfabric(const struct sigaction *action)
{
    static const char *const libraries[] = {"libfabric", "-fi.so", "libinfinipath", "libpsm"};
    void *handler;
    Dl_info owner;

    memcpy(&handler, &action->sa_handler, sizeof(handler));
    if (!dladdr(handler, &owner) || !owner.dli_fname)
        return false;
    for (size_t i = 0; i < IR_COUNT(libraries); i++)
        if (strstr(basename(owner.dli_fname), libraries[i]))
            return true;
    return false;
}

void ir_ofi_restore_signals(const struct ir_ofi_signals *saved)
{
    struct ir_ofi_signals now;

    ir_ofi_save_signals(&now);
    for (int i = 0; i < IR_OFI_STOLEN_SIGNALS; i++)
        if (now.actions[i].sa_handler != saved->actions[i].sa_handler &&
            came_with_libfabric(&now.actions[i]))
            sigaction(stolen_signals[i], &saved->actions[i], NULL);
}

static bool find_symbol(void *handle, const char *name, const char *version, void *function)
{
    void *symbol = dlvsym(handle, name, version);

    memcpy(function, &symbol, sizeof(symbol));
    return symbol;
}

/* libfabric reads its settings once, as it initialises, which listing them brings about. */
static void initialise(void *handle)
{
    __typeof__(fi_getparams) *get_settings;
    __typeof__(fi_freeparams) *free_settings;
    struct fi_param *settings;
    struct ir_environment_change loan;
    struct ir_cause why;
    int count;

    if (!find_symbol(handle, "fi_getparams", "FABRIC_1.0", &get_settings) ||
        !find_symbol(handle, "fi_freeparams", "FABRIC_1.0", &free_settings))
        return;
    if (ir_ofi_lend_defaults(&loan, &why))
        return;
    if (!get_settings(&settings, &count))
        free_settings(settings);
    ir_environment_take_back(&loan);
}

static void *open_library(void)
{
    struct ir_ofi_signals signals;
    void *handle = dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);

    if (handle)
        return handle;
    ir_ofi_save_signals(&signals);
    handle = dlopen(SONAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    ir_ofi_restore_signals(&signals);
    if (handle) {
        initialise(handle);
        ir_ofi_restore_signals(&signals);
    }
    return handle;
}

ir_status ir_ofi_load(struct ir_ofi_library *library, struct ir_cause *why)
{
    void *handle = open_library();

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
