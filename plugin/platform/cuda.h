/* SPDX-License-Identifier: Apache-2.0 */
/* NVIDIA's GPUs, through the driver's library, which is found at run time. */
#ifndef IR_PLATFORM_CUDA_H
#define IR_PLATFORM_CUDA_H

#include "plugin/base/gpu.h"

/* Fails, and says why, in a build without CUDA and on a machine without a driver or a GPU. */
ir_status ir_cuda_open(struct ir_gpus **gpus, struct ir_cause *why);

#endif
