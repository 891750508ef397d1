/* SPDX-License-Identifier: Apache-2.0 */
/* The flush. A NIC's writes show only after a read through it, or after the runtime's flush. */
#include <stdlib.h>

#include "conformance/suite/cases/gpu.h"

#define STRIPED (512 * KIB)

static unsigned nics_that_wrote;

static void note_writer(const struct sim_event *event)
{
    if (event->kind == SIM_PLACED && is_on_gpu(event->memory))
        nics_that_wrote |= IR_BIT(event->here.nic);
}

static void expect_unflushed(const struct single *single)
{
    struct loan visible = memory_borrow(single->arena.base, single->arena.length, READING);

    expect(memcmp(visible.bytes, sim_gpu_landed(single->arena.base), visible.length) != 0,
           "the message shows without a flush, so this case proves nothing");
    memory_return(visible);
}

/* Returns once a message has come through every rail, and awaits its flush. */
static struct single receive_on_all_rails(size_t size)
{
    struct single single = single_open(size);

    sim_observe(note_writer);
    do {
        rank_barrier();
        nics_that_wrote = 0;
        rank_barrier();
        single_move(&single);
        rank_barrier();
    } while (nics_that_wrote != ir_first_bits(stage.test->rails));
    if (rank_id() == RECEIVER)
        expect_unflushed(&single);
    return single;
}

static void flush_and_close(struct single *single)
{
    channel_flush(single->channel, single->arena.base, single->arena.length, single->memory);
    single_expect_message(single);
    rank_barrier();
    single_close(single);
}

/* The runtime may be waiting for the very kernel that waits for the flush. */
static void flush_reads_through_every_nic_and_spares_the_runtime(void)
{
    struct single single = receive_on_all_rails(4 * MIB);

    flush_and_close(&single);
    expect(!sim_census(rank_id()).runtime_flushes, "the runtime was asked to flush");
}

static void runtime_flushes_for_a_nic_that_has_died(void)
{
    for (unsigned rail = 0; rail < stage.test->rails; rail++) {
        start_lacking(0);
        struct single single = receive_on_all_rails(STRIPED);
        uint64_t since = rank_now(), flushes = sim_census(RECEIVER).runtime_flushes;
        play("rank 1 rail %u %s", rail, rail % 2 ? "down" : "drop");
        flush_and_close(&single);
        expect(sim_census(RECEIVER).runtime_flushes > flushes, "the runtime did not flush");
        expect(rank_now() - since < 100 * IR_MS, "the flush was slow");
        expect(rank_id() != RECEIVER || rank_now() - since >= 20 * IR_MS,
               "the runtime, which may do nothing, was believed at once");
        play("%s", "");
    }
}

static void flush_waits_for_a_nic_that_mends_if_the_runtime_has_none(void)
{
    const char *const outages[] = {"drop for 2s", "down for 2s", "down for 2s with new address"};

    for (size_t i = 0; i < IR_COUNT(outages); i++) {
        start_lacking(SIM_GPU_FLUSH);
        struct single single = receive_on_all_rails(STRIPED);
        play("rank 1 rail 1 %s", outages[i]);
        flush_and_close(&single);
        play("%s", "");
    }
}

static void flush_fails_naming_a_dead_nic_if_the_runtime_has_none(void)
{
    start_lacking(SIM_GPU_FLUSH);
    struct single single = receive_on_all_rails(STRIPED);

    if (rank_id() == RECEIVER) {
        uint64_t since = rank_now();
        sim_cut_nic(RECEIVER, 1, true);
        expect_refusal("test of a flush", request_finish(single_begin_flush(&single), 0, NULL),
                       NCCL_SYSTEM_ERROR, "flush", "peer rank0", "rail 1");
        expect_within_timeout(since);
    }
    rank_barrier();
    single_close(&single);
}

static struct sim_place victim;

static void cut_victim(void)
{
    sim_cut_nic(victim.rank, victim.nic, true);
}

/* The stripes that came before the failure are kept, though their port is closed. */
static void flush_after_failover_at_each_event(unsigned failing_rank, unsigned lacks)
{
    sim_policy(rank_id())->stripe_bytes = 16 * KIB;
    for (unsigned event = 1; event < 100; event += 3) {
        start_lacking(lacks);
        struct single single = receive_on_all_rails(128 * KIB);
        channel_flush(single.channel, single.arena.base, single.arena.length, single.memory);
        rank_barrier();
        victim = (struct sim_place){failing_rank, event % 2};
        at_event(event, cut_victim);
        single_move(&single);
        flush_and_close(&single);
        mend_nics();
    }
}

static void flush_reads_through_the_nic_of_a_lane_that_failed(void)
{
    flush_after_failover_at_each_event(SENDER, SIM_GPU_FLUSH);
}

