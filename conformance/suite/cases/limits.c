/* SPDX-License-Identifier: Apache-2.0 */
/* As much as the plugin promises to take, and what happens beyond that. */
#include <string.h>

#include "conformance/suite/cases/cases.h"

static void thirty_two_receives_can_be_open(void)
{
    struct flow *flow = flow_open_and_fill(
        &(struct plan){SIZES(16 * KIB, 200), .receives = 64, .depth = NCCL_MAX_REQUESTS});

    flow_finish(flow);
    flow_close(flow);
}

static void request_beyond_the_limit_is_put_off(void)
{
    const struct plan plan = {SIZES(10 * KIB), .receives = 2 * IR_MAX_RECVS, .group = IR_MAX_GROUP,
                              .depth = IR_MAX_RECVS};
    struct flow *flow = flow_open(SENDER, RECEIVER, &plan);
    unsigned limit = rank_id() == SENDER ? IR_MAX_SENDS : IR_MAX_RECVS;
    void *request;

    flow_post(flow);
    expect(flow->queue.posted == limit, "only %zu of %u requests were taken",
           (size_t)flow->queue.posted, limit);
    expect_success("one request more",
                   channel_offer(flow->channel, flow->pool.base, 1, flow->memory, &request));
    expect(!request, "a request beyond the limit of %u was taken", limit);
    flow_finish(flow);
    flow_close(flow);
}

/* With another plugin the error may show at one end only, which then tells the other to give up. */
static nccl_result await_outcome(struct channel *channel, void *data, size_t size, void *memory,
                                 int *reported)
{
    const unsigned peer = 1 - rank_id();
    nccl_result result = NCCL_SUCCESS, peers_result;
    void *request = NULL;
    bool done = false;

    for (struct wait wait = wait_begin("an outcome");
         result == NCCL_SUCCESS && !done && !rank_has_letter(peer); wait_more(&wait))
        result = request ? proxy_test(rank_proxy(), request, 1, &done, reported)
                         : channel_offer(channel, data, size, memory, &request);
    if (stage.target.foreign && (result != NCCL_SUCCESS || !channel->sends))
        rank_send(peer, &result, sizeof(result));
    rank_barrier();
    if (rank_has_letter(peer))
        rank_receive(peer, &peers_result, sizeof(peers_result));
    rank_barrier();
    return result;
}

/* Returns how this end's request ended. Only the room may have changed. */
static nccl_result send_too_much(size_t size, size_t room, int *reported)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(2 * size, channel_poison(channel));
    void *memory = channel_register(channel, arena.base, arena.length);
    size_t length = channel->sends ? size : room;

    if (channel->sends)
        message_write(arena.base, size, size);
    nccl_result result = await_outcome(channel, arena.base, length, memory, reported);
    channel_deregister(channel, memory);
    channel_close(channel);
    expect_poison(arena.base + length, arena.length - length, arena.poison,
                  "the bytes after a buffer that was too small");
    memory_fill(arena.base, arena.poison, length);
    arena_release(arena);
    return result;
}

/* NCCL's own transports disagree on whether this is an error, but neither overruns. */
static void oversized_send_stays_inside_the_receive(void)
{
    for (size_t room = 64; room <= 64 * KIB; room *= KIB) {
        int reported = 0;
        if (send_too_much(room + room / 2, room, &reported) == NCCL_SUCCESS &&
            rank_id() == RECEIVER)
            expect((size_t)reported <= room, "test reported %d bytes in a buffer of %zu", reported,
                   room);
    }
}

static void oversized_send_is_an_error_naming_both_sizes(void)
{
    int reported;
    nccl_result result = send_too_much(512 * KIB, 64 * KIB, &reported);

    expect_refusal("a large message", result, NCCL_INVALID_USAGE, "524288", "65536", "peer");
    /* A small send is done once it is copied, which may be before the mistake is known. */
    result = send_too_much(65, 64, &reported);
    if (rank_id() == RECEIVER || result != NCCL_SUCCESS)
        expect_refusal("a small message", result, NCCL_INVALID_USAGE, "65", "64", "peer");
    connect_and_carry(&sampler);
}

static void largest_message_fits_and_one_byte_more_is_refused(void)
{
    void *request;

    /* The simulator plays a provider with small writes, and real ones get the full gigabyte. */
    if (on_simulator())
        sim_profile()->caps.max_write = MIB;
    rank_start();
    size_t largest = rank_properties(0).max_p2p_bytes;
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(largest + KIB, channel_poison(channel));
    void *memory = channel_register(channel, arena.base, arena.length);

    if (channel->sends)
        expect_refusal("isend", channel_offer(channel, arena.base, largest + 1, memory, &request),
                       NCCL_INVALID_ARGUMENT, ANY_WORDS);
    channel_move(channel, arena.base + 1, largest, memory);
    channel_deregister(channel, memory);
    arena_release(arena);
    channel_close(channel);
}

