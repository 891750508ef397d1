/* SPDX-License-Identifier: Apache-2.0 */
/* Packets that no peer of this release would send. */
#include <string.h>

#include "conformance/suite/cases/cases.h"

enum {
    SAMPLES = 64,
    SAMPLE_BYTES = 16 * 1024,
    MANGLED_ROUNDS = 24,
};

static const struct plan mixture = {SIZES(0, 64, 2000, 12 * KIB, 70 * KIB), .receives = 40,
                                    .group = 3, .varied = true};

/* The packets that one rank has sent to the other, from the handshake on. */
static struct recording {
    struct sample {
        size_t length;
        uint8_t bytes[SAMPLE_BYTES];
    } samples[SAMPLES];
    size_t seen;
} recordings[2];

static size_t record(void *argument, unsigned from, uint8_t *packet, size_t length)
{
    struct recording *recording = &recordings[from];
    size_t place =
        recording->seen < SAMPLES ? recording->seen : SAMPLES / 2 + recording->seen % (SAMPLES / 2);
    struct sample *sample = &recording->samples[place];

    (void)argument;
    sample->length = length < SAMPLE_BYTES ? length : SAMPLE_BYTES;
    memcpy(sample->bytes, packet, sample->length);
    recording->seen++;
    return length;
}

static const struct sample *any_sample_from_the_peer(struct dice *dice)
{
    const struct recording *recording = &recordings[1 - rank_id()];

    expect(recording->seen > 0, "the peer has sent no packet");
    return &recording
                ->samples[dice_below(dice, recording->seen < SAMPLES ? recording->seen : SAMPLES)];
}

/* Everything must arrive as if nothing had happened, on this connection and on a later one. */
static void carry_while_injecting(void (*inject)(struct dice *dice))
{
    struct dice dice = shared_dice(rank_id());

    sim_set_tap(record, NULL);
    for (int connection = 0; connection < 2; connection++) {
        struct flow *flow = flow_open(SENDER, RECEIVER, &mixture);
        for (uint64_t done = 1; !flow_is_over(flow); done++) {
            for (int i = 0; i < 8; i++)
                inject(&dice);
            flow_reach(flow, done);
        }
        flow_close(flow);
    }
}

static void inject_noise(struct dice *dice)
{
    uint8_t noise[512];
    size_t length = dice_below(dice, sizeof(noise));

    dice_fill(dice, noise, length);
    /* A true beginning gets the noise past the first checks. */
    const struct sample *sample = any_sample_from_the_peer(dice);
    memcpy(noise, sample->bytes, dice_below(dice, 8));
    sim_inject(rank_id(), noise, length);
}

static void inject_truncated(struct dice *dice)
{
    const struct sample *sample = any_sample_from_the_peer(dice);

    sim_inject(rank_id(), sample->bytes, dice_below(dice, sample->length));
}

static void inject_repeat(struct dice *dice)
{
    const struct sample *sample = any_sample_from_the_peer(dice);

    sim_inject(rank_id(), sample->bytes, sample->length);
}

static void random_packets_are_dropped(void)
{
    carry_while_injecting(inject_noise);
}

static void truncated_packets_are_dropped(void)
{
    carry_while_injecting(inject_truncated);
}

static void old_packets_repeated_change_nothing(void)
{
    carry_while_injecting(inject_repeat);
}

static size_t mangle(void *argument, unsigned from, uint8_t *packet, size_t length)
{
    static const uint8_t extremes[] = {0, 1, 0x7f, 0x80, 0xff};
    struct dice *dice = argument;

    (void)from;
    if (!dice_one_in(dice, 10))
        return length;
    /* What matters most is near the front. */
    size_t at = dice_below(dice, length < 160 ? length : 160);
    switch (dice_below(dice, 4)) {
    case 0:
        return at;
    case 1:
        packet[at] = extremes[dice_below(dice, IR_COUNT(extremes))];
        return length;
    default:
        packet[at] ^= (uint8_t)(1U << dice_below(dice, 8));
        return length;
    }
}

/* A peer that lies can stall its own comm, so each call must return but need not get anywhere. */
static void run_mangled_round(struct dice *dice)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, &mixture);

    flow->credulous = true;
    rank_barrier();
    sim_set_tap(mangle, dice);
    for (struct wait wait = wait_begin("the end of the round");
         !flow_is_over(flow) && rank_now() - wait.since < 100 * IR_MS; wait_more(&wait))
        flow_advance(flow);
    rank_barrier();
    sim_set_tap(NULL, NULL);
    flow_close(flow);
}

static void mangled_packets_touch_nothing_outside_a_buffer(void)
{
    static struct dice dice;

    dice = shared_dice(0);
    for (int round = 0; round < MANGLED_ROUNDS; round++) {
        start_afresh();
        run_mangled_round(&dice);
        rank_barrier();
    }
}

static const struct test_case cases[] = {
    CASE(random_packets_are_dropped, 2, SIMULATED),
    CASE(truncated_packets_are_dropped, 2, SIMULATED),
    CASE(old_packets_repeated_change_nothing, 2, SIMULATED),
    CASE(mangled_packets_touch_nothing_outside_a_buffer, 2, SIMULATED | UNSTARTED | IMPATIENT),
};
CASE_GROUP(packets, cases);
