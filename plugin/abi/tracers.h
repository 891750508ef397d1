/* SPDX-License-Identifier: Apache-2.0 */
/* Where trace events go: LTTng, NVTX and NCCL's profiler, each if it is built in. */
#ifndef IR_ABI_TRACERS_H
#define IR_ABI_TRACERS_H

#include "plugin/abi/nccl_net.h"
#include "plugin/engine/trace.h"

/* For each init. `profiler` may be NULL. */
void ir_tracers_init(nccl_profiler profiler);
/* Starts the profiler's events for a request that has just been made. Any pointer may be NULL. */
void ir_tracers_profile(struct ir_request *request, void *const *phandles, int count);

#endif
