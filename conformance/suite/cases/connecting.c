/* SPDX-License-Identifier: Apache-2.0 */
/* listen, connect and accept, in every order in which NCCL calls them. */
#include <sys/mman.h>
#include <unistd.h>

#include "conformance/suite/cases/cases.h"

enum {
    EARLY_CALLS = 20,
    CROSSED = 64,
};

static const struct plan greeting = {SIZES(40, 20 * KIB)};

static void handle_fits_before_a_guard_page(void)
{
    struct proxy *proxy = rank_proxy();
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *pages = pages_map(NULL, 2 * page);
    uint8_t *handle = pages + page - NCCL_HANDLE_BYTES;
    struct channel *ends[] = {channel_listen(rank_id()), channel_dial(rank_id())};

    expect(mprotect(pages + page, page, PROT_NONE) == 0, "cannot make a guard page");
    proxy_close_listen(proxy, ends[0]->listener);
    proxy->calling = "listen";
    expect_success("listen",
                   net_listen(&proxy->net, proxy->context, 0, handle, &ends[0]->listener));
    for (struct wait wait = wait_begin("connect or accept"); !ends[0]->comm || !ends[1]->comm;) {
        if (!ends[1]->comm)
            expect_success("connect", proxy_connect(proxy, handle, &ends[1]->comm));
        expect_success("accept", channel_poll(ends[0]));
        wait_more(&wait);
    }
    pages_unmap(pages, 2 * page);
    carry_on_all_and_close(ends, 2, &greeting);
}

/* NCCL sends all 128 bytes to the peer, and not every caller clears them first. */
static void handle_is_wholly_written_with_the_most_rails(void)
{
    struct channel *listening = channel_listen(rank_id());
    struct channel *dialling = channel_dial(rank_id());
    size_t run = 0;

    for (size_t i = 0; i < NCCL_HANDLE_BYTES; i++) {
        run = dialling->handle[i] == NET_DIRT ? run + 1 : 0;
        expect(run < 4, "listen left the handle unwritten from byte %zu", i - 3);
    }
    channel_close(dialling);
    channel_close(listening);
    handle_fits_before_a_guard_page();
}

static void poll_early(struct channel *channel)
{
    for (int i = 0; i < EARLY_CALLS; i++) {
        expect_success(channel->sends ? "connect" : "accept", channel_poll(channel));
        rank_pause(100 * IR_US);
    }
}

static void finish_and_greet(struct channel *channel)
{
    channels_connect(&channel, 1);
    carry_on_all_and_close(&channel, 1, &greeting);
}

static void connect_may_come_before_accept(void)
{
    struct channel *channel = channel_begin(SENDER, RECEIVER);

    if (rank_id() == SENDER)
        poll_early(channel);
    rank_barrier();
    finish_and_greet(channel);
}

static void accept_may_come_before_connect(void)
{
    struct channel *channel = channel_begin(SENDER, RECEIVER);

    if (rank_id() == RECEIVER) {
        poll_early(channel);
        expect(!channel->comm, "accept gave a comm before anyone had connected");
    }
    rank_barrier();
    finish_and_greet(channel);
}

/* With the listener stopped, not even a thread of the plugin can answer for it. */
static void connect_does_not_block_on_a_stopped_peer(void)
{
    struct channel *channel = channel_begin(SENDER, RECEIVER);

    if (rank_id() == RECEIVER) {
        rank_suspend();
    } else {
        rank_await_state(RECEIVER, RANK_SUSPENDED);
        rank_pause(10 * IR_MS);
        poll_early(channel);
        rank_resume(RECEIVER);
    }
    finish_and_greet(channel);
}

/* The eager end has its comm first if it can, and then makes no call until the other has too. */
static void connect_with_one_end_lagging(unsigned laggard)
{
    struct channel *channel = channel_begin(SENDER, RECEIVER);

    for (struct wait wait = wait_begin("connect or accept"); !channel->comm; wait_more(&wait)) {
        if (rank_id() == laggard)
            rank_pause(5 * IR_MS);
        expect_success("connect or accept", channel_poll(channel));
    }
    rank_barrier();
    carry_on_all_and_close(&channel, 1, &greeting);
}

static void accept_needs_no_call_after_connect_is_done(void)
{
    connect_with_one_end_lagging(RECEIVER);
}

static void connect_needs_no_call_after_accept_is_done(void)
{
    connect_with_one_end_lagging(SENDER);
}

static void device_connects_to_itself_on_one_thread(void)
{
    struct channel *ends[2];

    rank_proxy()->probing = true;
    connect_to_self(ends);
    carry_on_all_and_close(ends, 2, &sampler);
}

static void crossed_connections_all_finish(void)
{
    struct channel *channels[CROSSED];
    unsigned peer = 1 - rank_id();

    for (size_t i = 0; i < CROSSED; i += 2)
        channels[i] = channel_listen(peer);
    for (size_t i = 1; i < CROSSED; i += 2)
        channels[i] = channel_dial(peer);
    channels_connect(channels, CROSSED);
    rank_barrier();
    carry_on_all_and_close(channels, CROSSED, &greeting);
}

static void all_ranks_exchange_with_all(void)
{
    struct channel *channels[2 * (MAX_RANKS - 1)];
    size_t count = 0;

    for (unsigned hop = 1; hop < MAX_RANKS; hop++)
        channels[count++] = channel_listen((rank_id() + hop) % MAX_RANKS);
    for (unsigned hop = 1; hop < MAX_RANKS; hop++)
        channels[count++] = channel_dial((rank_id() + hop) % MAX_RANKS);
    channels_connect(channels, count);
    carry_on_all_and_close(channels, count, &sampler);
}

/* NCCL listens for connections that then turn out to share another's comm. */
static void surplus_listener_is_polled_and_closed(void)
{
    struct channel *surplus = channel_begin(SENDER, RECEIVER);
    struct channel *used = channel_open(SENDER, RECEIVER);

    if (rank_id() == RECEIVER) {
        poll_early(surplus);
        expect(!surplus->comm, "accept gave a comm on a listener that nobody connected to");
    }
    channel_close(surplus);
    carry_on_all_and_close(&used, 1, &greeting);
}

static const struct test_case cases[] = {
    CASE(handle_fits_before_a_guard_page, 1, ANY_PLUGIN),
    CASE(handle_is_wholly_written_with_the_most_rails, 1, 0, .rails = IR_MAX_RAILS),
    CASE(connect_may_come_before_accept, 2, ANY_PLUGIN),
    CASE(accept_may_come_before_connect, 2, ANY_PLUGIN),
    CASE(connect_does_not_block_on_a_stopped_peer, 2, ANY_PLUGIN | APART),
    CASE(accept_needs_no_call_after_connect_is_done, 2, ANY_PLUGIN),
    CASE(connect_needs_no_call_after_accept_is_done, 2, ANY_PLUGIN),
    CASE(device_connects_to_itself_on_one_thread, 1, ANY_PLUGIN),
    CASE(crossed_connections_all_finish, 2, ANY_PLUGIN),
    CASE(all_ranks_exchange_with_all, MAX_RANKS, ANY_PLUGIN),
    CASE(surplus_listener_is_polled_and_closed, 2, ANY_PLUGIN),
};
CASE_GROUP(connecting, cases);
