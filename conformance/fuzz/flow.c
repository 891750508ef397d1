/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/fuzz/flow.h"

enum {
    GUARD_BYTES = 128,
    GUARD = 0xa7,
    MOST_ROOM = 3000,
    SMALL_FROM = 16, /* a spell of small messages turns grants off, and uses up credits */
    SMALL_UNTIL = 64,
};

static size_t room_of(unsigned message)
{
    static const size_t rooms[FLOW_BUFFERS] = {MOST_ROOM, 40, 1000, 200, 1280, 8, 100, 2000};

    return rooms[message % FLOW_BUFFERS];
}

static size_t size_of(unsigned message)
{
    size_t room = room_of(message);

    if (message >= SMALL_FROM && message < SMALL_UNTIL)
        return ir_min(room, message);
    return message % 3 ? room : room / 2;
}

/* Of every four messages, the last two share a receive. */
static int tag_of(unsigned message)
{
    return message % 4 == 3;
}

static unsigned request_width(const struct flow_end *end, unsigned message)
{
    return !end->sending && message % 4 == 2 ? 2 : 1;
}

static const uint8_t *bytes_of(unsigned message)
{
    static uint8_t tape[4096];

    if (!tape[1])
        for (size_t i = 0; i < sizeof(tape); i++)
            tape[i] = (uint8_t)(i + i / 251);
    return tape + message % 1024;
}

static struct flow_buffer *buffer_of(struct flow_end *end, unsigned message)
{
    return &end->buffers[message % FLOW_BUFFERS];
}

static const uint8_t *view(const struct flow_end *end, const uint8_t *bytes)
{
    return end->on_gpu ? sim_gpu_landed(bytes) : bytes;
}

static uint8_t *allocate_guarded(const struct flow_end *end, size_t room)
{
    uint8_t filling[GUARD_BYTES + MOST_ROOM + GUARD_BYTES];
    size_t length = GUARD_BYTES + room + GUARD_BYTES;
    uint8_t *block = end->on_gpu ? sim_gpu_allocate(0, length) : malloc(length);

    require(block, "out of memory");
    sim_gpu_copy(block, memset(filling, GUARD, length), length);
    return block + GUARD_BYTES;
}

static bool is_guard(const uint8_t *bytes)
{
    return *bytes == GUARD && !memcmp(bytes, bytes + 1, GUARD_BYTES - 1);
}

static void release_buffer(struct flow_end *end, unsigned index)
{
    struct flow_buffer *buffer = &end->buffers[index];

    if (buffer->memory)
        proxy_deregister(pair_enter(end->rank), end->comm, buffer->memory);
    if (!buffer->bytes)
        return;
    const uint8_t *bytes = view(end, buffer->bytes);
    require(is_guard(bytes - GUARD_BYTES) && is_guard(bytes + room_of(index)),
            "rank %u wrote outside a buffer", end->rank);
    (end->on_gpu ? sim_gpu_free : free)(buffer->bytes - GUARD_BYTES);
}

void flow_close_end(struct flow_end *end)
{
    uint64_t began = sim_now();

    if (end->closed)
        return;
    end->closed = true;
    for (unsigned index = 0; index < FLOW_BUFFERS; index++)
        release_buffer(end, index);
    if (end->comm)
        (end->sending ? proxy_close_send : proxy_close_recv)(pair_enter(end->rank), end->comm);
    pair_require_prompt("closing a comm", began);
}

void flow_close(struct flow *flow)
{
    flow_close_end(&flow->sender);
    flow_close_end(&flow->receiver);
    if (flow->listener)
        proxy_close_listen(pair_enter(flow->receiver.rank), flow->listener);
    flow->listener = NULL;
}

static bool succeeded(struct flow_end *end, nccl_result result)
{
    if (result == NCCL_SUCCESS)
        return true;
    end->failed = true;
    flow_close_end(end);
    return false;
}

