/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/cost/stream.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/base/containers.h"
#include "simfabric/sim.h"

enum {
    SLOT_BYTES = 512 << 10,
    STAMP_SPACING = 4096,
};

void give_up(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

static char last_warning[512];

static IR_PRINTF(5) void keep_warning(int level, unsigned long subsystems, const char *file,
                                      int line, const char *format, ...)
{
    va_list arguments;

    (void)subsystems, (void)file, (void)line;
    va_start(arguments, format);
    if (level == NCCL_LOG_WARN)
        vsnprintf(last_warning, sizeof(last_warning), format, arguments);
    va_end(arguments);
}

static void must(nccl_result result)
{
    if (result != NCCL_SUCCESS)
        give_up("a call failed", last_warning);
    if (sim_violation())
        give_up("the simulator's strict checks failed", sim_violation());
}

static struct proxy *enter(struct site *site)
{
    sim_enter(site->rank);
    return &site->proxy;
}

void site_open(struct site *site, unsigned rank)
{
    sim_enter(rank);
    *site = (struct site){
        .rank = rank,
        .proxy = {.net = {.version = NET_NEWEST, .table = sim_table(NET_NEWEST)},
                  .breach = give_up},
    };
    must(proxy_init(&site->proxy, 1, keep_warning));
}

struct site site_fuse(const struct site *site, const int *members, int count)
{
    struct site fused = *site;

    must(proxy_fuse(enter(&fused), members, count, &fused.proxy.device));
    return fused;
}

struct stream stream_connect(struct site *from, struct site *to)
{
    _Alignas(max_align_t) char handle[NCCL_HANDLE_BYTES];
    struct stream stream = {.sender.site = from, .receiver.site = to};
    void *listener;

    must(proxy_listen(enter(to), handle, &listener));
    while (!stream.sender.comm || !stream.receiver.comm) {
        if (!stream.sender.comm)
            must(proxy_connect(enter(from), handle, &stream.sender.comm));
        if (!stream.receiver.comm)
            must(proxy_accept(enter(to), &listener, &stream.receiver.comm));
        sim_advance(sim_profile()->latency);
    }
    return stream;
}

static void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);

    if (!memory)
        give_up("calloc", "out of memory");
    return memory;
}

static void give_slots(struct end *end, size_t bytes)
{
    end->slots = allocate(bytes);
    must(proxy_register(enter(end->site), end->comm, end->slots, bytes, NCCL_PTR_HOST,
                        &end->memory));
}

void stream_equip(struct stream *stream, size_t size, unsigned depth)
{
    stream->depth = depth;
    stream->size = size;
    stream->room = ir_max(size, SLOT_BYTES);
    stream->expected = allocate(size);
    give_slots(&stream->sender, depth * stream->room);
    give_slots(&stream->receiver, depth * stream->room);
}

static void take_slots(struct end *end)
{
    proxy_deregister(enter(end->site), end->comm, end->memory);
    free(end->slots);
}

void stream_close(struct stream *stream)
{
    take_slots(&stream->sender);
    proxy_close_send(enter(stream->sender.site), stream->sender.comm);
    take_slots(&stream->receiver);
    proxy_close_recv(enter(stream->receiver.site), stream->receiver.comm);
    free(stream->expected);
}

static char *slot_of(const struct stream *stream, const struct end *end, uint64_t message)
{
    return end->slots + message % stream->depth * stream->room;
}

static bool is_full(const struct stream *stream, const struct end *end)
{
    return end->queue.posted - end->queue.finished == stream->depth;
}

/* Each page starts with its message's number and its own, so no stale or misplaced one passes. */
static void stamp(char *slot, size_t size, uint64_t message)
{
    for (size_t at = 0; at < size; at += STAMP_SPACING) {
        uint64_t mark = (at << 32) + message + 1;
        memcpy(slot + at, &mark, ir_min(sizeof(mark), size - at));
    }
}

static bool enqueue(struct end *end, void *request)
{
    if (request)
        proxy_enqueue(&end->queue, request);
    return request;
}

bool stream_send(struct stream *stream)
{
    struct end *end = &stream->sender;
    char *slot = slot_of(stream, end, end->queue.posted);
    void *request = NULL;

    if (is_full(stream, end))
        return false;
    stamp(slot, stream->size, end->queue.posted);
    must(proxy_isend(enter(end->site), end->comm, slot, stream->size, 0, end->memory, &request));
    return enqueue(end, request);
}

bool stream_receive(struct stream *stream)
{
    struct end *end = &stream->receiver;
    struct proxy_group group = {.count = 1,
                                .data = {slot_of(stream, end, end->queue.posted)},
                                .rooms = {stream->room},
                                .memories = {end->memory}};
    void *request = NULL;

    if (is_full(stream, end))
        return false;
    must(proxy_irecv(enter(end->site), end->comm, &group, &request));
    return enqueue(end, request);
}

static bool test_oldest(const struct stream *stream, struct end *end)
{
    bool done = false;
    int size;

    if (end->queue.finished != end->queue.posted)
        must(proxy_test_oldest(enter(end->site), &end->queue, 1, &done, &size));
    if (done && (size_t)size != stream->size)
        give_up("test", "it gave a wrong size");
    return done;
}

bool stream_sent(struct stream *stream)
{
    return test_oldest(stream, &stream->sender);
}

bool stream_received(struct stream *stream)
{
    uint64_t message = stream->receiver.queue.finished;

    if (!test_oldest(stream, &stream->receiver))
        return false;
    stamp(stream->expected, stream->size, message);
    if (memcmp(stream->expected, slot_of(stream, &stream->receiver, message), stream->size) != 0)
        give_up("test", "a message arrived wrong");
    return true;
}