static void flush_covers_a_nic_that_died_in_mid_message(void)
{
    flush_after_failover_at_each_event(RECEIVER, 0);
}

/* A read that went through before a write came says nothing of that write. */
static void flushes_overlap_later_receives(void)
{
    struct single singles[PROXY_STEPS];
    void *flushes[PROXY_STEPS];

    start_lacking(SIM_GPU_FLUSH);
    for (size_t i = 0; i < PROXY_STEPS; i++)
        singles[i] = single_open(20 * KIB << i % 4);
    for (size_t turn = 0; turn < 20 * (size_t)PROXY_STEPS; turn++) {
        size_t i = turn % PROXY_STEPS;
        single_move(&singles[i]);
        flushes[i] = single_begin_flush(&singles[i]);
        for (size_t left = i + 1; left-- && i == PROXY_STEPS - 1;) {
            if (flushes[left])
                expect_success("test of a flush", request_finish(flushes[left], 0, NULL));
            single_expect_message(&singles[left]);
        }
    }
    for (size_t i = 0; i < PROXY_STEPS; i++)
        single_close(&singles[i]);
}

static void *begin_withheld_flush(struct single *single)
{
    bool done;

    sim_hold(RECEIVER, SIM_WRITES, 0, SIM_ALL);
    void *request = single_begin_flush(single);
    expect(request, "iflush gave no request");
    while (sim_held(RECEIVER) < stage.test->rails) {
        expect_success("test of a flush", proxy_test(rank_proxy(), request, 0, &done, NULL));
        expect(!done, "the flush is done, though its reads are withheld");
        rank_pause(IR_US);
    }
    return request;
}

/* The runtime's flush may do nothing, so it cannot vouch for what has only just landed. */
static void runtime_is_not_believed_for_a_later_message(void)
{
    struct single first = receive_on_all_rails(STRIPED), second = single_open(STRIPED);
    void *flush = rank_id() == RECEIVER ? begin_withheld_flush(&first) : NULL;

    rank_pause(25 * IR_MS);
    rank_barrier();
    single_move(&second);
    if (rank_id() == RECEIVER) {
        uint64_t landed = rank_now();
        expect_success("test of a flush", request_finish(flush, 0, NULL));
        flush = single_begin_flush(&second);
        expect(flush, "a message that landed %u us ago counts as flushed, with no read",
               (unsigned)((rank_now() - landed) / IR_US));
        sim_release(RECEIVER);
        expect_success("test of a flush", request_finish(flush, 0, NULL));
    }
    rank_barrier();
    single_close(&first);
    single_close(&second);
}

/* The device has been idle, so it last read the clock some time before the flush. */
static void runtime_is_not_asked_before_the_flush_has_waited(void)
{
    struct single single = receive_on_all_rails(STRIPED);

    rank_pause(300 * IR_MS);
    if (rank_id() == RECEIVER) {
        uint64_t began = rank_now();
        expect_success("test of a flush", request_finish(begin_withheld_flush(&single), 0, NULL));
        expect(rank_now() - began >= 20 * IR_MS, "a flush with no read was done after %u us",
               (unsigned)((rank_now() - began) / IR_US));
        sim_release(RECEIVER);
    }
    rank_barrier();
    single_close(&single);
}

static void flush_survives_the_loss_of_its_port(void)
{
    start_lacking(SIM_GPU_FLUSH);
    struct single single = receive_on_all_rails(STRIPED);

    if (rank_id() == RECEIVER) {
        void *request = begin_withheld_flush(&single);
        sim_wear_ports(RECEIVER, IR_CONTROL, IR_PORT_BROKEN);
        sim_release(RECEIVER);
        expect_success("test of a flush", request_finish(request, 0, NULL));
    }
    single_expect_message(&single);
    rank_barrier();
    single_close(&single);
}

/* The next comm has the old one's number, and its flush may have the old one's memory. */
static void reads_that_outlive_their_comm_harm_no_other(void)
{
    start_lacking(SIM_GPU_FLUSH);
    for (int round = 0; round < 4; round++) {
        struct single single = receive_on_all_rails(STRIPED);
        if (rank_id() == RECEIVER) {
            begin_withheld_flush(&single);
            sim_hold(RECEIVER, SIM_WRITES, 0, 0);
        }
        rank_barrier();
        single_close(&single);
        single = single_open(STRIPED);
        if (round % 2)
            sim_release(rank_id());
        single_move(&single);
        sim_release(rank_id());
        flush_and_close(&single);
    }
}

