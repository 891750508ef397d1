/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What libfabric has gained since the oldest headers that we build against. Its ABI fixes these
 * numbers and layouts, so they serve whichever headers are installed.
 */
#ifndef IR_FABRIC_OFI_NEWER_H
#define IR_FABRIC_OFI_NEWER_H

#include <rdma/fi_domain.h>
#include <rdma/fi_eq.h>

/* The first API in which a dmabuf can be registered. */
#define OFI_DMABUF_API FI_VERSION(1, 20)
#define OFI_MR_DMABUF (1ULL << 40)

struct ofi_dmabuf {
    int fd;
    uint64_t offset;
    size_t length;
    void *start; /* the address of the dmabuf's first byte, not of the range's */
};

/* These two grew at their ends, and a provider goes by the API that was asked for. */
struct ofi_mr_attr {
    struct fi_mr_attr known;
    uint64_t newer[8];
};

struct ofi_cq_error {
    struct fi_cq_err_entry known;
    uint64_t newer[4];
};

enum {
    OFI_OPT_CUDA_API_PERMITTED = 10,
    OFI_OPT_SHARED_MEMORY_PERMITTED = 11,
    OFI_OPT_MAX_MSG_SIZE = 12,
    OFI_OPT_EFA = -(0xefa << 16),
    OFI_OPT_EFA_EMULATED_READ = OFI_OPT_EFA + 1,
    OFI_OPT_EFA_EMULATED_WRITE = OFI_OPT_EFA + 2,
    OFI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES = OFI_OPT_EFA + 6,
    OFI_OPT_EFA_USE_UNSOLICITED_WRITE_RECV = OFI_OPT_EFA + 8,
};

#endif
