/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/flow.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GUARD = 64,
    FLOWS_AT_ONCE = 128,
};

const struct plan sampler = {SIZES(24, 70 * KIB, 0, 3000, 150 * KIB + 1), .depth = 4};

static size_t slot_count(const struct flow *flow)
{
    return (size_t)flow->plan.depth * flow->plan.group;
}

static uint8_t *slot_data(const struct flow *flow, uint64_t slot)
{
    return flow->pool.base + slot % slot_count(flow) * flow->stride + GUARD;
}

/* Few fabrics can take LL receives into a GPU's memory. */
static bool stays_on_host(const struct flow *flow)
{
    return flow->channel->sends ? flow->plan.from_host : flow->plan.to_host || flow->plan.optional;
}

struct flow *flow_start(struct channel *channel, const struct plan *plan)
{
    struct flow *flow = calloc(1, sizeof(*flow));

    expect(flow, "out of memory");
    flow->channel = channel;
    flow->plan = plan_with_defaults(plan);
    flow->identity = channel->identity++;
    flow->room = plan_largest(plan);
    /* An odd stride gives the slots every alignment. */
    flow->stride = (GUARD + flow->room + GUARD) | 1;
    flow->pool = (stays_on_host(flow) ? arena_on_host : arena_map)(slot_count(flow) * flow->stride,
                                                                   channel_poison(channel));
    flow->memory = channel_register(channel, flow->pool.base, flow->pool.length);
    return flow;
}

struct flow *flow_open(unsigned sender, unsigned receiver, const struct plan *plan)
{
    return flow_start(channel_open(sender, receiver), plan);
}

/* Whatever the open requests' slots hold is no longer anyone's concern. Their guards still are. */
static void poison_open_slots(struct flow *flow)
{
    uint64_t width = flow->channel->sends ? 1 : flow->plan.group;
    uint64_t end = flow->queue.posted * width + flow->staged;

    for (uint64_t slot = flow->queue.finished * width; slot < end; slot++)
        memory_fill(slot_data(flow, slot), flow->pool.poison, flow->room);
}

void flow_stop(struct flow *flow)
{
    channel_deregister(flow->channel, flow->memory);
    poison_open_slots(flow);
    arena_release(flow->pool);
    free(flow);
}

void flow_close(struct flow *flow)
{
    struct channel *channel = flow->channel;

    flow_stop(flow);
    channel_close(channel);
}

static void expect_idle_slot(const struct flow *flow, const uint8_t *data)
{
    expect_poison(data, flow->room, flow->pool.poison, "a buffer whose request was done");
}

static void *post_send(struct flow *flow, const struct step *step)
{
    int place = step->send_order[flow->sends];
    struct sent *sent = &flow->sent[flow->queue.posted % slot_count(flow)];
    uint8_t *data = slot_data(flow, flow->queue.posted);
    void *request;

    if (!flow->staged) {
        *sent = (struct sent){step->sizes[place], step->identities[place]};
        message_write(data, sent->size, sent->identity);
        flow->staged = true;
    }
    flow->result = proxy_isend(rank_proxy(), flow->channel->comm, data, sent->size,
                               step->tags[place], flow->memory, &request);
    if (flow->result != NCCL_SUCCESS || !request)
        return NULL;
    flow->staged = false;
    flow->sends = (flow->sends + 1) % step->count;
    flow->steps += flow->sends == 0;
    return request;
}

static void *post_receive(struct flow *flow, const struct step *step)
{
    struct proxy_group group = {
        .count = step->count,
        .optional = flow->plan.optional && step->count == 1,
    };
    void *request;

    for (int place = 0; place < step->count; place++) {
        group.data[place] = slot_data(flow, flow->steps * flow->plan.group + (uint64_t)place);
        group.rooms[place] = flow->plan.exact ? step->sizes[place] : flow->room;
        group.tags[place] = step->tags[place];
        group.memories[place] = flow->memory;
        expect_idle_slot(flow, group.data[place]);
    }
    flow->result = proxy_irecv(rank_proxy(), flow->channel->comm, &group, &request);
    if (flow->result != NCCL_SUCCESS || !request)
        return NULL;
    flow->steps++;
    return request;
}

static bool can_post(const struct flow *flow)
{
    uint64_t most = flow->channel->sends ? slot_count(flow) : flow->plan.depth;

    return flow->result == NCCL_SUCCESS && flow->steps < flow->plan.receives &&
           flow->queue.posted - flow->queue.finished < most;
}

bool flow_post(struct flow *flow)
{
    uint64_t before = flow->queue.posted;

    while (can_post(flow)) {
        struct step step = plan_step(&flow->plan, flow->identity, flow->steps);
        void *request = flow->channel->sends ? post_send(flow, &step) : post_receive(flow, &step);
        if (!request)
            break;
        proxy_enqueue(&flow->queue, request);
    }
    return flow->queue.posted != before;
}

static void retire_slot(struct flow *flow, uint64_t slot, struct sent message, int reported)
{
    uint8_t *data = slot_data(flow, slot);
    size_t used = flow->credulous ? flow->room : message.size;
    char what[64];

    snprintf(what, sizeof(what), "%s %" PRIu64, flow->channel->sends ? "send" : "receive",
             flow->queue.finished - 1);
    if (flow->credulous) {
        expect((size_t)reported <= flow->room, "%s: test reported %d bytes in a buffer of %zu",
               what, reported, flow->room);
    } else {
        expect((size_t)reported == message.size, "%s: test reported %d bytes for a message of %zu",
               what, reported, message.size);
        expect_message(data, message.size, message.identity, what);
    }
    expect_poison(data - GUARD, GUARD, flow->pool.poison, "the bytes before a buffer");
    expect_poison(data + used, flow->stride - GUARD - used, flow->pool.poison,
                  "the bytes after a message");
    memory_fill(data, flow->pool.poison, used);
}

