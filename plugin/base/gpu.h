/* SPDX-License-Identifier: Apache-2.0 */
/* Memory that may be a GPU's, and all that the plugin asks of a GPU's runtime. */
#ifndef IR_BASE_GPU_H
#define IR_BASE_GPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "plugin/base/status.h"

/* A range to register. With only the first two set, it is host memory. */
struct ir_extent {
    void *base;
    size_t length;
    bool on_gpu; /* the CPU must never touch it */
    bool has_dmabuf;
    int gpu; /* the runtime's number for it */
    int dmabuf;
    uint64_t offset; /* of `base` in the dmabuf */
};

struct ir_gpus;

/* Any thread may call these, whether or not it has selected a GPU, and its selection is kept. */
struct ir_gpu_ops {
    /*
     * For a range of GPU memory that is about to be registered. It sets `gpu`, and gives the extent
     * a dmabuf of its own where it can: a duplicate of the one that it came with, or a new export.
     * If it succeeds without one, `why` says why.
     */
    ir_status (*adopt)(struct ir_gpus *gpus, struct ir_extent *extent, struct ir_cause *why);
    /* Closes that dmabuf. */
    void (*disown)(struct ir_gpus *gpus, struct ir_extent *extent);

    /* Memory that is fit to be adopted. A `gpu` of -1 is the thread's, or else one in use. */
    ir_status (*allocate)(struct ir_gpus *gpus, int gpu, size_t length, struct ir_extent *extent,
                          struct ir_cause *why);
    void (*free)(struct ir_gpus *gpus, const struct ir_extent *extent);
    /* Between host memory and that GPU's. It may wait for kernels, so a job must never call it. */
    ir_status (*copy)(struct ir_gpus *gpus, int gpu, void *to, const void *from, size_t length,
                      struct ir_cause *why);

    /* Makes visible to that GPU all that any NIC has written to it. */
    ir_status (*flush)(struct ir_gpus *gpus, int gpu, struct ir_cause *why);
    void (*close)(struct ir_gpus *gpus);
};

struct ir_gpus {
    const struct ir_gpu_ops *ops;
};

#endif
