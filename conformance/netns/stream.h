/* SPDX-License-Identifier: Apache-2.0 */
/* One end of a comm that carries checked messages for as long as it is allowed to. */
#ifndef CONFORMANCE_NETNS_STREAM_H
#define CONFORMANCE_NETNS_STREAM_H

#include "conformance/nccl/proxy.h"
#include "conformance/netns/ring.h"
#include "conformance/netns/steps.h"

enum stream_state {
    STREAM_CONNECTING,
    STREAM_OPEN,
    STREAM_CLOSED,
    STREAM_FAILED,
};

struct stream {
    char name[32];
    size_t fixed_size; /* or 0 for a mix */
    uint64_t limit;    /* no step from this one on is begun */
    bool sending;
    bool ending;   /* closes once it has reached its limit */
    bool may_fail; /* otherwise an error ends the process */

    enum stream_state state;
    uint8_t handle[NCCL_HANDLE_BYTES];
    void *listener, *comm, *memory;
    struct ring ring;
    struct proxy_queue queue;
    struct step steps[PROXY_STEPS];
    uint64_t begun, finished; /* steps */
    int unposted;             /* requests that the newest step has yet to make */
    int settled;              /* messages of the oldest step that are done */

    uint64_t bytes;                      /* in finished steps */
    uint64_t last_finish, longest_stall; /* microseconds */
};

/* The caller has set the name and the size, and to connect also the handle. */
void stream_listen(struct stream *stream);
void stream_connect(struct stream *stream);

/* Makes the calls that are due. False if nothing came of them. */
bool stream_advance(struct stream *stream);

/* With steps under way this is NCCL's abort: the memory is deregistered, and then reused. */
void stream_close(struct stream *stream);

/* The longest time without a finished step since the last call, a stall in progress included. */
uint64_t stream_take_stall(struct stream *stream);

#endif
