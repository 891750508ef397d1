/* SPDX-License-Identifier: Apache-2.0 */
/* Single sends and receives: sizes, order, and who has to call for there to be progress. */
#include <string.h>

#include "conformance/suite/cases/cases.h"

static void every_size_arrives_intact(void)
{
    connect_and_carry(
        &(struct plan){SIZES(1, 2, 7, 8, 9, 127, 128, 129, 1000, 4 * KIB - 1, 4 * KIB, 4 * KIB + 1,
                             8 * KIB - 1, 8 * KIB, 8 * KIB + 1, 64 * KIB - 1, 64 * KIB,
                             64 * KIB + 1, 600 * KIB, MIB, MIB + 129),
                       .depth = 2, .exact = true});
}

static void short_send_reports_its_own_size(void)
{
    connect_and_carry(
        &(struct plan){SIZES(1, 64, 5000, 100 * KIB + 1, 512 * KIB - 1, 512 * KIB), .depth = 3});
}

static void zero_byte_send_consumes_a_receive(void)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);

    carry(channel, &(struct plan){SIZES(0, 100, 0, 0, 64 * KIB, 0), .receives = 24});
    carry(channel, &(struct plan){SIZES(0, 100, 0), .exact = true});
    channel_close(channel);
}

static void messages_match_in_posting_order(void)
{
    connect_and_carry(&(struct plan){SIZES(128 * KIB, 8, 8, 40 * KIB, 2000, 16), .receives = 200,
                                     .varied = true});
}

/* A run of small messages is where a plugin may change its way of sending. */
static void large_message_may_follow_many_small_ones(void)
{
    connect_and_carry(&(struct plan){
        SIZES(9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 96 * KIB),
        .receives = 100});
}

static void sends_may_come_before_their_receives(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &sampler);

    if (rank_id() == SENDER)
        flow_run_for(flow, 5 * IR_MS);
    rank_barrier();
    flow_finish(flow);
    flow_close(flow);
}

static void receive_is_not_done_before_its_send(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &sampler);

    if (rank_id() == RECEIVER) {
        flow_run_for(flow, 5 * IR_MS);
        expect(flow->queue.finished == 0, "a receive was done before anything had been sent");
    }
    rank_barrier();
    flow_finish(flow);
    flow_close(flow);
}

/* With nothing outstanding NCCL has nothing to test, and retries isend alone. */
static void isend_alone_gets_a_request(void)
{
    const struct plan plan = {SIZES(256 * KIB, 16), .receives = 6, .depth = 1};
    struct flow *flow = flow_open(SENDER, RECEIVER, &plan);

    if (on_simulator())
        sim_profile()->manual_progress = true;
    for (unsigned step = 1; step <= plan.receives; step++) {
        if (rank_id() == RECEIVER)
            rank_pause(IR_MS);
        flow_fill(flow);
        flow_reach(flow, step);
    }
    flow_close(flow);
}

/* The eager end is done first if it can be, and then makes no call until the other is too. */
static void finish_with_one_end_lagging(unsigned laggard)
{
    const size_t sizes[] = {8, 64 * KIB, 0, 512 * KIB};
    struct channel *channel = channel_open(SENDER, RECEIVER);

    for (size_t i = 0; i < IR_COUNT(sizes); i++) {
        struct flow *flow = flow_start(channel, &(struct plan){SIZES(sizes[i])});
        for (struct wait wait = wait_begin("the last request"); !flow_is_over(flow);) {
            if (rank_id() == laggard)
                rank_pause(2 * IR_MS);
            flow_advance(flow);
            wait_more(&wait);
        }
        flow_finish(flow);
        rank_barrier();
        flow_stop(flow);
    }
    channel_close(channel);
}

static void sender_needs_no_call_after_the_last_receive(void)
{
    finish_with_one_end_lagging(SENDER);
}

static void receiver_needs_no_call_after_the_last_send(void)
{
    finish_with_one_end_lagging(RECEIVER);
}

/* NCCL's bootstrap ring does this. */
static void test_takes_null_sizes(void)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(20 * KIB, channel_poison(channel));
    void *memory = channel_register(channel, arena.base, arena.length);

    for (size_t size = 20; size <= arena.length; size *= KIB) {
        if (channel->sends)
            message_write(arena.base, size, size);
        expect_success("test",
                       request_finish(channel_post(channel, arena.base, size, memory), 0, NULL));
        channel_flush(channel, arena.base, size, memory);
        expect_message(arena.base, size, size, "a message tested without sizes");
        memory_fill(arena.base, arena.poison, size);
    }
    channel_deregister(channel, memory);
    arena_release(arena);
    channel_close(channel);
}

/* Another plugin may say done before such a receive has its data. Ours does not. */
static void receives_marked_optional_are_whole_when_done(void)
{
    connect_and_carry(&(struct plan){SIZES(128, 64 * KIB, 4 * KIB, 600 * KIB, 0), .receives = 20,
                                     .depth = 4, .optional = true});
}

static void flush(struct channel *channel, const struct proxy_group *group)
{
    void *request;

    expect_success("iflush", proxy_iflush(rank_proxy(), channel->comm, group, &request));
    if (request)
        expect_success("test of a flush", request_finish(request, 0, NULL));
}

