/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/netns/stream.h"

#include <inttypes.h>
#include <string.h>

#include "conformance/netns/host.h"
#include "plugin/base/containers.h"

void stream_close(struct stream *stream)
{
    if (stream->memory)
        proxy_deregister(&proxy, stream->comm, stream->memory);
    /* Whatever lands from here on is late. */
    if (stream->finished != stream->begun) {
        ring_audit(&stream->ring);
        ring_release_all(&stream->ring);
    }
    if (stream->comm)
        (stream->sending ? proxy_close_send : proxy_close_recv)(&proxy, stream->comm);
    if (stream->listener)
        proxy_close_listen(&proxy, stream->listener);
    stream->memory = stream->comm = stream->listener = NULL;
    stream->state = STREAM_CLOSED;
}

static bool succeeded(struct stream *stream, const char *call, nccl_result result)
{
    if (result == NCCL_SUCCESS)
        return true;
    ring_audit(&stream->ring); /* a late write may be the cause */
    if (!stream->may_fail)
        host_fail("%s: %s returned %d at step %" PRIu64, stream->name, call, result,
                  stream->finished);
    host_log("%s: %s returned %d, as it may", stream->name, call, result);
    stream_close(stream);
    stream->state = STREAM_FAILED;
    return false;
}

static void begin(struct stream *stream, uint8_t poison)
{
    if (!stream->ring.base)
        ring_map(&stream->ring, stream->name, poison);
    stream->state = STREAM_CONNECTING;
}

void stream_listen(struct stream *stream)
{
    begin(stream, RECEIVE_POISON);
    succeeded(stream, "listen", proxy_listen(&proxy, stream->handle, &stream->listener));
}

void stream_connect(struct stream *stream)
{
    begin(stream, SEND_POISON);
    stream->sending = true;
}

static bool try_to_open(struct stream *stream)
{
    nccl_result result = stream->sending ? proxy_connect(&proxy, stream->handle, &stream->comm)
                                         : proxy_accept(&proxy, &stream->listener, &stream->comm);

    if (!succeeded(stream, stream->sending ? "connect" : "accept", result) || !stream->comm)
        return false;
    stream->state = STREAM_OPEN;
    stream->last_finish = host_now();
    return succeeded(stream, "regMr",
                     proxy_register(&proxy, stream->comm, stream->ring.base, RING_BYTES,
                                    NCCL_PTR_HOST, &stream->memory));
}

static void begin_step(struct stream *stream)
{
    struct step *step = &stream->steps[stream->begun % PROXY_STEPS];

    *step = step_draw(stream->name, stream->begun++, stream->fixed_size);
    for (int i = 0; i < step->count; i++) {
        struct message *message = &step->messages[i];

        message->buffer = ring_take(&stream->ring, message->room);
        if (stream->sending)
            memcpy(message->buffer, message_bytes(message->identity), message->size);
    }
    stream->unposted = stream->sending ? step->count : 1;
}

static nccl_result post_send(struct stream *stream, const struct step *step, void **request)
{
    const struct message *message = &step->messages[step->count - stream->unposted];

    return proxy_isend(&proxy, stream->comm, message->buffer, message->size, message->tag,
                       stream->memory, request);
}

/* Buffers are listed last first, so that only their tags can match them with the sends. */
static nccl_result post_receive(struct stream *stream, const struct step *step, void **request)
{
    struct proxy_group group = {.count = step->count};

    for (int i = 0; i < step->count; i++) {
        const struct message *message = &step->messages[step->count - 1 - i];

        group.data[i] = message->buffer;
        group.rooms[i] = message->room;
        group.tags[i] = message->tag;
        group.memories[i] = stream->memory;
    }
    return proxy_irecv(&proxy, stream->comm, &group, request);
}

static bool post(struct stream *stream)
{
    void *request;

    if (!stream->unposted) {
        if (stream->begun >= ir_min(stream->limit, stream->finished + PROXY_STEPS))
            return false;
        begin_step(stream);
    }
    const struct step *step = &stream->steps[(stream->begun - 1) % PROXY_STEPS];
    nccl_result result = (stream->sending ? post_send : post_receive)(stream, step, &request);

    if (!succeeded(stream, stream->sending ? "isend" : "irecv", result) || !request)
        return false;
    proxy_enqueue(&stream->queue, request);
    stream->unposted--;
    return true;
}

static void finish_message(struct stream *stream, const struct message *message, int reported)
{
    if ((size_t)reported != message->size)
        host_fail("%s: test gave a size of %d for %zu at step %" PRIu64, stream->name, reported,
                  message->size, stream->finished);
    if (!stream->sending)
        ring_check_message(&stream->ring, message->buffer, message->size, message->identity);
    ring_release(&stream->ring, message->buffer, message->size, message->room);
    stream->bytes += message->size;
}

static void finish_step(struct stream *stream)
{
    uint64_t now = host_now();

    stream->longest_stall = ir_max(stream->longest_stall, now - stream->last_finish);
    stream->last_finish = now;
    stream->finished++;
    stream->settled = 0;
}

static bool test_oldest(struct stream *stream)
{
    const struct step *step = &stream->steps[stream->finished % PROXY_STEPS];
    int count = stream->sending ? 1 : step->count, sizes[NET_MAX_GROUP];
    bool done;

    if (stream->queue.finished == stream->queue.posted ||
        !succeeded(stream, "test",
                   proxy_test_oldest(&proxy, &stream->queue, count, &done, sizes)) ||
        !done)
        return false;
    for (int i = 0; i < count; i++)
        finish_message(stream, &step->messages[stream->settled++], sizes[count - 1 - i]);
    if (stream->settled == step->count)
        finish_step(stream);
    return true;
}

bool stream_advance(struct stream *stream)
{
    bool advanced = stream->state == STREAM_CONNECTING && try_to_open(stream);

    advanced |= stream->state == STREAM_OPEN && post(stream);
    advanced |= stream->state == STREAM_OPEN && test_oldest(stream);
    if (stream->state == STREAM_OPEN && stream->ending && stream->finished == stream->limit)
        stream_close(stream);
    return advanced;
}

uint64_t stream_take_stall(struct stream *stream)
{
    uint64_t longest = ir_max(stream->longest_stall, host_now() - stream->last_finish);

    stream->longest_stall = 0;
    return longest;
}
