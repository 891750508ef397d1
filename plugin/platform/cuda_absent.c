/* SPDX-License-Identifier: Apache-2.0 */
/* Takes the place of cuda.c where the Toolkit's headers are missing. */
#include "plugin/platform/cuda.h"

ir_status ir_cuda_open(struct ir_gpus **gpus, struct ir_cause *why)
{
    (void)gpus;
    return ir_fail(why, IR_FABRIC,
                   "this build has no CUDA: build again with the headers of CUDA 11.7 or later, "
                   "naming their place with -DCUDAToolkit_ROOT if need be");
}
