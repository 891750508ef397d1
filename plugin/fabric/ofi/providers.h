/* SPDX-License-Identifier: Apache-2.0 */
/* What the back end knows of each provider. */
#ifndef IR_FABRIC_OFI_PROVIDERS_H
#define IR_FABRIC_OFI_PROVIDERS_H

#include <rdma/fabric.h>
#include <stdbool.h>
#include <stddef.h>

/* One of a provider's own error numbers. */
struct ir_ofi_error {
    int number;
    bool of_a_peer; /* it says nothing against the port that reports it */
    bool fatal;     /* to the port, even if it is reported for one operation */
    const char *text;
};

extern const struct ir_ofi_error ir_efa_errors[]; /* ends with an empty row */

struct ir_ofi_provider {
    const char *name;    /* libfabric's, unless `fabric` is set; NULL in the row for all others */
    const char *fabric;  /* one of several, of the provider that `answers` names */
    const char *answers; /* what users may also call it */
    const char *needs;   /* of a host, or libfabric hides it with no word of why */
    float latency_us;
    bool sockets;        /* NICs are IP interfaces, and a closed port can leave sockets behind */
    bool shared_memory;  /* needs everything in shm.h */
    bool notifies_apart; /* see ir_ofi_write_silently */
    bool threadless;     /* takes no GPU memory, and never starts a thread on a polled domain */
    bool fence_known;    /* closing a port has been seen to stop late writes */
    bool efa;            /* needs everything in efa.c, and an event queue */
    bool shares_domains; /* closing an endpoint and its registrations is fence enough */
    bool may_emulate;    /* writes may be built from sends and reads; see linger.c */
    bool numbers_sends;  /* a failed one holds up the rest for good, and so does a new count */
    const struct ir_ofi_error *errors;
    size_t receives; /* that a control port starts with */
    size_t max_packet;
    size_t stripe_bytes;
    size_t split_bytes;
    size_t queue_depth; /* caps the provider's own, unless 0 */
};

const struct ir_ofi_provider *ir_ofi_provider(const struct fi_info *info);
const char *ir_ofi_name(const struct fi_info *info); /* tells a provider's fabrics apart */

#endif
