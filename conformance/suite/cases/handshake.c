/* SPDX-License-Identifier: Apache-2.0 */
/* Connecting when something is amiss: the provider, the handle or the peer's release. */
#include <netinet/in.h>
#include <string.h>

#include "conformance/suite/cases/cases.h"

/* How often a connection opened ports, inserted addresses and registered memory. */
static uint64_t resources_taken_to_connect(uint32_t refusals)
{
    struct sim_census before = sim_census(rank_id());

    /* The refusals take so long that the link, or its connection, would otherwise be made anew. */
    sim_policy(rank_id())->stuck_after = 60 * IR_SECOND;
    sim_policy(rank_id())->idle_link = 60 * IR_SECOND;
    start_afresh();
    sim_fail(rank_id(), SIM_SEND, 0, refusals, IR_AGAIN);
    struct channel *channel = channel_open(SENDER, RECEIVER);
    carry(channel, &sampler);
    rank_barrier();
    channel_close(channel);

    struct sim_census after = sim_census(rank_id());
    uint64_t taken = 0;
    for (enum sim_call call = SIM_OPEN_PORT; call <= SIM_REGISTER; call++)
        taken += after.calls[call] - before.calls[call];
    rank_barrier();
    return taken;
}

static void try_again_costs_no_resources(void)
{
    const uint32_t refusals[] = {1, 2, 1000};
    uint64_t usual = resources_taken_to_connect(0);

    for (size_t i = 0; i < IR_COUNT(refusals); i++) {
        uint64_t taken = resources_taken_to_connect(refusals[i]);
        expect(taken == usual, "after %u refusals, connecting took %zu resources and not %zu",
               refusals[i], (size_t)taken, (size_t)usual);
    }
}

static void connect_can_be_retried_after_a_failed_insert(void)
{
    struct channel *channel = channel_begin(SENDER, RECEIVER);

    if (rank_id() == SENDER) {
        sim_fail(SENDER, SIM_INSERT, 0, SIM_ALL, IR_FABRIC);
        for (int attempt = 0; attempt < 2; attempt++)
            expect_refusal("connect", channel_try_connect(channel), NCCL_SYSTEM_ERROR, ANY_WORDS);
        sim_fail(SENDER, SIM_INSERT, 0, 0, IR_OK);
    }
    channels_connect(&channel, 1);
    carry_on_all_and_close(&channel, 1, &sampler);
}

/* Fails each opening of a port in turn, until a start meets no failure. */
static void port_that_will_not_open_is_a_clean_error(void)
{
    for (uint32_t spared = 0;; spared++) {
        uint8_t handle[NCCL_HANDLE_BYTES];
        void *listener;

        rank_unload();
        sim_fail(rank_id(), SIM_OPEN_PORT, spared, SIM_ALL, IR_FABRIC);
        nccl_result result = rank_try_start();
        if (result == NCCL_SUCCESS)
            result = proxy_listen(rank_proxy(), handle, &listener);
        if (result == NCCL_SUCCESS) {
            expect(spared > 0, "listen succeeded without a port");
            return;
        }
        expect_refusal("init or listen", result, NCCL_SYSTEM_ERROR, ANY_WORDS);
    }
}

static void expect_handle_refused(const char *kind, const void *handle)
{
    _Alignas(max_align_t) uint8_t copy[NCCL_HANDLE_BYTES];
    void *comm;

    memcpy(copy, handle, sizeof(copy));
    for (int attempt = 0; attempt < 2; attempt++)
        expect_refusal(kind, proxy_connect(rank_proxy(), copy, &comm), NCCL_INVALID_ARGUMENT,
                       "handle");
}

static void handle_of_no_listener_is_refused(void)
{
    const struct sockaddr_in address = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}, {0}};
    uint8_t handle[NCCL_HANDLE_BYTES] = {0};
    struct dice dice = shared_dice(0);

    expect_handle_refused("connect with a zeroed handle", handle);
    memcpy(handle, &address, sizeof(address));
    expect_handle_refused("connect with a handle of NCCL's Socket transport", handle);
    memset(handle, 0xff, sizeof(handle));
    expect_handle_refused("connect with a handle of all ones", handle);
    for (int i = 0; i < 100; i++) {
        dice_fill(&dice, handle, sizeof(handle));
        expect_handle_refused("connect with a random handle", handle);
    }
    connect_and_carry(&sampler);
}