static void registration_beyond_4_gib_is_reached(void)
{
    const size_t span = 5 * GIB, size = 300 * KIB;
    struct channel *channel = channel_open(SENDER, RECEIVER);
    uint8_t *base = pages_map(NULL, span);
    void *memory = channel_register(channel, base, span);
    enum poison poison = channel_poison(channel);

    /* An offset that was cut to 32 bits would land in the low range. */
    memset(base, poison, 2 * size);
    memset(base + 4 * GIB, poison, 2 * size);
    channel_move(channel, base + 4 * GIB + 1, size, memory);
    channel_deregister(channel, memory);
    expect_poison(base, 2 * size, poison, "the start of the registration");
    expect_poison(base + 4 * GIB, 2 * size, poison, "the bytes round a buffer");
    pages_unmap(base, span);
    channel_close(channel);
}

static void expect_groups_refused(struct flow *flow)
{
    const int counts[] = {0, -1, IR_MAX_GROUP + 1};
    struct proxy_group group = {0};
    void *request;

    for (int i = 0; i <= IR_MAX_GROUP; i++) {
        group.data[i] = flow->pool.base;
        group.rooms[i] = 1;
        group.memories[i] = flow->memory;
    }
    for (size_t i = 0; i < IR_COUNT(counts); i++) {
        group.count = counts[i];
        expect_refusal("irecv", proxy_irecv(rank_proxy(), flow->channel->comm, &group, &request),
                       NCCL_INVALID_ARGUMENT, ANY_WORDS);
    }
}

static void bad_request_is_refused_and_the_comm_goes_on(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &sampler);
    uint8_t *end = flow->pool.base + flow->pool.length;
    const struct {
        const char *what;
        void *data;
        size_t size;
        void *memory;
    } requests[] = {
        {"a request with no memory handle", flow->pool.base, 64 * KIB, NULL},
        {"a request that ends after its registration", end - 64 * KIB, 64 * KIB + 1, flow->memory},
        {"a request outside its registration", end + MIB, 64 * KIB, flow->memory},
        {"a request larger than any message", flow->pool.base, INT_MAX, flow->memory},
    };
    void *request;

    for (size_t i = 0; i < IR_COUNT(requests); i++)
        expect_refusal(requests[i].what,
                       channel_offer(flow->channel, requests[i].data, requests[i].size,
                                     requests[i].memory, &request),
                       NCCL_INVALID_ARGUMENT, ANY_WORDS);
    if (rank_id() == RECEIVER)
        expect_groups_refused(flow);
    flow_finish(flow);
    flow_close(flow);
}

static void listener_beyond_the_limit_is_refused(void)
{
    static void *listeners[IR_MAX_COMMS + 1];
    uint8_t handle[NCCL_HANDLE_BYTES];
    struct channel *ends[2];

    for (size_t i = 0; i < IR_MAX_COMMS; i++)
        expect_success("listen", proxy_listen(rank_proxy(), handle, &listeners[i]));
    expect_refusal("listen", proxy_listen(rank_proxy(), handle, &listeners[IR_MAX_COMMS]),
                   NCCL_SYSTEM_ERROR, "65536");
    for (size_t i = 0; i < IR_MAX_COMMS; i++)
        proxy_close_listen(rank_proxy(), listeners[i]);
    connect_to_self(ends);
    carry_on_all_and_close(ends, 2, &sampler);
}

static void comm_beyond_the_limit_is_refused(void)
{
    static struct channel *ends[IR_MAX_COMMS];
    const size_t batch = 128;

    for (struct channel **next = ends; next < ends + IR_MAX_COMMS; next += batch) {
        for (size_t i = 0; i < batch; i += 2) {
            next[i] = channel_listen(rank_id());
            next[i + 1] = channel_dial(rank_id());
        }
        channels_connect(next, batch);
    }
    struct channel *extra[] = {channel_listen(rank_id()), channel_dial(rank_id())};
    expect_refusal("connect", channel_try_connect(extra[1]), NCCL_SYSTEM_ERROR, "65536");
    carry_on_all_and_close(ends, 2, &sampler);
    channels_connect(extra, 2);
    carry_on_all_and_close(extra, 2, &sampler);
    for (size_t i = 2; i < IR_MAX_COMMS; i++)
        channel_close(ends[i]);
}

static const struct test_case cases[] = {
    CASE(thirty_two_receives_can_be_open, 2, ANY_PLUGIN),
    CASE(request_beyond_the_limit_is_put_off, 2, 0),
    CASE(oversized_send_stays_inside_the_receive, 2, ANY_PLUGIN),
    CASE(oversized_send_is_an_error_naming_both_sizes, 2, 0),
    CASE(largest_message_fits_and_one_byte_more_is_refused, 2, UNSTARTED | LONG | TUNED,
         .since = 9),
    CASE(registration_beyond_4_gib_is_reached, 2, 0, .since = 8),
    CASE(bad_request_is_refused_and_the_comm_goes_on, 2, 0),
    CASE(listener_beyond_the_limit_is_refused, 1, LONG),
    CASE(comm_beyond_the_limit_is_refused, 1, SIMULATED | LONG),
};
CASE_GROUP(limits, cases);