static void finalize_during_a_flush_leaves_nothing(void)
{
    struct single single = receive_on_all_rails(STRIPED);

    if (rank_id() == RECEIVER)
        begin_withheld_flush(&single);
    rank_barrier();
    channel_abandon(single.channel);
    rank_unload();
    sim_release(rank_id());
    memory_fill(single.arena.base, single.arena.poison, single.arena.length);
    arena_release(single.arena);
}

/* A sender closes as soon as its last send is done. */
static void flush_needs_no_peer(void)
{
    struct single single = receive_on_all_rails(STRIPED);

    if (rank_id() == SENDER) {
        single_close(&single);
        rank_unload();
        return;
    }
    rank_pause(2 * IR_SECOND);
    channel_flush(single.channel, single.arena.base, single.arena.length, single.memory);
    single_expect_message(&single);
    single_close(&single);
}

/* The NIC takes every write, and so stays in use, but no read through it ends. */
static void nic_that_slows_every_flush_draws_one_warning(void)
{
    struct single single = receive_on_all_rails(STRIPED);

    if (rank_id() == RECEIVER)
        sim_hold(RECEIVER, SIM_WRITES, 0, SIM_ALL);
    for (int turn = 0; turn < 20; turn++) {
        channel_flush(single.channel, single.arena.base, single.arena.length, single.memory);
        single_expect_message(&single);
        single_move(&single);
    }
    for (unsigned rail = 0; rank_id() == RECEIVER && rail < stage.test->rails; rail++)
        expect(warnings_containing(sim_nic_name(rail).text) == 1,
               "rail %u did not draw one warning", rail);
    sim_release(rank_id());
    flush_and_close(&single);
}

/* Descriptors may run short for a moment. Otherwise the word would stay out of reach for good. */
static void flush_word_that_no_nic_takes_fails_only_that_registration(void)
{
    start_lacking(SIM_GPU_PEER_MEMORY | SIM_GPU_FLUSH);
    struct single single = {.channel = channel_open(SENDER, RECEIVER)};
    struct arena arena = arena_map(STRIPED, channel_poison(single.channel));

    if (rank_id() == RECEIVER) {
        struct ir_extent extent = {.base = arena.base, .length = STRIPED};
        struct ir_gpus *gpus = gpu_runtime();
        struct ir_cause why;

        expect(!gpus->ops->adopt(gpus, &extent, &why), "%s", why.text);
        sim_profile()->gpu_lacks |= SIM_GPU_EXPORT;
        expect_refusal(
            "regMrDmaBuf",
            proxy_register_dmabuf(rank_proxy(), single.channel->comm, &extent, &single.memory),
            NCCL_SYSTEM_ERROR, "flush");
        sim_profile()->gpu_lacks &= ~(unsigned)SIM_GPU_EXPORT;
        gpus->ops->disown(gpus, &extent);
    }
    rank_barrier();
    single_register(&single, arena);
    single_move(&single);
    flush_and_close(&single);
}

#define STAGED (GPU | SIMULATED | UNSTARTED)

static const struct test_case cases[] = {
    CASE(nic_that_slows_every_flush_draws_one_warning, 2, GPU | SIMULATED, .rails = 2),
    CASE(flush_word_that_no_nic_takes_fails_only_that_registration, 2, STAGED, .rails = 2),
    CASE(flush_reads_through_every_nic_and_spares_the_runtime, 2, GPU | SIMULATED, .rails = 4),
    CASE(runtime_flushes_for_a_nic_that_has_died, 2, STAGED, .rails = 4),
    CASE(flush_waits_for_a_nic_that_mends_if_the_runtime_has_none, 2, STAGED, .rails = 2),
    CASE(flush_fails_naming_a_dead_nic_if_the_runtime_has_none, 2, STAGED | IMPATIENT, .rails = 2),
    CASE(flush_reads_through_the_nic_of_a_lane_that_failed, 2, STAGED | LONG, .rails = 2),
    CASE(flush_covers_a_nic_that_died_in_mid_message, 2, STAGED | LONG, .rails = 2),
    CASE(flushes_overlap_later_receives, 2, STAGED, .rails = 3),
    CASE(flush_survives_the_loss_of_its_port, 2, STAGED, .rails = 2),
    CASE(reads_that_outlive_their_comm_harm_no_other, 2, STAGED, .rails = 2),
    CASE(finalize_during_a_flush_leaves_nothing, 2, GPU | SIMULATED, .rails = 2),
    CASE(runtime_is_not_believed_for_a_later_message, 2, GPU | SIMULATED, .rails = 2),
    CASE(runtime_is_not_asked_before_the_flush_has_waited, 2, GPU | SIMULATED, .rails = 2),
    CASE(flush_needs_no_peer, 2, GPU | SIMULATED, .rails = 2),
};
CASE_GROUP(gpu_flush, cases);