void flow_open(struct flow *flow, unsigned from, unsigned to, unsigned messages)
{
    *flow = (struct flow){.messages = (unsigned)ir_round_up(messages, 4),
                          .sender = {.rank = from, .sending = true},
                          .receiver = {.rank = to}};
    if (!succeeded(&flow->receiver, proxy_listen(pair_enter(to), flow->handle, &flow->listener)))
        flow_close(flow);
}

static bool try_to_open(struct flow *flow, struct flow_end *end)
{
    struct proxy *proxy = pair_enter(end->rank);
    nccl_result result = end->sending ? proxy_connect(proxy, flow->handle, &end->comm)
                                      : proxy_accept(proxy, &flow->listener, &end->comm);

    for (unsigned index = 0; end->comm && !result && index < FLOW_BUFFERS; index++) {
        struct flow_buffer *buffer = &end->buffers[index];

        buffer->bytes = allocate_guarded(end, room_of(index));
        result = proxy_register(proxy, end->comm, buffer->bytes, room_of(index),
                                end->on_gpu ? NCCL_PTR_CUDA : NCCL_PTR_HOST, &buffer->memory);
    }
    return !succeeded(end, result) || end->comm;
}

static nccl_result post_send(struct flow_end *end, unsigned message)
{
    struct flow_buffer *buffer = buffer_of(end, message);

    memcpy(buffer->bytes, bytes_of(message), size_of(message));
    return proxy_isend(pair_enter(end->rank), end->comm, buffer->bytes, size_of(message),
                       tag_of(message), buffer->memory, &buffer->request);
}

static nccl_result post_receive(struct flow_end *end, unsigned first)
{
    struct proxy_group group = {.count = (int)request_width(end, first),
                                .optional = !end->on_gpu && first % FLOW_BUFFERS == 4};

    for (int i = 0; i < group.count; i++) {
        group.data[i] = buffer_of(end, first + i)->bytes;
        group.memories[i] = buffer_of(end, first + i)->memory;
        group.rooms[i] = room_of(first + i);
        group.tags[i] = tag_of(first + i);
    }
    return proxy_irecv(pair_enter(end->rank), end->comm, &group, &buffer_of(end, first)->request);
}

static bool post(struct flow_end *end, unsigned messages)
{
    unsigned next = end->posted + request_width(end, end->posted);

    if (next > ir_min(messages, end->finished + FLOW_BUFFERS) ||
        !succeeded(end, (end->sending ? post_send : post_receive)(end, end->posted)) ||
        !buffer_of(end, end->posted)->request)
        return false;
    end->posted = next;
    return true;
}

static void check_message(struct flow_end *end, unsigned message, size_t size)
{
    require(size <= room_of(message), "a size of %zu for a buffer of %zu", size, room_of(message));
    if (end->sending || !pair_deceived)
        require(size == size_of(message) &&
                    !memcmp(view(end, buffer_of(end, message)->bytes), bytes_of(message), size),
                "message %u is not intact on rank %u", message, end->rank);
}

static bool test_oldest(struct flow_end *end)
{
    unsigned count = request_width(end, end->finished);
    void *request = buffer_of(end, end->finished)->request;
    int sizes[2];
    bool done;

    if (end->finished == end->posted ||
        !succeeded(end, proxy_test(pair_enter(end->rank), request, (int)count, &done, sizes)) ||
        !done)
        return false;
    for (unsigned i = 0; i < count; i++)
        check_message(end, end->finished++, (size_t)sizes[i]);
    return true;
}

static bool advance_end(struct flow *flow, struct flow_end *end)
{
    bool advanced = false;

    if (end->closed)
        return false;
    if (!end->comm)
        return try_to_open(flow, end);
    while (!end->closed && (post(end, flow->messages) || (!end->closed && test_oldest(end))))
        advanced = true;
    if (end->finished == flow->messages)
        flow_close_end(end);
    return advanced;
}

bool flow_advance(struct flow *flow)
{
    bool advanced = advance_end(flow, &flow->sender);

    return advance_end(flow, &flow->receiver) || advanced;
}
