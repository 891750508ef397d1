/* SPDX-License-Identifier: Apache-2.0 */
/* Contexts, finalize and reloading, once and many times over. */
#include "conformance/suite/cases/cases.h"
#include "conformance/suite/harness/usage.h"

/* Some releases of NCCL make this call after an init that failed. */
static void finalize_of_null_does_nothing(void)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);

    if (!rank_proxy()->context)
        case_not_offered("init gives a NULL context, so finalize cannot tell it from a failed one");
    for (int i = 0; i < 3; i++)
        expect_success("finalize(NULL)", proxy_finalize(rank_proxy(), NULL));
    carry_on_all_and_close(&channel, 1, &sampler);
    connect_and_carry(&sampler);
}

static void contexts_are_finalized_separately(void)
{
    const struct plan plan = {SIZES(100 * KIB, 64), .receives = 24};
    struct proxy *proxy = rank_proxy();
    void *first_context = proxy->context;
    struct flow *flows[2] = {flow_open(SENDER, RECEIVER, &sampler)};

    expect_success("a second init", proxy_init(proxy, 2, warnings_logger));
    flows[1] = flow_open(SENDER, RECEIVER, &plan);
    flow_post(flows[1]);
    flow_finish(flows[0]);
    flow_close(flows[0]);
    expect_success("finalize", proxy_finalize(proxy, first_context));
    flow_finish(flows[1]);
    flow_close(flows[1]);
    connect_and_carry(&sampler);
}

static void carry_before_and_after(void (*stop)(void))
{
    int devices = rank_device_count();

    connect_and_carry(&sampler);
    rank_barrier();
    stop();
    rank_barrier();
    rank_start();
    expect(rank_device_count() == devices, "%d devices became %d", devices, rank_device_count());
    connect_and_carry(&sampler);
}

static void init_may_follow_the_last_finalize(void)
{
    carry_before_and_after(rank_finalize);
}

static void library_can_be_unloaded_and_loaded_again(void)
{
    carry_before_and_after(rank_unload);
}

static void sender_may_unload_as_soon_as_it_is_done(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &(struct plan){SIZES(200 * KIB, 100, 0, 2000)});

    flow_finish(flow);
    flow_close(flow);
    rank_unload();
}

/* NCCL never closes listeners and half-made connections that are pending when it aborts. */
static void abandon_a_handshake(struct dice *dice)
{
    struct channel *ends[] = {channel_listen(rank_id()), channel_dial(rank_id())};

    for (unsigned calls = dice_below(dice, 12); calls > 0; calls--) {
        expect_success("connect or accept", channel_poll(ends[dice_below(dice, 2)]));
        rank_pause(dice_below(dice, 20) * IR_US);
    }
    for (size_t i = 0; i < IR_COUNT(ends); i++) {
        if (ends[i]->comm)
            channel_close(ends[i]);
        else
            channel_abandon(ends[i]);
    }
}

static void cycle_with_abandoned_handshakes(unsigned cycles, struct dice *dice)
{
    while (cycles-- > 0) {
        rank_start();
        abandon_a_handshake(dice);
        rank_finalize();
        if (!on_simulator())
            continue;
        struct sim_census left = sim_census(rank_id());
        expect(!left.ports && !left.peers && !left.regions,
               "finalize left %zu ports, %zu addresses and %zu registrations", left.ports,
               left.peers, left.regions);
    }
}

static void finalize_reclaims_half_made_connections(void)
{
    struct dice dice = shared_dice(0);

    cycle_with_abandoned_handshakes(10, &dice);
    struct usage before = usage_now();
    cycle_with_abandoned_handshakes(on_simulator() && !stage.target.machine ? 10000 : 50, &dice);
    expect_flat_usage(before);
}

/* While one communicator lives on, others come and go. */
static void finalize_reclaims_only_its_own_context(void)
{
    struct flow *flow =
        flow_open(SENDER, RECEIVER, &(struct plan){SIZES(30 * KIB), .receives = 20});
    struct proxy *proxy = rank_proxy();
    struct channel *pending = channel_begin(SENDER, RECEIVER);
    struct dice dice = shared_dice(rank_id());
    void *lasting = proxy->context;

    for (unsigned done = 1; done <= flow->plan.receives; done++) {
        expect_success("init", proxy_init(proxy, done, warnings_logger));
        abandon_a_handshake(&dice);
        channel_abandon(channel_listen(rank_id()));
        expect_success("finalize", proxy_finalize(proxy, proxy->context));
        proxy->context = lasting;

        struct channel *late = channel_dial(rank_id());
        expect_refusal("connect to a listener of a finalized context", channel_try_connect(late),
                       NCCL_REMOTE_ERROR, ANY_WORDS);
        channel_close(late);
        flow_reach(flow, done);
    }
    flow_close(flow);
    channels_connect(&pending, 1);
    carry_on_all_and_close(&pending, 1, &sampler);
}

static void connect_and_abort(unsigned cycles)
{
    while (cycles-- > 0) {
        struct flow *flow = flow_open(SENDER, RECEIVER, &endless_stream);
        if (rank_id() == cycles % 2) {
            flow_reach(flow, 1);
            flow_post(flow);
        } else {
            expect_result("a request on an aborted comm", flow_try_finish(flow), NCCL_REMOTE_ERROR);
        }
        flow_close(flow);
    }
}

/* Providers allocate on first use, so usage is compared with the ports in the same state. */
static struct usage usage_at_rest(void)
{
    connect_and_carry(&(struct plan){SIZES(256 * KIB), .receives = 32});
    rank_barrier();
    struct usage usage = usage_now();
    rank_barrier();
    return usage;
}

static void hundred_aborts_leave_memory_and_descriptors_flat(void)
{
    connect_and_abort(10);
    struct usage before = usage_at_rest();
    connect_and_abort(100);
    usage_at_rest();
    expect_flat_usage(before);
}

static const struct test_case cases[] = {
    CASE(finalize_of_null_does_nothing, 2, ANY_PLUGIN, .since = 11),
    CASE(contexts_are_finalized_separately, 2, ANY_PLUGIN, .since = 11),
    CASE(init_may_follow_the_last_finalize, 2, ANY_PLUGIN, .since = 11),
    CASE(library_can_be_unloaded_and_loaded_again, 2, ANY_PLUGIN),
    CASE(sender_may_unload_as_soon_as_it_is_done, 2, ANY_PLUGIN),
    CASE(finalize_reclaims_half_made_connections, 1, UNSTARTED | LONG),
    CASE(finalize_reclaims_only_its_own_context, 2, 0, .since = 11),
    CASE(hundred_aborts_leave_memory_and_descriptors_flat, 2, LONG),
};
CASE_GROUP(lifecycle, cases);
