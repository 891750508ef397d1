/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The share of its rails' rate that a device carries in the simulator, with EFA's rates and
 * latency, and NCCL's message sizes and depths. Time is virtual, so this is a test and not a
 * timing.
 */
#include <stdio.h>
#include <stdlib.h>

#include "conformance/cost/stream.h"
#include "plugin/base/containers.h"
#include "simfabric/sim.h"

enum {
    MOST_CHANNELS = 8,
    SLOWDOWN = 10,
};
#define CALL_PACE 500 /* nanoseconds from one pass of NCCL's proxy to the next */
#define WARM_UP_BYTES (32ULL << 20)
#define BYTES (256ULL << 20)

static const struct device {
    unsigned rails, gbps;
} devices[] = {{1, 100}, {2, 100}, {4, 100}, {2, 200}, {1, 400}};

/* One channel's 8 chunks of 128 KiB are less than 400 Gb/s has in flight, whatever the protocol. */
static const struct traffic {
    const char *name;
    size_t size;
    unsigned depth, channels;
} traffics[] = {
    {"ring", 1 << 20, 4, 1},
    {"tree", 512 << 10, 8, 1},
    {"LL128", 600 << 10, 8, 1},
    {"all-to-all", 128 << 10, 8, 4},
    {"8 rings", 1 << 20, 4, MOST_CHANNELS},
};

/* One pass of each proxy over a channel. Returns whether it has more to do. */
static bool pass(struct stream *stream, uint64_t goal)
{
    if (stream->sender.queue.posted < goal)
        stream_send(stream);
    stream_sent(stream);
    stream_receive(stream);
    stream_received(stream);
    return stream->sender.queue.finished < goal || stream->receiver.queue.finished < goal;
}

/* In Gb/s, from the first send on empty rails to the last acknowledgement. */
static double carry(struct stream *streams, unsigned channels, uint64_t bytes)
{
    if (!channels)
        give_up("the traffic", "it has no comm");

    uint64_t start = sim_now(), each = bytes / channels / streams->size;
    uint64_t goal = streams->sender.queue.posted + each;

    for (bool busy = true; busy; sim_advance(CALL_PACE)) {
        busy = false;
        for (unsigned i = 0; i < channels; i++)
            busy |= pass(&streams[i], goal);
        if (sim_now() - start > IR_SECOND)
            give_up("the streams", "they have stalled");
    }
    return 8.0 * (double)(each * channels * streams->size) / (double)(sim_now() - start);
}

static void start_world(const struct device *device, struct site sites[2])
{
    const struct sim_profile *efa = sim_find_profile("efa");
    const char rails[] = {(char)('0' + device->rails), '\0'};

    sim_start(efa->name, 1, 2, device->rails);
    sim_calm_wire(efa->latency);
    sim_profile()->jitter = efa->jitter;
    sim_profile()->mbps = 1000 * device->gbps;
    for (unsigned rank = 0; rank < 2; rank++) {
        sim_setenv(rank, "IRONRAIL_RAILS", rails);
        site_open(&sites[rank], rank);
    }
}

/* In percent of the sum of the rails' rates. */
static double measure(const struct device *device, const struct traffic *traffic, bool one_slow)
{
    struct stream streams[MOST_CHANNELS];
    struct site sites[2];

    start_world(device, sites);
    if (one_slow)
        sim_slow_nic(0, 0, SLOWDOWN);
    for (unsigned i = 0; i < traffic->channels; i++) {
        streams[i] = stream_connect(&sites[0], &sites[1]);
        stream_equip(&streams[i], traffic->size, traffic->depth);
    }
    carry(streams, traffic->channels, WARM_UP_BYTES);
    double gbps = carry(streams, traffic->channels, BYTES);
    for (unsigned i = 0; i < traffic->channels; i++)
        stream_close(&streams[i]);
    sim_stop();
    return 100 * gbps / (device->gbps * (device->rails - (one_slow ? 1 - 1.0 / SLOWDOWN : 0)));
}

/* Returns how many figures fell short. */
static int print_row(const struct device *device, bool one_slow)
{
    double floor = one_slow ? 90 : 97;
    int failed = 0;

    printf("%u x %u Gb/s%-10s", device->rails, device->gbps, one_slow ? ", one slow" : "");
    for (size_t i = 0; i < IR_COUNT(traffics); i++) {
        double share = measure(device, &traffics[i], one_slow);
        printf(" %10.1f%c", share, share >= floor ? '%' : '!');
        failed += share < floor;
    }
    printf("   at least %.0f%%\n", floor);
    return failed;
}

int main(void)
{
    int figures = 0, failed = 0;

    printf("%-22s", "rails");
    for (size_t i = 0; i < IR_COUNT(traffics); i++)
        printf(" %11s", traffics[i].name);
    putchar('\n');
    for (int one_slow = 0; one_slow <= 1; one_slow++)
        for (const struct device *device = devices; device < devices + IR_COUNT(devices); device++)
            if (device->rails > (unsigned)one_slow) {
                failed += print_row(device, one_slow);
                figures += IR_COUNT(traffics);
            }
    printf("%d passed, %d failed, 0 skipped\n", figures - failed, failed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
