/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/assumptions.h"

#include <stdlib.h>

#include "plugin/base/containers.h"

#define PATIENCE (20 * IR_SECOND)
#define WATCH (10 * IR_MS) /* for stragglers, each time */

enum {
    ROUNDS = 12, /* shared among the NICs */
    STRIPES = 32,
    SMALL_STRIPE = 64 << 10,
    LARGE_STRIPE = 8 << 20,
    SAMPLE = 4096, /* no NIC's packet is smaller */
    SENT = 0x5a,
};

/* A window of writes from one port to another. Its target is all zeros where nothing has landed. */
struct rig {
    const struct ir_fabric_ops *ops;
    struct ir_fabric *fabric;
    size_t nic;
    struct ir_port *out, *in;
    struct ir_rma first;
    struct ir_extent source, target;
    unsigned posted, landed;
    char contexts[2 * STRIPES];
    const char *error;
    struct ir_cause *why;
};

static const char *nic_name(const struct rig *rig)
{
    const struct ir_nic *nics;

    rig->ops->list_nics(rig->fabric, &nics);
    return nics[rig->nic].name;
}

#define BROKEN(rig, ...)                                                                           \
    (ir_cause_set((rig)->why, __VA_ARGS__),                                                        \
     ir_cause_prefix((rig)->why, "%s on %s", (rig)->fabric->caps.provider, nic_name(rig)), false)

static bool open_target(struct rig *rig, struct ir_region **region)
{
    struct ir_peer *peer;

    return !rig->ops->open_port(rig->fabric, rig->nic, 0, IR_IN, &rig->in, rig->why) &&
           !rig->ops->register_memory(rig->in, &rig->target, region, rig->why) &&
           !rig->ops->insert_address(rig->in, &rig->out->address, &peer, rig->why);
}

/* Where NICs reach each other without routes, the writes leave through another, and so cross the
 * wire. */
static bool rig_open(struct rig *rig, const struct subject *subject, size_t round, size_t stripe,
                     struct ir_cause *why)
{
    struct ir_fabric *fabric = subject->fabric;
    size_t from = subject->nics[(round + fabric->caps.aws_nics) % subject->nic_count];
    struct ir_region *region;

    *rig = (struct rig){.ops = fabric->ops,
                        .fabric = fabric,
                        .nic = subject->nics[round % subject->nic_count],
                        .source = {.base = malloc(stripe), .length = stripe},
                        .target = {.base = calloc(STRIPES, stripe), .length = STRIPES * stripe},
                        .why = why};
    if (!rig->source.base || !rig->target.base)
        return BROKEN(rig, "out of memory");
    memset(rig->source.base, SENT, stripe);
    rig->first = (struct ir_rma){.local = rig->source.base, .length = stripe};
    if (rig->ops->open_port(fabric, from, 0, IR_OUT, &rig->out, why) ||
        rig->ops->register_memory(rig->out, &rig->source, &rig->first.region, why) ||
        !open_target(rig, &region) ||
        rig->ops->insert_address(rig->out, &rig->in->address, &rig->first.peer, why))
        return false;
    rig->first.remote = region->base;
    rig->first.key = region->key;
    return true;
}

static void rig_close(struct rig *rig)
{
    if (rig->in)
        rig->ops->close_port(rig->in);
    if (rig->out)
        rig->ops->close_port(rig->out);
    free(rig->source.base);
    free(rig->target.base);
}

static void push(struct rig *rig, unsigned until)
{
    struct ir_event events[STRIPES];
    struct ir_cause why;

    for (; rig->posted < until; rig->posted++) {
        struct ir_rma rma = rig->first;
        rma.data = rig->posted % STRIPES;
        rma.remote += rma.data * rma.length;
        rma.context = &rig->contexts[rig->posted];
        if (rig->ops->write(rig->out, &rma, &why))
            break;
    }
    size_t count = rig->ops->poll(rig->out, events, IR_COUNT(events));
    for (size_t i = 0; i < count; i++)
        if (events[i].kind == IR_EVENT_FAILED)
            rig->error = events[i].error;
}

static bool is_all(const unsigned char *bytes, size_t length, unsigned char value)
{
    return bytes[0] == value && !memcmp(bytes, bytes + 1, length - 1);
}

/* Wipes each stripe the moment that it is reported, as a user who reuses the buffer would. */
static bool take_landings(struct rig *rig, unsigned until)
{
    uint64_t deadline = rig->ops->now(rig->fabric) + PATIENCE;
    struct ir_event event;

    while (rig->landed < until) {
        push(rig, until);
        if (rig->error || rig->ops->now(rig->fabric) > deadline)
            return BROKEN(rig, "writes do not arrive: %s", rig->error ? rig->error : "silence");
        if (!rig->ops->poll(rig->in, &event, 1)) {
            rig->ops->pause(rig->fabric, IR_US);
            continue;
        }
        if (event.data >= STRIPES || event.length != rig->first.length)
            return BROKEN(rig, "a completion has the wrong data or length");
        unsigned char *stripe = (unsigned char *)rig->target.base + event.data * event.length;
        if (!is_all(stripe, event.length, SENT))
            return BROKEN(rig, "a completion came before all of its bytes, or twice");
        memset(stripe, 0, event.length);
        rig->landed++;
    }
    return true;
}

