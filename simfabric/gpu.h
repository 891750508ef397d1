/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Stand-in GPUs, as tests see them. Each rank has SIM_GPUS of its own.
 *
 * Their memory faults when the CPU touches it. What a NIC writes there has landed, but is visible
 * only once a later read of that GPU has gone through the same NIC, or after the runtime's flush.
 */
#ifndef SIM_GPU_H
#define SIM_GPU_H

#include "plugin/base/gpu.h"

enum {
    SIM_GPUS = 8,
};

/* What a machine may lack, as bits of its profile's `gpu_lacks`. */
enum sim_gpu_feature {
    SIM_GPU_DRIVER = 1 << 0,
    SIM_GPU_EXPORT = 1 << 1,      /* the driver makes dmabufs */
    SIM_GPU_IMPORT = 1 << 2,      /* NICs register them */
    SIM_GPU_PEER_MEMORY = 1 << 3, /* NICs register GPU memory by its address */
    SIM_GPU_FLUSH = 1 << 4,       /* the runtime's */
    SIM_GPU_ACCESS = 1 << 5,      /* a NIC's writes reach it, rather than vanish on the bus */
    SIM_GPU_DMABUF = SIM_GPU_EXPORT | SIM_GPU_IMPORT,
};
bool sim_gpu_has(enum sim_gpu_feature feature);

/* The runtime, for the entered rank. Closing it with memory or dmabufs held is a violation. */
ir_status sim_open_gpus(struct ir_gpus **gpus, struct ir_cause *why);

/* Whole pages, zeroed, of a GPU of the entered rank. */
void *sim_gpu_allocate(int gpu, size_t length);
void sim_gpu_free(void *base);
/* Describes the allocation that holds `address`. False if there is none. */
bool sim_gpu_find(const void *address, struct ir_extent *allocation);

/* A new descriptor for whole pages of one allocation, or -1. */
int sim_gpu_export(const void *base, size_t length);
size_t sim_gpu_open_dmabufs(unsigned rank); /* descriptors, duplicates too */

/* As a running kernel copies, so it flushes nothing. Either side may be host memory. */
void sim_gpu_copy(void *to, const void *from, size_t length);
/* All that has landed, flushed or not, as a kernel that polls flags sees it. */
const void *sim_gpu_landed(const void *address);
void sim_gpu_flush(int gpu);

#endif
