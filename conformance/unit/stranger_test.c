/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What an earlier job sent comes again, to each port of a later job that has a receive open. So any
 * of those may have taken over an old address, and only tokens and keys tell the two jobs apart.
 */
#include "plugin/fabric/ofi/backend.h"

#include "conformance/unit/tiny_job.h"

enum {
    SMALL = 100,
    STALE = 0x51,
    FRESH = 0xf2,
    TURNS = 200,
    SAME_TOKEN = 77,
};

static struct tiny_job earlier, later = {.earlier = &earlier};

/* The simulator would start again from its seed, and draw the same tokens. */
static void run_earlier_job_and_start_later(enum backend backend, size_t size)
{
    seam_open(backend);
    job_start(&earlier);
    job_post_receive(&earlier);
    job_send(&earlier, size, STALE);
    job_stop(&earlier);
    if (backend >= ON_TCP) {
        seam_close();
        seam_open(backend);
    }
    job_start(&later);
    job_post_receive(&later);
}

static void turn(struct end *stranger)
{
    end_poll(stranger);
    job_turn(&later);
}

static void idle(struct end *stranger)
{
    for (int i = 0; i < TURNS; i++)
        turn(stranger);
}

static struct ir_peer *aim(struct end *stranger, struct ir_port *port)
{
    return end_insert(stranger, &(struct end){.port = port});
}

static void finish_undisturbed(size_t size)
{
    require(job_test(&later.receiver) == IR_AGAIN, "the receive was taken for done");
    require(is_all(later.receiver.buffer, JOB_MESSAGE_MAX, 0), "stale bytes are in the buffer");
    job_send(&later, size, FRESH);
    job_stop(&later);
    seam_close();
}

/* A control port must be seen to get each one. A data port need not even take them. */
static void repeat_packets(const struct job_port *target)
{
    struct ir_cause why;
    struct end stranger;

    end_open(&stranger, IR_CONTROL, sizeof(earlier.sent->bytes));
    struct ir_peer *peer = aim(&stranger, target->port);
    later.heard = 0;
    for (size_t i = 0, turns = 0; i < earlier.sent_count; turns++) {
        const struct job_packet *packet = &earlier.sent[i];
        bool taken = !fabric->ops->send(stranger.port, peer, packet->bytes, packet->length, &why);

        turn(&stranger);
        i += target->role == IR_CONTROL ? !!(later.heard & IR_BIT(i)) : taken || turns > TURNS;
    }
    idle(&stranger);
    end_free(&stranger);
}

START_TEST(packets_of_an_earlier_job_reach_no_buffer)
{
    run_earlier_job_and_start_later(_i, SMALL);
    for (size_t i = 0; i < later.port_count; i++)
        if (later.ports[i].port)
            repeat_packets(&later.ports[i]);
    finish_undisturbed(SMALL);
}
END_TEST

START_TEST(they_would_if_the_jobs_had_the_same_tokens)
{
    earlier.token = later.token = SAME_TOKEN;
    run_earlier_job_and_start_later(ON_SIM_TCP, SMALL);
    repeat_packets(&later.ports[1]); /* the second device is the receiver */
    ck_assert_int_eq(job_test(&later.receiver), IR_OK);
    ck_assert(is_all(later.receiver.buffer, SMALL, STALE));
    job_stop(&later);
    seam_close();
}
END_TEST

typedef bool poster(struct ir_port *port, const struct ir_rma *rma);

static bool post_write(struct ir_port *port, const struct ir_rma *rma)
{
    struct ir_cause why;

    return !fabric->ops->write(port, rma, &why);
}

/* On rxm the data follows the bytes in an empty write, which may be all that is late. */
static bool post_data_alone(struct ir_port *port, const struct ir_rma *rma)
{
    static struct ofi_op unheeded = {.kind = OFI_IDLE};

    return !fi_writedata(ofi_port(port)->ep, rma->local, 0, NULL,
                         (uint64_t)rma->length << 32 | rma->data, ofi_peer(rma->peer)->entry,
                         rma->remote, rma->key, &unheeded);
}

/* A bad key ends its connection, so each write has a new port. */
static void repeat_write(struct ir_port *target, poster *post, struct ir_rma rma, bool lands)
{
    unsigned before = later.landings;
    struct end stranger;

    end_open(&stranger, IR_OUT, rma.length);
    end_insert(&(struct end){.port = target}, &stranger);
    rma.peer = aim(&stranger, target);
    rma.local = memset(stranger.buffer, STALE, rma.length);
    rma.region = stranger.region;
    while (!post(stranger.port, &rma))
        turn(&stranger);
    while (lands && later.landings == before)
        turn(&stranger);
    idle(&stranger);
    require(later.landings == before + lands, "a stale write was reported as landed");
    end_free(&stranger);
}

static void repeat_write_to_every_port(poster *post)
{
    for (size_t i = 0; i < later.port_count; i++)
        if (later.ports[i].port)
            repeat_write(later.ports[i].port, post, earlier.written, false);
}

static const struct {
    enum backend backend;
    poster *post;
} ways[] = {
    {ON_SIM_TCP, post_write},  {ON_TCP, post_write},
    {ON_SHM, post_write},      {ON_FI_PROVIDER_TCP, post_write},
    {ON_TCP, post_data_alone}, {ON_FI_PROVIDER_TCP, post_data_alone},
};

START_TEST(write_of_an_earlier_job_neither_lands_nor_counts)
{
    run_earlier_job_and_start_later(ways[_i].backend, JOB_MESSAGE_MAX);
    repeat_write_to_every_port(ways[_i].post);
    finish_undisturbed(JOB_MESSAGE_MAX);
}
END_TEST

START_TEST(it_would_if_the_jobs_had_the_same_keys)
{
    run_earlier_job_and_start_later(ways[_i].backend, JOB_MESSAGE_MAX);
    earlier.written.key = later.window.key;
    earlier.written.remote = later.window.base;
    repeat_write(later.in_port, ways[_i].post, earlier.written, true);
    ck_assert_int_eq(job_test(&later.receiver), IR_OK);
    job_stop(&later);
    seam_close();
}
END_TEST

void add_stranger_tests(TCase *tests)
{
    tcase_add_loop_test(tests, packets_of_an_earlier_job_reach_no_buffer, 0, ON_TCP_IN_A_DRILL);
    tcase_add_test(tests, they_would_if_the_jobs_had_the_same_tokens);
    tcase_add_loop_test(tests, write_of_an_earlier_job_neither_lands_nor_counts, 0, IR_COUNT(ways));
    tcase_add_loop_test(tests, it_would_if_the_jobs_had_the_same_keys, 0, IR_COUNT(ways));
}
