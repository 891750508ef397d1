/* SPDX-License-Identifier: Apache-2.0 */
/*
 * LL and LL128. The GPU polls a flag in each line of a slot, and takes the line's data as soon as
 * the flag is that of its step, whatever test says. Slots are reused, and never cleared or flushed.
 */
#include <stdio.h>

#include "conformance/suite/cases/gpu.h"

enum {
    LL = 8,      /* bytes in a line, of which the last four are the flag */
    LL128 = 128, /* the real flag has eight bytes, but only four ever change */
    SLOTS = 4,
    SLOT_BYTES = 24 << 10,
    SLOT_WORDS = SLOT_BYTES / sizeof(uint32_t),
    STEPS = 120,
    WHOLE_MTU = 1024,
    TEARING_MTU = 1020,
};
#define STEP_GAP (10 * IR_MS)

/* What the receiver's kernel knows. */
static struct kernel {
    const uint8_t *pool;
    size_t line_words;
    uint32_t steps[SLOTS];              /* that each slot was last posted for */
    bool taken[SLOTS][SLOT_BYTES / LL]; /* lines of that step */
    size_t changed_at, changed_bytes;   /* by the last piece of a write */
    char complaint[100];
} kernel;

static size_t step_bytes(uint32_t step)
{
    static const size_t sizes[] = {SLOT_BYTES, LL128, SLOT_BYTES, 4 * KIB, 9 * KIB};

    return sizes[step % IR_COUNT(sizes)];
}

static uint32_t word_of(uint32_t step, size_t index)
{
    if ((index + 1) % kernel.line_words == 0)
        return step + 1;
    return (step + 1) * 0x9e3779b1U ^ (uint32_t)index;
}

static void poll_line(size_t slot, size_t line)
{
    const uint32_t *words = sim_gpu_landed(kernel.pool + slot * SLOT_BYTES);
    size_t first = line * kernel.line_words, flag = first + kernel.line_words - 1;
    uint32_t step = kernel.steps[slot];

    kernel.taken[slot][line] |= words[flag] == step + 1;
    for (size_t i = first; kernel.taken[slot][line] && i <= flag; i++)
        if (words[i] != word_of(step, i) && !*kernel.complaint)
            snprintf(kernel.complaint, sizeof(kernel.complaint),
                     "line %zu of step %u has shown its flag, and word %zu is wrong", line, step,
                     i - first);
}

static void poll_range(size_t offset, size_t length)
{
    size_t line_bytes = kernel.line_words * sizeof(uint32_t);

    for (size_t at = offset - offset % line_bytes; at < offset + length; at += line_bytes)
        poll_line(at / SLOT_BYTES, at % SLOT_BYTES / line_bytes);
}

/* An event comes just before its bytes, so each looks at those of the one before. */
static void poll_between_pieces(const struct sim_event *event)
{
    size_t offset = (uintptr_t)event->memory - (uintptr_t)kernel.pool;

    poll_range(kernel.changed_at, kernel.changed_bytes);
    kernel.changed_at = kernel.changed_bytes = 0;
    if (event->kind == SIM_PLACED && offset < SLOTS * (size_t)SLOT_BYTES) {
        kernel.changed_at = offset;
        kernel.changed_bytes = event->length;
    }
}

static nccl_result offer_step(struct single *end, uint32_t step, void **request)
{
    size_t slot = step % SLOTS;
    uint8_t *data = end->arena.base + slot * SLOT_BYTES;
    const struct proxy_group group = {.count = 1,
                                      .optional = true,
                                      .data = {data},
                                      .rooms = {SLOT_BYTES},
                                      .memories = {end->memory}};
    uint32_t words[SLOT_WORDS];

    if (!end->channel->sends) {
        kernel.steps[slot] = step;
        memset(kernel.taken[slot], false, sizeof(kernel.taken[slot]));
        return proxy_irecv(rank_proxy(), end->channel->comm, &group, request);
    }
    for (size_t i = 0; i < SLOT_WORDS; i++)
        words[i] = word_of(step, i);
    sim_gpu_copy(data, words, SLOT_BYTES);
    return proxy_isend(rank_proxy(), end->channel->comm, data, step_bytes(step), 0, end->memory,
                       request);
}

static void expect_step_taken(uint32_t step)
{
    size_t lines = step_bytes(step) / (kernel.line_words * sizeof(uint32_t));

    poll_range(step % SLOTS * (size_t)SLOT_BYTES, SLOT_BYTES);
    expect(!memchr(kernel.taken[step % SLOTS], false, lines),
           "step %u is done, and the kernel still waits for a flag", step);
}

static void run_steps(struct single *end)
{
    void *requests[SLOTS];
    uint32_t posted = 0;

    for (uint32_t step = 0; step < STEPS; step++) {
        for (; posted < STEPS && posted < step + SLOTS; posted++) {
            expect_success("a post", offer_step(end, posted, &requests[posted % SLOTS]));
            expect(requests[posted % SLOTS], "a post was put off");
        }
        expect_success("test", request_finish(requests[step % SLOTS], 0, NULL));
        if (end->channel->sends)
            rank_pause(step % SLOTS ? 0 : SLOTS * STEP_GAP);
        else
            expect_step_taken(step);
    }
}

