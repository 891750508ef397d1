/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The shipped library in the simulated world. Each rank loads a copy of the very file, which
 * reaches the efa provider through the real libfabric. Only the copy's imports of libc's clock,
 * sleep, randomness, identity, environment, allocator and threads are bound to the world instead.
 */
#ifndef SIM_SHIPPED_SHIPPED_H
#define SIM_SHIPPED_SHIPPED_H

#include "simfabric/machine/machine.h"

/*
 * Every world that starts from now on, in this process or a child, runs `library` on that machine,
 * and must have the efa profile. A rank with N NICs has the machine's first N. sim_policy does
 * nothing there. `providers` is the directory of the provider's module, and `cuda` the stand-in
 * driver. Call it before libfabric is loaded. The machine's tree is removed when this process
 * exits.
 */
ir_status sim_use_shipped(const char *library, const char *providers, const char *cuda,
                          const struct sim_machine *machine, struct ir_cause *why);

/* Before 1.18 libfabric cannot be kept from calling CUDA, so the plugin gives it no GPU memory. */
bool sim_libfabric_takes_gpu_memory(void);
/* Of that machine. */
bool sim_nics_keep_lines_whole(void);

#endif
