/* SPDX-License-Identifier: Apache-2.0 */
/* Living in someone else's process: its threads, its forks, its limits and its exit. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "conformance/suite/cases/cases.h"

static const struct plan busy = {SIZES(64 * KIB, 32, 2000, 200 * KIB), .receives = 300,
                                 .varied = true};

static void finish_flow(void *flow)
{
    flow_finish(flow);
}

static void close_flow(void *flow)
{
    flow_close(flow);
}

/* NCCL's service thread makes the comms, and its progress thread moves the data. */
static void connections_are_made_while_another_thread_transfers(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &busy);
    struct rank_thread progress;

    rank_thread_start(&progress, finish_flow, flow);
    for (unsigned round = 0; round < 10; round++) {
        struct channel *channel = channel_open(round % 2, 1 - round % 2);
        expect(rank_properties(0).max_recvs >= 1, "the properties changed");
        carry_on_all_and_close(&channel, 1, &sampler);
    }
    rank_thread_join(&progress);
    flow_close(flow);
}

static void memory_is_registered_on_a_busy_comm(void)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &busy);
    struct channel *channel = flow->channel;
    struct arena spare = arena_map(256 * KIB, channel_poison(channel));
    struct rank_thread progress;
    void *memory = NULL;

    rank_thread_start(&progress, finish_flow, flow);
    do {
        if (memory)
            channel_deregister(channel, memory);
        channel_deregister(channel, channel_register(channel, flow->pool.base, flow->pool.length));
        memory = channel_register(channel, spare.base, spare.length);
        rank_pause(20 * IR_US);
    } while (!progress.done);
    rank_thread_join(&progress);
    channel_move(channel, spare.base, spare.length, memory);
    channel_deregister(channel, memory);
    arena_release(spare);
    flow_close(flow);
}

/* Each communicator has proxy threads of its own, and they share the device. */
static void two_progress_threads_share_a_device(void)
{
    struct flow *flows[] = {flow_open(0, 1, &busy), flow_open(1, 0, &busy), flow_open(0, 1, &busy)};
    struct rank_thread progress;

    rank_thread_start(&progress, finish_flow, flows[2]);
    flows_finish(flows, 2);
    rank_thread_join(&progress);
    for (size_t i = 0; i < IR_COUNT(flows); i++)
        flow_close(flows[i]);
}

static atomic_bool enough_accepts;

static void accept_in_vain(void *listener)
{
    for (void *comm = NULL; !enough_accepts;)
        expect_success("accept", proxy_accept(rank_proxy(), &listener, &comm));
}

/* Service threads spin so until their peers connect, which may first need this very transfer. */
static void run_while_threads_spin_in_accept(void (*run)(void *flow), struct flow *flow)
{
    struct rank_thread services[3];
    void *listeners[IR_COUNT(services)];
    size_t count = rank_id() == RECEIVER ? IR_COUNT(services) : 0;
    uint8_t handle[NCCL_HANDLE_BYTES];

    for (size_t i = 0; i < count; i++) {
        expect_success("listen", proxy_listen(rank_proxy(), handle, &listeners[i]));
        rank_thread_start(&services[i], accept_in_vain, listeners[i]);
    }
    rank_pause(100 * IR_MS);
    run(flow);
    if (count)
        enough_accepts = true;
    for (size_t i = 0; i < count; i++)
        rank_thread_join(&services[i]);
    flow_close(flow);
}

static void transfer_goes_on_while_other_threads_spin_in_accept(void)
{
    run_while_threads_spin_in_accept(
        finish_flow, flow_open(SENDER, RECEIVER, &(struct plan){SIZES(100), .receives = 8}));
}