static void flush_of_host_memory_changes_nothing(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &sampler);

    for (unsigned done = 1; done <= flow->plan.receives; done++) {
        flow_reach(flow, done);
        if (rank_id() == RECEIVER)
            flush(flow->channel, &(struct proxy_group){.count = 1,
                                                       .data = {flow->pool.base},
                                                       .rooms = {flow->room},
                                                       .memories = {flow->memory}});
    }
    flow_close(flow);
}

static void exchange_empty_group(struct channel *channel, const struct proxy_group *group)
{
    void *requests[NET_MAX_GROUP] = {0};
    int sizes[NET_MAX_GROUP];

    if (channel->sends) {
        for (int i = 0; i < group->count; i++)
            expect_success("isend", proxy_isend(rank_proxy(), channel->comm, group->data[i], 0,
                                                group->tags[i], group->memories[i], &requests[i]));
    } else {
        expect_success("irecv", proxy_irecv(rank_proxy(), channel->comm, group, &requests[0]));
    }
    for (int i = 0; i < (channel->sends ? group->count : 1); i++) {
        expect(requests[i], "an empty message got no request");
        expect_success("test",
                       request_finish(requests[i], channel->sends ? 1 : group->count, &sizes[i]));
    }
    for (int i = 0; i < group->count; i++)
        expect(sizes[i] == 0, "test reported %d bytes for an empty message", sizes[i]);
    if (!channel->sends)
        flush(channel, group);
}

/* Before 2.24, NCCL pairs an empty buffer with whichever memory handle it has. */
static void empty_message_needs_no_matching_memory_handle(void)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(8 * KIB, channel_poison(channel));
    void *memory = channel_register(channel, arena.base, KIB);
    void *outside = arena.base + 6 * KIB;
    const struct proxy_group groups[] = {
        {.count = 1, .data = {outside}, .memories = {memory}},
        {.count = 1, .data = {outside}},
        {.count = 1},
        {.count = 3, .data = {outside, NULL, outside}, .tags = {1, 2, 3}, .memories = {memory}},
    };

    for (size_t i = 0; i < IR_COUNT(groups); i++)
        exchange_empty_group(channel, &groups[i]);
    channel_deregister(channel, memory);
    arena_release(arena);
    channel_close(channel);
}

static void expect_mixed_traffic_after(struct channel *channel, unsigned large_messages)
{
    const struct plan small_group = {SIZES(64), .group = NET_MAX_GROUP};

    carry(channel, &small_group);
    carry(channel, &(struct plan){SIZES(256), .receives = large_messages, .depth = 32});
    carry(channel, &small_group);
}

/* Two small messages that are 2^w apart must not look alike to a counter of w bits. */
static void small_messages_match_across_any_number_of_large_ones(void)
{
    const unsigned widths[] = {5, 8, 10, 16};

    sim_policy(rank_id())->small_bytes = 128;
    rank_start();
    struct channel *channel = channel_open(SENDER, RECEIVER);
    for (size_t i = 0; i < IR_COUNT(widths); i++)
        for (unsigned count = (1U << widths[i]) - 2; count <= (1U << widths[i]) + 2; count++)
            expect_mixed_traffic_after(channel, count);
    channel_close(channel);
}

static void counters_wrap_unnoticed(void)
{
    const struct plan plan = {SIZES(8, 500, 12 * KIB), .receives = 150, .group = 3, .varied = true};
    const uint64_t wraps[] = {1 << 16, 1ULL << 31, 1ULL << 32, 0};

    for (size_t i = 0; i < IR_COUNT(wraps); i++) {
        sim_policy(rank_id())->first_count = wraps[i] - 100;
        start_afresh();
        connect_and_carry(&plan);
        rank_barrier();
    }
}

static const struct test_case cases[] = {
    CASE(every_size_arrives_intact, 2, ANY_PLUGIN),
    CASE(short_send_reports_its_own_size, 2, ANY_PLUGIN),
    CASE(zero_byte_send_consumes_a_receive, 2, ANY_PLUGIN),
    CASE(messages_match_in_posting_order, 2, ANY_PLUGIN),
    CASE(large_message_may_follow_many_small_ones, 2, ANY_PLUGIN),
    CASE(sends_may_come_before_their_receives, 2, ANY_PLUGIN),
    CASE(receive_is_not_done_before_its_send, 2, ANY_PLUGIN),
    CASE(isend_alone_gets_a_request, 2, ANY_PLUGIN),
    CASE(sender_needs_no_call_after_the_last_receive, 2, ANY_PLUGIN),
    CASE(receiver_needs_no_call_after_the_last_send, 2, ANY_PLUGIN),
    CASE(test_takes_null_sizes, 2, ANY_PLUGIN),
    CASE(receives_marked_optional_are_whole_when_done, 2, 0, .since = 9),
    CASE(flush_of_host_memory_changes_nothing, 2, 0),
    CASE(empty_message_needs_no_matching_memory_handle, 2, 0),
    CASE(small_messages_match_across_any_number_of_large_ones, 2,
         SIMULATED | UNSTARTED | LONG | TUNED),
    CASE(counters_wrap_unnoticed, 2, SIMULATED | UNSTARTED | TUNED),
};
CASE_GROUP(transfers, cases);
