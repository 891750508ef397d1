/* SPDX-License-Identifier: Apache-2.0 */
/* The suite's own GPU memory: the stand-in's on the simulator, and otherwise from CUDA's driver. */
#ifndef SUITE_HARNESS_GPU_H
#define SUITE_HARNESS_GPU_H

#include "plugin/base/gpu.h"

struct ir_gpus *gpu_runtime(void);
/* Frees what ranks that were killed have left, and closes the runtime. */
void gpu_finish(void);

void *gpu_allocate(int gpu, size_t length);
void gpu_free(void *base);
bool is_on_gpu(const void *address);

/*
 * Bytes that the CPU may touch: host memory itself, or else a copy, which is filled if it is lent
 * for reading, and written back if it is lent for writing.
 */
enum access {
    READING,
    WRITING,
};
struct loan {
    uint8_t *bytes;
    void *address;
    size_t length;
    enum access access;
};
struct loan memory_borrow(const void *address, size_t length, enum access access);
void memory_return(struct loan loan);

/* memset, for any memory. */
void memory_fill(void *address, int byte, size_t length);

#endif
