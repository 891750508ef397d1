/* SPDX-License-Identifier: Apache-2.0 */
/*
 * libfabric, loaded on demand. It is not linked, because some builds take over the process's signal
 * handlers as they load, and that can only be undone by whoever is running at the time.
 */
#ifndef IR_FABRIC_OFI_LIBRARY_H
#define IR_FABRIC_OFI_LIBRARY_H

#include <rdma/fabric.h>
#include <signal.h>

#include "plugin/base/status.h"
#include "plugin/fabric/ofi/newer.h"

/* The API that we ask of all but EFA. Every later release still serves it. */
#define IR_OFI_API FI_VERSION(1, 17)

/* All else in libfabric's API is inline, except fi_allocinfo: use dupinfo(NULL). */
struct ir_ofi_library {
    uint32_t (*version)(void);
    int (*getinfo)(uint32_t version, const char *node, const char *service, uint64_t flags,
                   const struct fi_info *hints, struct fi_info **info);
    void (*freeinfo)(struct fi_info *info);
    struct fi_info *(*dupinfo)(const struct fi_info *info);
    int (*fabric)(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);
    const char *(*strerror)(int error);
};

/* EFA does RDMA by default from API 1.18 on, and takes a dmabuf from 1.20 on. */
static inline uint32_t ir_ofi_efa_api(const struct ir_ofi_library *library)
{
    return library->version() < OFI_DMABUF_API ? library->version() : OFI_DMABUF_API;
}

/* The library then stays loaded for the life of the process. */
ir_status ir_ofi_load(struct ir_ofi_library *library, struct ir_cause *why);

/*
 * Picks a provider and lists what it offers for the hints, for the caller to free with freeinfo.
 * `provider` is a name as users type it; NULL or empty picks the best that FI_PROVIDER leaves.
 */
ir_status ir_ofi_find(const struct ir_ofi_library *library, uint32_t api, const char *provider,
                      const struct fi_info *hints, struct fi_info **infos, struct ir_cause *why);

/* Brackets a call in which libfabric may install signal handlers. */
enum {
    IR_OFI_STOLEN_SIGNALS = 6
};
struct ir_ofi_signals {
    struct sigaction actions[IR_OFI_STOLEN_SIGNALS];
};
void ir_ofi_save_signals(struct ir_ofi_signals *saved);
void ir_ofi_restore_signals(const struct ir_ofi_signals *saved);

#endif