/* Returns how many completions the target reported meanwhile. */
static size_t watch(struct rig *rig, unsigned posts)
{
    uint64_t end = rig->ops->now(rig->fabric) + WATCH;
    struct ir_event events[STRIPES];
    size_t count = 0;

    for (unsigned turns = 0; turns < STRIPES || rig->ops->now(rig->fabric) < end; turns++) {
        push(rig, posts);
        count += rig->in ? rig->ops->poll(rig->in, events, IR_COUNT(events)) : 0;
        rig->ops->pause(rig->fabric, 100 * IR_US);
    }
    return count;
}

/* Quick enough to be over before a straggler comes, which wiping the target might not be. */
static size_t count_samples(const struct rig *rig)
{
    const volatile unsigned char *bytes = rig->target.base;
    size_t count = 0;

    for (size_t at = 0; at < rig->target.length; at += SAMPLE)
        count += bytes[at] != 0;
    return count;
}

/* One write shows that the path works. The close then meets the rest, begun or still queued. */
static bool try_fence(struct rig *rig, bool begun, bool *cut_short)
{
    struct ir_event event;
    struct ir_region *region;

    if (!take_landings(rig, 1))
        return false;
    for (unsigned tries = 0; tries < STRIPES && rig->posted < STRIPES; tries++)
        push(rig, STRIPES);
    if (begun)
        rig->ops->poll(rig->in, &event, 1);
    rig->ops->close_port(rig->in);
    rig->in = NULL;

    size_t at_close = count_samples(rig);
    *cut_short = at_close < (rig->posted - 1) * rig->first.length / SAMPLE;
    watch(rig, STRIPES);
    if (count_samples(rig) != at_close)
        return BROKEN(rig, "writes in flight went on landing after their port had closed");

    /* The successor may be given the same numbers, and old writes must still not reach it. */
    memset(rig->target.base, 0, rig->target.length);
    if (!open_target(rig, &region))
        return false;
    if (watch(rig, rig->posted + STRIPES) || !is_all(rig->target.base, rig->target.length, 0))
        return BROKEN(rig, "a write to a closed port's address and key has landed");
    return true;
}

static size_t rounds_for(const struct subject *subject)
{
    return ir_round_up(ROUNDS, subject->nic_count);
}

/* A fast NIC finishes a small window before the close does, so the window grows until it cannot. */
bool closed_port_receives_nothing(const struct subject *subject, struct ir_cause *seen)
{
    size_t stripe = SMALL_STRIPE, rounds = rounds_for(subject), cut = 0;

    for (size_t round = 0; round < rounds; round++) {
        struct rig rig;
        bool cut_short = false;
        bool held =
            rig_open(&rig, subject, round, stripe, seen) && try_fence(&rig, round % 2, &cut_short);
        rig_close(&rig);
        if (!held)
            return false;
        cut += cut_short;
        if (2 * cut <= round)
            stripe = ir_min(2 * stripe, LARGE_STRIPE);
    }
    if (!cut) {
        ir_cause_set(seen, "%s: nothing was shown, as every write was over before its port closed",
                     subject->fabric->caps.provider);
        return false;
    }
    ir_cause_set(seen,
                 "%s: %zu ports closed on %zu NIC%s, %zu with writes unfinished; no byte landed "
                 "afterwards, nor through a successor",
                 subject->fabric->caps.provider, rounds, subject->nic_count,
                 subject->nic_count == 1 ? "" : "s", cut);
    return true;
}

static bool try_completions(struct rig *rig)
{
    if (!take_landings(rig, STRIPES))
        return false;
    if (watch(rig, STRIPES))
        return BROKEN(rig, "a write was reported twice");
    if (!is_all(rig->target.base, rig->target.length, 0))
        return BROKEN(rig, "bytes of a write landed after its completion");
    return true;
}

bool no_bytes_follow_a_completion(const struct subject *subject, struct ir_cause *seen)
{
    size_t rounds = rounds_for(subject);

    for (size_t round = 0; round < rounds; round++) {
        struct rig rig;
        bool held = rig_open(&rig, subject, round, (size_t)SMALL_STRIPE << round % 3, seen) &&
                    try_completions(&rig);
        rig_close(&rig);
        if (!held)
            return false;
    }
    ir_cause_set(seen,
                 "%s: %zu writes on %zu NIC%s were whole at their completions; no byte followed",
                 subject->fabric->caps.provider, rounds * STRIPES, subject->nic_count,
                 subject->nic_count == 1 ? "" : "s");
    return true;
}