static void start_with_fabric(bool promises_whole_lines, size_t mtu)
{
    sim_profile()->caps.whole_lines = promises_whole_lines;
    rank_setenv("SIM_EFA_REFUSES", promises_whole_lines ? "" : "write-128");
    sim_profile()->caps.split_bytes = 2 * KIB;
    sim_profile()->mtu = mtu;
    sim_policy(rank_id())->stripe_bytes = 8 * KIB;
    start_afresh();
}

/* LL always sends from the host. Returns what the kernel saw wrong, or an empty string. */
static const char *poll_while_rails_fail(size_t line_bytes)
{
    struct single end = {.channel = channel_open(SENDER, RECEIVER)};
    bool on_host = end.channel->sends && line_bytes == LL;

    single_register(&end, (on_host ? arena_on_host : arena_map)(SLOTS * (size_t)SLOT_BYTES,
                                                                channel_poison(end.channel)));
    if (rank_id() == RECEIVER) {
        kernel = (struct kernel){.pool = end.arena.base, .line_words = line_bytes / 4};
        sim_observe(poll_between_pieces);
    }
    play("reorder 30%%; duplicate 10%%; at 40.05ms rank 0 rail 0 drop for 150ms;"
         "at 500ms rank 1 rail 1 drop for 100ms; at 800ms rank 1 rail 0 down for 100ms");
    uint64_t fences = sim_census(RECEIVER).closed[IR_IN];
    run_steps(&end);
    play("%s", "");
    mend_nics();
    expect(sim_census(RECEIVER).closed[IR_IN] > fences, "no failure met a write");
    poll_range(0, SLOTS * (size_t)SLOT_BYTES);
    rank_barrier();
    single_close(&end);
    return kernel.complaint;
}

static void expect_sound_lines(bool promises_whole_lines, size_t mtu)
{
    for (size_t line_bytes = LL; line_bytes <= LL128; line_bytes *= LL128 / LL) {
        start_with_fabric(promises_whole_lines, mtu);
        const char *complaint = poll_while_rails_fail(line_bytes);
        expect(!*complaint, "%s", complaint);
        rank_barrier();
    }
}

static void flags_follow_their_data_where_lines_stay_whole(void)
{
    expect_sound_lines(true, WHOLE_MTU);
}

static void flags_follow_their_data_on_the_host_where_lines_tear(void)
{
    expect_sound_lines(false, TEARING_MTU);
}

/* Shows that the two above can fail. */
static void kernel_notices_a_fabric_that_breaks_its_promise(void)
{
    start_with_fabric(true, TEARING_MTU);
    expect(*poll_while_rails_fail(LL128), "no line was seen torn");
}

static void gpu_receive_is_refused_where_lines_tear(void)
{
    start_with_fabric(false, TEARING_MTU);
    struct single single = single_open(SLOT_BYTES);
    void *request;

    if (rank_id() == RECEIVER)
        expect_refusal("irecv", offer_step(&single, 0, &request), NCCL_INVALID_USAGE,
                       "NCCL_PROTO=simple");
    channel_move(single.channel, single.arena.base, SLOT_BYTES, single.memory);
    single_close(&single);
}

static bool time_to_abort;

static void ask_for_abort(void)
{
    time_to_abort = true;
}

/* The stage is freed as its comm closes, so a write that outlived it would meet a bad key. */
static void abort_at_each_event_of_staged_receives(void)
{
    start_with_fabric(false, TEARING_MTU);
    kernel.line_words = LL128 / 4;
    for (unsigned event = 1; event < 150; event += 2) {
        struct single end = single_open(SLOTS * (size_t)SLOT_BYTES);
        void *requests[SLOTS];
        bool done = false;

        for (uint32_t step = 0; step < SLOTS; step++)
            expect_success("a post", offer_step(&end, step, &requests[step]));
        rank_barrier();
        if (rank_id() == RECEIVER) {
            time_to_abort = false;
            at_event(event, ask_for_abort);
            for (struct wait wait = wait_begin("a receive"); !time_to_abort && !done;
                 wait_more(&wait))
                expect_success("test", proxy_test(rank_proxy(), requests[2], 0, &done, NULL));
            single_close(&end);
        }
        rank_barrier();
        if (rank_id() == SENDER)
            single_close(&end);
        mend_nics();
    }
}

#define STAGED (SIMULATED | UNSTARTED | LONG)

static const struct test_case cases[] = {
    CASE(flags_follow_their_data_where_lines_stay_whole, 2, STAGED | WHOLE_LINES, .since = 9,
         .rails = 2),
    CASE(flags_follow_their_data_on_the_host_where_lines_tear, 2, STAGED | HOST | TORN_LINES,
         .since = 9, .rails = 2),
    CASE(kernel_notices_a_fabric_that_breaks_its_promise, 2, STAGED | WHOLE_LINES, .since = 9,
         .rails = 2),
    CASE(gpu_receive_is_refused_where_lines_tear, 2, GPU | SIMULATED | UNSTARTED | TORN_LINES,
         .since = 9),
    CASE(abort_at_each_event_of_staged_receives, 2, STAGED | HOST | TORN_LINES, .since = 9,
         .rails = 2),
};
CASE_GROUP(gpu_lines, cases);
