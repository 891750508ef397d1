/* SPDX-License-Identifier: Apache-2.0 */
/* What a stream carries. Both ends draw the same steps from the stream's name. */
#ifndef CONFORMANCE_NETNS_STEPS_H
#define CONFORMANCE_NETNS_STEPS_H

#include "conformance/nccl/net.h"

struct message {
    uint64_t identity;
    size_t size, room;
    int tag;
    uint8_t *buffer;
};

/* One receive, and the sends that fill it. */
struct step {
    int count;
    struct message messages[NET_MAX_GROUP];
};

/* With a `fixed_size` of 0, a mix of small, large and grouped messages. Sets no buffers. */
struct step step_draw(const char *stream, uint64_t number, size_t fixed_size);

#endif