/* NCCL's connections may share a comm, and it tests the oldest request of each in turn. */
static void finish_beside_a_request_that_cannot(void *argument)
{
    struct flow *flow = argument;
    void *unmatched = NULL;
    bool done = false;

    flow_fill(flow);
    if (rank_id() == RECEIVER)
        unmatched = channel_post(flow->channel, flow->pool.base, 0, flow->memory);
    for (const struct wait wait = wait_begin("a request"); !flow_is_over(flow); wait_more(&wait)) {
        flow_test(flow);
        if (unmatched)
            expect_success("test", proxy_test(rank_proxy(), unmatched, 1, &done, &(int){0}));
        expect(!done, "a receive is done, though nothing was sent to it");
    }
    flow_finish(flow);
    rank_barrier();
}

static void each_request_gets_its_turn_while_other_threads_spin_in_accept(void)
{
    run_while_threads_spin_in_accept(
        finish_beside_a_request_that_cannot,
        flow_open(SENDER, RECEIVER, &(struct plan){SIZES(100), .receives = 4}));
}

static void open_flow(void *flow)
{
    *(struct flow **)flow = flow_open(SENDER, RECEIVER, &sampler);
}

static void comm_outlives_the_thread_that_made_it(void)
{
    void (*const steps[])(void *) = {finish_flow, close_flow};
    struct rank_thread thread;
    struct flow *flow = NULL;

    rank_thread_start(&thread, open_flow, &flow);
    rank_thread_join(&thread);
    for (size_t i = 0; i < IR_COUNT(steps); i++) {
        rank_thread_start(&thread, steps[i], flow);
        rank_thread_join(&thread);
    }
    connect_and_carry(&sampler);
}

/* As a data loader's worker does: it reads what it inherited, and exits through exit(). */
static _Noreturn void be_forked_worker(const struct flow *flow, const uint8_t *heap, size_t length)
{
    expect_message(heap, length, length, "the heap in a forked child");
    if (!is_on_gpu(flow->pool.base))
        expect_poison(flow->pool.base, 1, flow->pool.poison, "a guard byte in a forked child");
    exit(EXIT_SUCCESS);
}

static void fork_in_mid_transfer_harms_nothing(void)
{
    struct flow *flow =
        flow_open(SENDER, RECEIVER, &(struct plan){SIZES(200 * KIB, 50), .receives = 60});
    uint8_t *heap = malloc(10 * KIB);
    int status = -1;

    expect(heap, "out of memory");
    message_write(heap, 10 * KIB, 10 * KIB);
    flow_reach(flow, 10);
    flow_post(flow);
    pid_t child = cli_fork();
    expect(child >= 0, "cannot fork");
    if (child == 0)
        be_forked_worker(flow, heap, 10 * KIB);
    flow_reach(flow, 20);
    await(waitpid(child, &status, WNOHANG) == child, "the forked child to exit");
    expect(status == 0, "the forked child ended with wait status 0x%x", (unsigned)status);
    free(heap);
    flow_finish(flow);
    flow_close(flow);
    connect_and_carry(&sampler);
}

/* Returns the limit that was in force. */
static struct rlimit forbid_more_descriptors(void)
{
    struct rlimit usual, none;
    int lowest_free = dup(STDERR_FILENO);

    expect(lowest_free >= 0 && getrlimit(RLIMIT_NOFILE, &usual) == 0, "cannot read the limit");
    close(lowest_free);
    none = (struct rlimit){(rlim_t)lowest_free, usual.rlim_max};
    expect(setrlimit(RLIMIT_NOFILE, &none) == 0, "cannot lower the limit on descriptors");
    return usual;
}