static bool test_send(struct flow *flow)
{
    uint64_t index = flow->queue.finished;
    int size;
    bool done;

    flow->result = proxy_test_oldest(rank_proxy(), &flow->queue, 1, &done, &size);
    if (done)
        retire_slot(flow, index, flow->sent[index % slot_count(flow)], size);
    return done;
}

static void begin_flush(struct flow *flow, int count)
{
    struct proxy_group group = {.count = count};
    size_t total = 0;

    for (int place = 0; place < count; place++) {
        group.data[place] =
            slot_data(flow, flow->queue.finished * flow->plan.group + (uint64_t)place);
        total += group.rooms[place] = (size_t)flow->sizes[place];
        group.memories[place] = flow->memory;
    }
    if (total && is_on_gpu(flow->pool.base))
        flow->result = proxy_iflush(rank_proxy(), flow->channel->comm, &group, &flow->flush);
}

static bool is_received_and_flushed(struct flow *flow, int count)
{
    void *receive = flow->queue.requests[flow->queue.finished % PROXY_QUEUE_MAX];
    bool done;

    if (flow->flush) {
        flow->result = proxy_test(rank_proxy(), flow->flush, 0, &done, NULL);
        flow->flush = done ? NULL : flow->flush;
        return done;
    }
    flow->result = proxy_test(rank_proxy(), receive, count, &done, flow->sizes);
    if (done)
        begin_flush(flow, count);
    return done && flow->result == NCCL_SUCCESS && !flow->flush;
}

static bool test_receive(struct flow *flow)
{
    uint64_t index = flow->queue.finished;
    struct step step = plan_step(&flow->plan, flow->identity, index);
    bool done = is_received_and_flushed(flow, step.count);

    flow->queue.finished += done;
    for (int place = 0; done && place < step.count; place++)
        retire_slot(flow, index * flow->plan.group + (uint64_t)place,
                    (struct sent){step.sizes[place], step.identities[place]}, flow->sizes[place]);
    return done;
}

bool flow_test(struct flow *flow)
{
    if (flow->result != NCCL_SUCCESS || flow->queue.finished == flow->queue.posted)
        return false;
    return flow->channel->sends ? test_send(flow) : test_receive(flow);
}

bool flow_advance(struct flow *flow)
{
    bool posted = flow_post(flow);

    return flow_test(flow) || posted;
}

bool flow_is_over(const struct flow *flow)
{
    return flow->result != NCCL_SUCCESS ||
           (flow->steps >= flow->plan.receives && flow->queue.finished == flow->queue.posted);
}

static void expect_sound(const struct flow *flow)
{
    expect_success(flow->channel->sends ? "a send" : "a receive", flow->result);
}

static struct wait wait_for_flow(const struct flow *flow)
{
    return wait_begin(flow->channel->sends ? "a send" : "a receive");
}

/* The deadline is for a stall, so progress starts the wait anew. */
static void pause_after(bool progress, struct wait *wait)
{
    if (progress)
        *wait = wait_begin(wait->what);
    wait_more(wait);
}

void flow_fill(struct flow *flow)
{
    for (struct wait wait = wait_begin("a request"); can_post(flow);)
        pause_after(flow_post(flow), &wait);
    expect_sound(flow);
}

void flow_reach(struct flow *flow, uint64_t requests_done)
{
    for (struct wait wait = wait_for_flow(flow); flow->queue.finished < requests_done;) {
        pause_after(flow_advance(flow), &wait);
        expect_sound(flow);
    }
}

void flow_run_for(struct flow *flow, uint64_t nanoseconds)
{
    uint64_t end = rank_now() + nanoseconds;

    for (struct wait wait = wait_for_flow(flow); rank_now() < end;) {
        pause_after(flow_advance(flow), &wait);
        expect_sound(flow);
    }
}

nccl_result flow_try_finish(struct flow *flow)
{
    for (struct wait wait = wait_for_flow(flow); !flow_is_over(flow);)
        pause_after(flow_advance(flow), &wait);
    return flow->result;
}

void flow_finish(struct flow *flow)
{
    flow_try_finish(flow);
    expect_sound(flow);
}

void flows_finish(struct flow *const *flows, size_t count)
{
    struct wait wait = wait_begin("sends or receives");

    for (bool over = false; !over;) {
        bool progress = false;
        over = true;
        for (size_t i = 0; i < count; i++) {
            progress |= flow_advance(flows[i]);
            expect_sound(flows[i]);
            over &= flow_is_over(flows[i]);
        }
        pause_after(progress, &wait);
    }
}

void carry(struct channel *channel, const struct plan *plan)
{
    struct flow *flow = flow_start(channel, plan);

    flow_finish(flow);
    flow_stop(flow);
}

void carry_on_all(struct channel *const *channels, size_t count, const struct plan *plan)
{
    struct flow *flows[FLOWS_AT_ONCE] = {0};

    expect(count <= FLOWS_AT_ONCE, "a case asked for %zu flows at once", count);
    for (size_t i = 0; i < count; i++)
        flows[i] = flow_start(channels[i], plan);
    flows_finish(flows, count);
    for (size_t i = 0; i < count; i++)
        flow_stop(flows[i]);
}

void carry_on_all_and_close(struct channel *const *channels, size_t count, const struct plan *plan)
{
    carry_on_all(channels, count, plan);
    for (size_t i = 0; i < count; i++)
        channel_close(channels[i]);
}

void connect_and_carry(const struct plan *plan)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);

    carry(channel, plan);
    channel_close(channel);
}