/* On the simulator only, where a garbled address can reach nobody else. */
static void garbled_handle_fails_or_reaches_its_listener(void)
{
    struct dice dice = shared_dice(0);

    for (size_t at = 0; at < NCCL_HANDLE_BYTES; at++) {
        struct channel *channel = channel_begin(SENDER, RECEIVER);
        nccl_result result;

        if (rank_id() == SENDER) {
            channel->handle[at] ^= (uint8_t)(1 + dice_below(&dice, 255));
            result = channel_try_connect(channel);
            rank_send(RECEIVER, &result, sizeof(result));
            if (result != NCCL_SUCCESS)
                expect_refusal("connect", result,
                               result == NCCL_REMOTE_ERROR ? result : NCCL_INVALID_ARGUMENT,
                               ANY_WORDS);
        } else {
            rank_receive(SENDER, &result, sizeof(result));
        }
        if (result == NCCL_SUCCESS) {
            channels_connect(&channel, 1);
            carry(channel, &sampler);
        }
        channel_close(channel);
    }
    connect_and_carry(&sampler);
}

static void closed_listener_refuses_without_a_timeout(void)
{
    rank_setenv("IRONRAIL_PEER_TIMEOUT", "never");
    rank_start();
    struct channel *channel = channel_begin(SENDER, RECEIVER);

    if (rank_id() == RECEIVER)
        channel_close(channel);
    rank_barrier();
    if (rank_id() == SENDER) {
        expect_refusal("connect", channel_try_connect(channel), NCCL_REMOTE_ERROR, ANY_WORDS);
        channel_close(channel);
    }
    connect_and_carry(&sampler);
}

/* The listener is still open when the second connect comes, since accept is yet to be called. */
static void handle_serves_one_connection(void)
{
    _Alignas(max_align_t) uint8_t copy[NCCL_HANDLE_BYTES];
    struct channel *channel = channel_begin(SENDER, RECEIVER);
    nccl_result result = NCCL_SUCCESS;
    void *second = NULL;

    if (rank_id() == SENDER) {
        memcpy(copy, channel->handle, sizeof(copy));
        channels_connect(&channel, 1);
        await((result = proxy_connect(rank_proxy(), copy, &second)) || second, "a refusal");
        expect_refusal("a second connect with one handle", result, NCCL_REMOTE_ERROR, ANY_WORDS);
    }
    rank_barrier();
    channels_connect(&channel, 1);
    carry_on_all_and_close(&channel, 1, &sampler);
}

static void another_wire_version_fails_on_both_sides(void)
{
    const unsigned versions[] = {[SENDER] = 201, [RECEIVER] = 117};

    sim_policy(rank_id())->wire_version = (uint8_t)versions[rank_id()];
    rank_start();
    struct channel *channel = channel_begin(SENDER, RECEIVER);
    expect_refusal("connect or accept", channel_try_connect(channel), NCCL_REMOTE_ERROR, "version",
                   "201", "117");
    rank_barrier();
    channel_close(channel);
}

static void peers_may_differ_in_their_tuning(void)
{
    const struct plan plan = {SIZES(100, 257, 3000, 8 * KIB, 9 * KIB, 300 * KIB), .receives = 60,
                              .varied = true};
    struct channel *channels[2];

    if (rank_id() == 0) {
        sim_policy(0)->small_bytes = 256;
        sim_policy(0)->stripe_bytes = 16 * KIB;
        sim_policy(0)->write_credits = 4;
    }
    rank_start();
    channels[0] = channel_open(0, 1);
    channels[1] = channel_open(1, 0);
    carry_on_all_and_close(channels, 2, &plan);
}

static void peers_that_differ_on_whole_lines_draw_a_warning(void)
{
    sim_profile()->caps.whole_lines = rank_id() == SENDER;
    rank_start();
    connect_and_carry(&(struct plan){SIZES(8)});
    expect(warnings_containing("tuners may disagree") == 1, "there was not one warning");
}

static const struct test_case cases[] = {
    CASE(peers_that_differ_on_whole_lines_draw_a_warning, 2, SIMULATED | UNSTARTED | TUNED),
    CASE(try_again_costs_no_resources, 2, SIMULATED | UNSTARTED | TUNED, .rails = 1),
    CASE(connect_can_be_retried_after_a_failed_insert, 2, SIMULATED),
    CASE(port_that_will_not_open_is_a_clean_error, 1, SIMULATED | UNSTARTED),
    CASE(handle_of_no_listener_is_refused, 2, 0),
    CASE(garbled_handle_fails_or_reaches_its_listener, 2, SIMULATED | IMPATIENT | LONG),
    CASE(closed_listener_refuses_without_a_timeout, 2, UNSTARTED),
    CASE(handle_serves_one_connection, 2, 0),
    CASE(another_wire_version_fails_on_both_sides, 2, SIMULATED | UNSTARTED | TUNED),
    CASE(peers_may_differ_in_their_tuning, 2, SIMULATED | UNSTARTED | TUNED),
};
CASE_GROUP(handshake, cases);
