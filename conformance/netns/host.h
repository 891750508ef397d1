/* SPDX-License-Identifier: Apache-2.0 */
/* What all the streams of this process share: the plugin, the clock and the log. */
#ifndef CONFORMANCE_NETNS_HOST_H
#define CONFORMANCE_NETNS_HOST_H

#include "conformance/nccl/proxy.h"

extern struct proxy proxy;

/* With `fuse`, streams use a fusion of all the plugin's devices, and otherwise its first. */
void host_start(const char *name, bool fuse);
void host_stop(void);

/* Microseconds on the monotonic clock, which network namespaces share. */
uint64_t host_now(void);

/* One line on standard error, with the time of day and the host's name. */
void host_log(const char *format, ...) IR_PRINTF(1);
#define host_fail(...) (host_log("FAILED: " __VA_ARGS__), host_abandon())
_Noreturn void host_abandon(void);

#endif
