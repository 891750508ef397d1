/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/cases/outages.h"

#include <stdarg.h>
#include <stdio.h>

#include "plugin/base/text.h"

#define TRICKLE_GAP IR_MS

void play(const char *format, ...)
{
    static struct ir_script playing;
    struct ir_script before = playing;
    struct ir_cause why;
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    rank_barrier();
    if (rank_id() == 0) {
        sim_play(NULL);
        ir_script_free(&before);
        playing = (struct ir_script){0};
        expect(!*text || !ir_script_parse(text, strlen(text), &playing, &why), "%s", why.text);
        sim_play(&playing);
    }
    rank_barrier();
}

static uint64_t events_left;
static void (*awaited_action)(void);

static void count_event(const struct sim_event *event)
{
    (void)event;
    if (events_left && !--events_left)
        awaited_action();
}

void at_event(uint64_t count, void (*action)(void))
{
    events_left = count;
    awaited_action = action;
    sim_observe(count_event);
}

const struct plan trickle_plan = {SIZES(9 * KIB), .receives = ENDLESS, .depth = 2};

struct flow *trickle_open(void)
{
    return flow_open(SENDER, RECEIVER, &trickle_plan);
}

uint64_t trickle(struct flow *flow, uint64_t nanoseconds)
{
    uint64_t last = rank_now(), end = last + nanoseconds, longest = 0;

    while (rank_now() < end) {
        uint64_t finished = flow->queue.finished;
        flow_advance(flow);
        expect_success("a request", flow->result);
        longest = ir_max(longest, rank_now() - last);
        if (flow->queue.finished != finished)
            last = rank_now();
        rank_pause(TRICKLE_GAP / (stage.target.gpu ? 3 : 1)); /* a flush takes calls of its own */
    }
    return longest;
}

void trickle_close(struct flow *flow)
{
    rank_barrier();
    flow_close(flow);
    rank_barrier();
}

void expect_even_shares(struct flow *flow, unsigned rails)
{
    uint64_t carried[IR_MAX_RAILS], total = 0;

    IR_EACH_BIT(rail, rails)
        carried[rail] = sim_nic_bytes(SENDER, rail);
    trickle(flow, IR_SECOND);
    IR_EACH_BIT(rail, rails) {
        carried[rail] = sim_nic_bytes(SENDER, rail) - carried[rail];
        total += carried[rail];
    }
    IR_EACH_BIT(rail, rails) {
        double share = (double)carried[rail] * __builtin_popcount(rails) / (double)total;
        expect(total > MIB && share >= 0.8, "rail %u carried %.2f of an even share of %zu KiB",
               (unsigned)rail, share, (size_t)total / KIB);
    }
}

const char *nic_names(unsigned count)
{
    static char names[IR_MAX_RAILS * (IR_NAME_MAX + 2)];

    *names = '\0';
    for (unsigned nic = 0; nic < count; nic++)
        ir_append(names, sizeof(names), "%s%s", nic ? ", " : "", sim_nic_name(nic).text);
    return names;
}

unsigned rail_warnings(const char *change, unsigned rail)
{
    unsigned peer = 1 - rank_id();
    char words[200];

    snprintf(words, sizeof(words), "rail %s: rail %u (%s) to peer rank%u:%u rail %u: ", change,
             rail, sim_nic_name(rail).text, peer, peer, rail);
    return warnings_containing(words);
}
