/* SPDX-License-Identifier: Apache-2.0 */
/* One end of a connection between two ranks, from its handle to its close. */
#ifndef SUITE_HARNESS_CHANNEL_H
#define SUITE_HARNESS_CHANNEL_H

#include "conformance/suite/harness/arena.h"
#include "conformance/suite/harness/rank.h"

/* The usual parts in a case of two ranks. */
enum {
    SENDER = 0,
    RECEIVER = 1,
};

struct channel {
    bool sends;
    uint64_t identity; /* both ends make the contents of messages from it, and move it on in step */
    uint8_t *handle;   /* the connector's copy, which NCCL frees when connect ends */
    void *listener;
    void *comm;
};

/* Dialling waits for the handle, so a rank that does both must listen first. */
struct channel *channel_listen(unsigned sender);
struct channel *channel_dial(unsigned receiver);
/* Whichever of those two is this rank's part. */
struct channel *channel_begin(unsigned sender, unsigned receiver);

/* One call of connect or accept, unless there is a comm already. */
nccl_result channel_poll(struct channel *channel);
nccl_result channel_try_connect(struct channel *channel);
/* Polls them in turn, and each only until it has its comm. */
void channels_connect(struct channel *const *channels, size_t count);
struct channel *channel_open(unsigned sender, unsigned receiver);

/* Closes the comm or the listener, if there is one. */
void channel_close(struct channel *channel);
/* Leaves the plugin's objects open, for finalize to find. */
void channel_abandon(struct channel *channel);

enum poison channel_poison(const struct channel *channel);
nccl_result channel_try_register(struct channel *channel, void *base, size_t length, void **memory);
void *channel_register(struct channel *channel, void *base, size_t length);
void channel_deregister(struct channel *channel, void *memory);

/* Single messages, for cases that choose their own buffers. Each is a send or a receive. */
nccl_result channel_offer(struct channel *channel, void *data, size_t size, void *memory,
                          void **request);
void *channel_post(struct channel *channel, void *data, size_t size, void *memory);
nccl_result request_finish(void *request, int count, int *sizes);
/* Of one buffer that was received. The first gives a request, or NULL if there is no need. */
void *channel_begin_flush(struct channel *channel, void *data, size_t size, void *memory);
void channel_flush(struct channel *channel, void *data, size_t size, void *memory);
/* Moves one message, checks it and poisons the buffer again. */
void channel_move(struct channel *channel, void *data, size_t size, void *memory);

#endif
