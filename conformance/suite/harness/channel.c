/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/channel.h"

#include <stdlib.h>
#include <string.h>

enum {
    SINGLE_TAG = 3,
};

struct invitation {
    uint8_t handle[NCCL_HANDLE_BYTES];
    uint64_t identity;
};
_Static_assert(sizeof(struct invitation) <= LETTER_BYTES, "an invitation fits a letter");

static struct channel *channel_new(bool sends, uint64_t identity)
{
    struct channel *channel = malloc(sizeof(*channel));

    expect(channel, "out of memory");
    *channel = (struct channel){.sends = sends, .identity = identity};
    return channel;
}

struct channel *channel_listen(unsigned sender)
{
    struct dice dice = shared_dice(++this_rank->channels * MAX_RANKS + rank_id());
    struct invitation invitation = {.identity = dice_roll(&dice)};
    void *listener;

    expect_success("listen", proxy_listen(rank_proxy(), invitation.handle, &listener));
    rank_send(sender, &invitation, sizeof(invitation));

    struct channel *channel = channel_new(false, invitation.identity);
    channel->listener = listener;
    return channel;
}

struct channel *channel_dial(unsigned receiver)
{
    struct invitation invitation;

    rank_receive(receiver, &invitation, sizeof(invitation));
    struct channel *channel = channel_new(true, invitation.identity);
    channel->handle = malloc(NCCL_HANDLE_BYTES);
    expect(channel->handle, "out of memory");
    memcpy(channel->handle, invitation.handle, NCCL_HANDLE_BYTES);
    return channel;
}

struct channel *channel_begin(unsigned sender, unsigned receiver)
{
    return rank_id() == sender ? channel_dial(receiver) : channel_listen(sender);
}

static void drop_handle(struct channel *channel)
{
    if (channel->handle)
        explicit_bzero(channel->handle, NCCL_HANDLE_BYTES);
    free(channel->handle);
    channel->handle = NULL;
}

nccl_result channel_poll(struct channel *channel)
{
    if (channel->comm)
        return NCCL_SUCCESS;
    if (!channel->sends)
        return proxy_accept(rank_proxy(), &channel->listener, &channel->comm);

    nccl_result result = proxy_connect(rank_proxy(), channel->handle, &channel->comm);
    if (channel->comm)
        drop_handle(channel);
    return result;
}

nccl_result channel_try_connect(struct channel *channel)
{
    for (struct wait wait = wait_begin(channel->sends ? "connect" : "accept");; wait_more(&wait)) {
        nccl_result result = channel_poll(channel);
        if (result != NCCL_SUCCESS || channel->comm)
            return result;
    }
}

static bool poll_all(struct channel *const *channels, size_t count)
{
    bool connected = true;

    for (size_t i = 0; i < count; i++) {
        expect_success(channels[i]->sends ? "connect" : "accept", channel_poll(channels[i]));
        connected &= channels[i]->comm != NULL;
    }
    return connected;
}

void channels_connect(struct channel *const *channels, size_t count)
{
    await(poll_all(channels, count), "connect or accept");
}

struct channel *channel_open(unsigned sender, unsigned receiver)
{
    struct channel *channel = channel_begin(sender, receiver);

    channels_connect(&channel, 1);
    return channel;
}

void channel_close(struct channel *channel)
{
    if (channel->listener)
        proxy_close_listen(rank_proxy(), channel->listener);
    else if (channel->comm && channel->sends)
        proxy_close_send(rank_proxy(), channel->comm);
    else if (channel->comm)
        proxy_close_recv(rank_proxy(), channel->comm);
    channel_abandon(channel);
}

void channel_abandon(struct channel *channel)
{
    drop_handle(channel);
    free(channel);
}

enum poison channel_poison(const struct channel *channel)
{
    return channel->sends ? SEND_POISON : RECEIVE_POISON;
}

nccl_result channel_try_register(struct channel *channel, void *base, size_t length, void **memory)
{
    if (is_on_gpu(base))
        return proxy_register_gpu(rank_proxy(), gpu_runtime(), channel->comm, base, length, memory);
    return proxy_register(rank_proxy(), channel->comm, base, length, NCCL_PTR_HOST, memory);
}

void *channel_register(struct channel *channel, void *base, size_t length)
{
    void *memory;

    expect_success("regMr", channel_try_register(channel, base, length, &memory));
    return memory;
}

void channel_deregister(struct channel *channel, void *memory)
{
    proxy_deregister(rank_proxy(), channel->comm, memory);
}

nccl_result channel_offer(struct channel *channel, void *data, size_t size, void *memory,
                          void **request)
{
    const struct proxy_group group = {
        .count = 1, .data = {data}, .rooms = {size}, .tags = {SINGLE_TAG}, .memories = {memory}};

    if (channel->sends)
        return proxy_isend(rank_proxy(), channel->comm, data, size, SINGLE_TAG, memory, request);
    return proxy_irecv(rank_proxy(), channel->comm, &group, request);
}

void *channel_post(struct channel *channel, void *data, size_t size, void *memory)
{
    for (struct wait wait = wait_begin("a request");; wait_more(&wait)) {
        void *request;
        expect_success(channel->sends ? "isend" : "irecv",
                       channel_offer(channel, data, size, memory, &request));
        if (request)
            return request;
    }
}

nccl_result request_finish(void *request, int count, int *sizes)
{
    for (struct wait wait = wait_begin("a request to be done");; wait_more(&wait)) {
        bool done;
        nccl_result result = proxy_test(rank_proxy(), request, count, &done, sizes);
        if (result != NCCL_SUCCESS || done)
            return result;
    }
}

void *channel_begin_flush(struct channel *channel, void *data, size_t size, void *memory)
{
    const struct proxy_group group = {
        .count = 1, .data = {data}, .rooms = {size}, .memories = {memory}};
    void *request = NULL;

    if (!channel->sends && size && is_on_gpu(data))
        expect_success("iflush", proxy_iflush(rank_proxy(), channel->comm, &group, &request));
    return request;
}

void channel_flush(struct channel *channel, void *data, size_t size, void *memory)
{
    void *request = channel_begin_flush(channel, data, size, memory);

    if (request)
        expect_success("test of a flush", request_finish(request, 0, NULL));
}

void channel_move(struct channel *channel, void *data, size_t size, void *memory)
{
    uint64_t identity = channel->identity++;
    int reported = -1;

    if (channel->sends)
        message_write(data, size, identity);
    expect_success("test", request_finish(channel_post(channel, data, size, memory), 1, &reported));
    expect((size_t)reported == size, "test reported %d bytes for a message of %zu", reported, size);
    channel_flush(channel, data, size, memory);
    expect_message(data, size, identity, "a single message");
    memory_fill(data, channel_poison(channel), size);
}
