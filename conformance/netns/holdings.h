/* SPDX-License-Identifier: Apache-2.0 */
/* What this process holds, for the soak to watch. */
#ifndef CONFORMANCE_NETNS_HOLDINGS_H
#define CONFORMANCE_NETNS_HOLDINGS_H

#include <stddef.h>

struct holdings {
    size_t heap_kib, resident_kib;
    size_t descriptors, open_ports;
    size_t closed_ports; /* ever */
};

struct holdings holdings_now(void);

#endif
