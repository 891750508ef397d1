/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The workloads whose instructions ci/cost counts. The shipped library runs on a fake p5, from one
 * device of four rails to another, in virtual time, so every run makes the same calls. Time passes
 * wherever NCCL would spin, and the cost of spinning is counted apart.
 */
#include <stdio.h>
#include <stdlib.h>
#include <valgrind/callgrind.h>

#include "conformance/cli/cli.h"
#include "conformance/cost/stream.h"
#include "simfabric/sim.h"

enum {
    NICS = 32,
    DEVICES = 8,
    PEERS_A_RANK = DEVICES * (DEVICES - 1), /* each pair of its devices, fused, is one */
    IDLE_PEERS = 1000,
    IDLE_COMMS = 10000,
    RANKS = 1 + (IDLE_PEERS + PEERS_A_RANK - 1) / PEERS_A_RANK,
    WARM_UP = 128,
    MESSAGES = 256,
    IDLE_TESTS = 4096,
    MOST_TRIES = 1000,
};
#define LATENCY IR_US
#define IDLE_PACE 250 /* nanoseconds from one test to the next */
#define SETTLING (20 * IR_MS)

/* Long enough for this many messages to cross. */
static void let_arrive(const struct stream *stream, unsigned messages)
{
    sim_advance(3 * LATENCY +
                (messages + messages / 4) * stream->size * 8000 / 4 / sim_profile()->mbps);
}

static void idle(struct stream *stream)
{
    if (stream_received(stream))
        give_up("test", "a message came that was not sent");
}

/* The first test of a small send only ends its batch. Any later one must wait for the receiver. */
static void finish_sends(struct stream *stream, uint64_t count)
{
    for (unsigned tries = 0; stream->sender.queue.finished < count;)
        if (!stream_sent(stream) && ++tries > 1) {
            if (tries == MOST_TRIES)
                give_up("test", "a send never finished");
            let_arrive(stream, 0);
        }
}

static void finish_receives(struct stream *stream)
{
    for (unsigned tries = 0; stream->receiver.queue.finished < stream->sender.queue.posted;)
        if (stream_received(stream))
            stream_receive(stream);
        else if (++tries < MOST_TRIES)
            let_arrive(stream, 0);
        else
            give_up("test", "a message never came");
}

/*
 * NCCL has 8 receives posted at all times, and tests its oldest send after each one that it posts.
 * So those tests finish all but the first of the last exchange's sends.
 */
static void exchange(struct stream *stream, unsigned messages)
{
    bool copied = stream->size <= ir_default_policy().small_bytes;
    uint64_t first = stream->sender.queue.posted;

    for (unsigned i = 0; i < messages; i++) {
        if (!stream_send(stream))
            give_up("isend", "it took no request");
        stream_sent(stream);
    }
    if (copied)
        finish_sends(stream, first + 1);
    let_arrive(stream, messages);
    finish_receives(stream);
    if (!copied) { /* the receiver's next test sends its grants and acknowledgements */
        idle(stream);
        let_arrive(stream, 0);
    }
    finish_sends(stream, first + 1);
}

static void begin_counting(void)
{
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_ZERO_STATS;
}

static void end_counting(const char *workload, const char *company, unsigned units)
{
    char label[80];

    snprintf(label, sizeof(label), "%s %s %u", workload, company, units);
    CALLGRIND_DUMP_STATS_AT(label);
}

static void count_messages(struct stream *stream, unsigned at_once, const char *workload,
                           const char *company)
{
    for (unsigned done = 0; done < WARM_UP + MESSAGES; done += at_once) {
        if (done == WARM_UP)
            begin_counting();
        exchange(stream, at_once);
    }
    end_counting(workload, company, MESSAGES);
    finish_sends(stream, stream->sender.queue.posted);
}

static void count_idle_tests(struct stream *stream, const char *workload, const char *company)
{
    sim_advance(SETTLING);
    idle(stream);
    begin_counting();
    for (unsigned i = 0; i < IDLE_TESTS; i++) {
        idle(stream);
        sim_advance(IDLE_PACE);
    }
    end_counting(workload, company, IDLE_TESTS);
}

static struct stream begin_stream(struct site *from, struct site *to, size_t size)
{
    struct stream stream = stream_connect(from, to);

    stream_equip(&stream, size, PROXY_STEPS);
    while (stream_receive(&stream))
        continue;
    sim_advance(SETTLING);
    return stream;
}

static void count_all(struct site *from, struct site *to, const char *company)
{
    struct stream stream = begin_stream(from, to, 8);

    count_messages(&stream, PROXY_STEPS, "small-in-eights", company);
    count_messages(&stream, 1, "small-one-by-one", company);
    count_idle_tests(&stream, "idle-test", company);
    stream_close(&stream);

    stream = begin_stream(from, to, 512 << 10);
    count_messages(&stream, PROXY_STEPS, "large-in-eights", company);
    count_messages(&stream, 1, "large-one-by-one", company);
    count_idle_tests(&stream, "idle-test-with-grants", company);
    stream_close(&stream);
    CALLGRIND_STOP_INSTRUMENTATION;
}

/* Gives each of the two devices its idle peers and comms. */
static void draw_crowd(struct site *from, struct site *to)
{
    struct site rank, peer;

    for (int i = 0; i < IDLE_PEERS; i++) {
        int first = i % PEERS_A_RANK / (DEVICES - 1), step = 1 + i % (DEVICES - 1);
        if (i % PEERS_A_RANK == 0) {
            sim_setenv(1 + i / PEERS_A_RANK, "IRONRAIL_RAILS", "1");
            site_open(&rank, 1 + i / PEERS_A_RANK);
        }
        peer = site_fuse(&rank, (int[]){first, (first + step) % DEVICES}, 2);
        for (int comm = 0; comm < IDLE_COMMS / IDLE_PEERS; comm++) {
            stream_connect(from, &peer);
            stream_connect(&peer, to);
        }
    }
}

int main(int argc, char **argv)
{
    struct site from, to;

    (void)argv;
    if (!cli_use_machine("p5") || !sim_start("efa", 1, RANKS, NICS))
        return EXIT_FAILURE;
    sim_calm_wire(LATENCY);
    site_open(&from, 0);
    to = from;
    to.proxy.device = 1;

    count_all(&from, &to, "alone");
    if (argc == 1) {
        draw_crowd(&from, &to);
        count_all(&from, &to, "crowded");
    }
    sim_stop();
    return EXIT_SUCCESS;
}
