/* SPDX-License-Identifier: Apache-2.0 */
/* What the back end knows of each provider. */
#ifndef IR_FABRIC_OFI_PROVIDERS_H
#define IR_FABRIC_OFI_PROVIDERS_H

#include <stdbool.h>
#include <stddef.h>

struct ir_ofi_provider {
    const char *name;    /* libfabric's; NULL in the row for all others */
    const char *answers; /* what users may also call it */
    float latency_us;
    bool sockets;        /* NICs are IP interfaces, and a closed port can leave sockets behind */
    bool shared_memory;  /* needs everything in shm.h */
    bool notifies_apart; /* see ir_ofi_write */
    bool fence_known;    /* closing a port has been seen to stop late writes */
    size_t max_packet;
    size_t stripe_bytes;
    size_t split_bytes;
    size_t queue_depth; /* overrides the provider's own, unless 0 */
};

const struct ir_ofi_provider *ir_ofi_provider(const char *name);

#endif