/* Comms to a known peer share its descriptors, so it takes a new peer to meet the limit. */
static void descriptor_limit_is_named_and_spares_older_comms(void)
{
    const struct plan wide = {SIZES(MIB, 100), .receives = 16};
    const unsigned newcomer = 2;
    struct channel *older = rank_id() != newcomer ? channel_open(SENDER, RECEIVER) : NULL;
    struct channel *newer = rank_id() != RECEIVER ? channel_begin(SENDER, newcomer) : NULL;
    struct rlimit usual;

    if (older)
        carry(older, &wide);
    if (rank_id() == SENDER) {
        usual = forbid_more_descriptors();
        nccl_result result = channel_try_connect(newer);
        if (result == NCCL_SUCCESS) /* EFA, whose NICs are named so, needs none for a peer */
            expect(strstr(rank_properties(0).name, "-rdm"),
                   "connect reached a new peer without a descriptor");
        else
            expect_refusal("connect", result, result, "ulimit -n");
    }
    if (older)
        carry_on_all_and_close(&older, 1, &sampler);
    if (rank_id() == SENDER)
        setrlimit(RLIMIT_NOFILE, &usual);
    rank_barrier();
    if (newer)
        channel_close(newer);
}

static struct flow *flow_to_close_at_exit;

static void close_at_exit(void)
{
    flow_close(flow_to_close_at_exit);
    expect_success("finalize", proxy_finalize(rank_proxy(), rank_proxy()->context));
}

/* Such a handler runs after any that the plugin registered. */
static void comm_can_be_closed_by_an_earlier_exit_handler(void)
{
    atexit(close_at_exit);
    rank_start();
    flow_to_close_at_exit = flow_open(SENDER, RECEIVER, &sampler);
    flow_finish(flow_to_close_at_exit);
    rank_barrier();
    rank_exit();
}

static void poll_for_ever(void *argument)
{
    struct flow *flow = argument;

    for (bool done; true; rank_pause(0))
        proxy_test(rank_proxy(), flow->queue.requests[0], 1, &done, &(int){0});
}

static void exit_while_a_thread_is_in_test(void)
{
    struct flow *flows[] = {flow_open(0, 1, &sampler), flow_open(1, 0, &sampler)};
    struct flow *unmatched = flows[1 - rank_id()];
    static struct rank_thread progress;

    flow_fill(unmatched);
    rank_thread_start(&progress, poll_for_ever, unmatched);
    rank_barrier();
    rank_pause(5 * IR_MS);
    rank_exit();
}

/* The small send is done at once, though only the wait at exit can get it through the outage. */
static void exit_delivers_what_was_done_while_a_thread_is_in_test(void)
{
    static struct rank_thread progress;

    if (rank_id() == SENDER)
        rank_setenv("IRONRAIL_FAULTS", "at 200ms drop for 350ms");
    rank_start();
    struct flow *last = flow_open(SENDER, RECEIVER, &(struct plan){SIZES(8), .receives = 1});
    struct flow *unmatched = flow_open(RECEIVER, SENDER, &sampler);
    rank_pause(250 * IR_MS);
    flow_finish(last);
    if (rank_id() == SENDER) {
        flow_fill(unmatched);
        rank_thread_start(&progress, poll_for_ever, unmatched);
    }
    rank_exit();
}

static const struct test_case cases[] = {
    CASE(connections_are_made_while_another_thread_transfers, 2, ANY_PLUGIN | REAL),
    CASE(memory_is_registered_on_a_busy_comm, 2, ANY_PLUGIN | REAL),
    CASE(two_progress_threads_share_a_device, 2, ANY_PLUGIN | REAL),
    CASE(transfer_goes_on_while_other_threads_spin_in_accept, 2, REAL | APART),
    CASE(each_request_gets_its_turn_while_other_threads_spin_in_accept, 2, REAL | APART),
    CASE(comm_outlives_the_thread_that_made_it, 2, ANY_PLUGIN | REAL),
    CASE(fork_in_mid_transfer_harms_nothing, 2, REAL),
    CASE(descriptor_limit_is_named_and_spares_older_comms, 3, REAL | APART | IMPATIENT | LONG),
    CASE(comm_can_be_closed_by_an_earlier_exit_handler, 2, REAL | APART | UNSTARTED),
    CASE(exit_while_a_thread_is_in_test, 2, REAL | APART),
    CASE(exit_delivers_what_was_done_while_a_thread_is_in_test, 2, REAL | APART | UNSTARTED),
};
CASE_GROUP(process, cases);
