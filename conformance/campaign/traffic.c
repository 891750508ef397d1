/* SPDX-License-Identifier: Apache-2.0 */
/* Requests. Both ends derive each message from its place in the stream. */
#include <inttypes.h>

#include "conformance/campaign/draw.h"
#include "conformance/campaign/job.h"
#include "conformance/campaign/trace.h"

struct message {
    const uint8_t *bytes;
    size_t size, room;
    int tag;
};

static struct dice dice_of(const struct stream *stream, uint64_t receive, unsigned part)
{
    return dice_from(job.scenario->settings.seed,
                     stream->plan->salt << 40 ^ stream->plan->chained << 39 ^ receive << 4 ^ part);
}

static unsigned group_size(const struct stream *stream, uint64_t receive)
{
    struct dice dice = dice_of(stream, receive, NET_MAX_GROUP);

    return 1 + dice_below(&dice, stream->plan->group);
}

static struct message message_of(const struct stream *stream, uint64_t receive, unsigned member)
{
    const struct stream_plan *plan = stream->plan;
    struct dice dice = dice_of(stream, receive, member);
    struct message message = {.bytes = message_bytes(dice_roll(&dice)), .tag = (int)member + 1};
    uint64_t span = plan->most - plan->least;

    span = DRAW_ONE_OF(&dice, 0, span / 16, span, span, span, span);
    message.size = plan->least + draw_between(&dice, 0, span);
    if (receive >= planned_receives(stream))
        message.size = plan->most;
    message.room = dice_one_in(&dice, 4) ? message.size : plan->most;
    return message;
}

static nccl_result post_send(struct end *end, struct request *request)
{
    unsigned members = group_size(end->stream, end->receives);

    /* The sends of a group come in any order of tags. */
    request->first = (end->member + end->receives) % members;
    request->count = 1;
    request->buffers[0] = buffer_take(end);

    struct message message = message_of(end->stream, end->receives, request->first);
    uint8_t *data = request->buffers[0]->bytes;
    buffer_write(request->buffers[0], message.bytes, message.size);
    nccl_result result = proxy_isend(&end->rank->proxy, end->comm, data, message.size, message.tag,
                                     end->memory, &request->handle);
    if (result == NCCL_SUCCESS && request->handle) {
        end->member = (end->member + 1) % members;
        end->receives += !end->member;
    }
    return result;
}

static nccl_result post_receive(struct end *end, struct request *request)
{
    struct proxy_group group = {.count = (int)group_size(end->stream, end->receives)};

    request->count = (unsigned)group.count;
    for (unsigned i = 0; i < request->count; i++) {
        struct message message = message_of(end->stream, end->receives, i);
        request->buffers[i] = buffer_take(end);
        group.data[i] = request->buffers[i]->bytes;
        group.rooms[i] = message.room;
        group.tags[i] = message.tag;
        group.memories[i] = end->memory;
    }
    nccl_result result = proxy_irecv(&end->rank->proxy, end->comm, &group, &request->handle);
    end->receives += result == NCCL_SUCCESS && request->handle;
    return result;
}

static void give_back(const struct end *end, const struct request *request)
{
    for (unsigned i = 0; i < request->count; i++)
        buffer_give_back(end, request->buffers[i]);
}

nccl_result traffic_post(struct end *end, bool *moved)
{
    struct request *request = &end->requests[end->posted % end->room];

    *request = (struct request){.receive = end->receives};
    nccl_result result = (end->side == SENDER ? post_send : post_receive)(end, request);
    *moved = result == NCCL_SUCCESS && request->handle;
    if (*moved)
        trace_request(end, end->posted++, "b");
    else
        give_back(end, request);
    return result;
}

static void check_message(const struct end *end, const struct request *request, unsigned index,
                          int size)
{
    struct message message = message_of(end->stream, request->receive, request->first + index);

    if (size < 0 || (size_t)size != message.size)
        job_fail(ORACLE_INTACT, "%s was told of %d bytes, not %zu, in receive %" PRIu64,
                 end_name(end).text, size, message.size, request->receive);
    buffer_expect_message(request->buffers[index], message.bytes, message.size);
    if (end->side == RECEIVER) {
        job.verdict->messages++;
        job.verdict->bytes += message.size;
    }
}

static void retire_oldest(struct end *end)
{
    give_back(end, &end->requests[end->done % end->room]);
    sim_digest_add(end->done);
    trace_request(end, end->done++, "e");
}

static nccl_result begin_flush(struct end *end, struct request *request)
{
    struct proxy_group group = {.count = (int)request->count};
    size_t total = 0;

    for (unsigned i = 0; i < request->count; i++) {
        group.data[i] = request->buffers[i]->bytes;
        total += group.rooms[i] = (size_t)request->sizes[i];
        group.memories[i] = end->memory;
    }
    request->flushing = true;
    request->handle = NULL;
    return total ? proxy_iflush(&end->rank->proxy, end->comm, &group, &request->handle)
                 : NCCL_SUCCESS;
}

nccl_result traffic_test(struct end *end, bool *moved, const char **call)
{
    struct request *request = &end->requests[end->done % end->room];
    int count = request->flushing ? 0 : (int)request->count;
    nccl_result result =
        proxy_test(&end->rank->proxy, request->handle, count, moved, request->sizes);

    *call = "test";
    if (*moved && end->side == RECEIVER && end->pool->on_gpu && !request->flushing) {
        *call = "iflush";
        result = begin_flush(end, request);
        *moved = result == NCCL_SUCCESS && !request->handle;
        job_nudge(end->rank);
    }
    if (!*moved)
        return result;
    for (unsigned i = 0; i < request->count; i++)
        check_message(end, request, i, request->sizes[i]);
    retire_oldest(end);
    return result;
}

void traffic_abandon(struct end *end)
{
    while (end->done < end->posted)
        retire_oldest(end);
}
