/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The input garbles live handles, which it may seal again, and connects with each in turn. Every
 * connect must end in time, and a comm that comes of one must carry its messages intact or fail.
 */
#include "conformance/fuzz/edit.h"
#include "conformance/fuzz/flow.h"
#include "plugin/engine/wire.h"

enum {
    MOST_CONNECTS = 4,
    MOST_EDITS = 8,
};

/* A stretch of the connector's own handle gives true tokens and addresses, in the wrong place. */
static void borrow(struct choices *choices, uint8_t *handle, const uint8_t *own)
{
    size_t start = choose_below(choices, NCCL_HANDLE_BYTES);

    memcpy(handle + start, own + start, choose_below(choices, NCCL_HANDLE_BYTES - start));
}

static void reseal(uint8_t *bytes)
{
    struct ir_handle handle;

    memcpy(&handle, bytes, sizeof(handle));
    ir_wire_seal_handle(&handle);
    memcpy(bytes, &handle, sizeof(handle));
}

/* Returns whether connect must refuse the result. */
static bool garble(struct choices *choices, uint8_t *handle, const uint8_t *own)
{
    const size_t sealed = offsetof(struct ir_handle, pending);
    uint8_t before[NCCL_HANDLE_BYTES], after[NCCL_HANDLE_BYTES];

    memcpy(before, handle, sizeof(before));
    for (unsigned edits = choose_below(choices, MOST_EDITS + 1); edits; edits--) {
        if (choose_below(choices, 8) == 7)
            borrow(choices, handle, own);
        else
            edit_field(choices, handle, NCCL_HANDLE_BYTES);
    }
    if (choose_below(choices, 8) != 7)
        reseal(handle);
    pair_deceived |= memcmp(before, handle, sizeof(before)) != 0;
    reseal(memcpy(after, handle, sizeof(after)));
    return memcmp(after, handle, sealed) != 0;
}

/* A comm to a listener that nobody serves is no error, so only the connect has a deadline. */
static void run(struct flow *flow)
{
    uint64_t deadline = sim_now() + 2 * PEER_TIMEOUT;

    while (!flow_is_over(flow) && sim_now() < deadline)
        pair_wait(flow_advance(flow));
    require(flow->sender.comm || flow->sender.failed, "connect hangs");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct choices choices = {data, size};
    struct flow own, flows[MOST_CONNECTS];
    size_t count = 0;

    pair_start(&choices);
    flow_open(&own, 1, 0, 0);
    do {
        struct flow *flow = &flows[count++];

        flow_open(flow, 0, choose_below(&choices, 8) != 7, 4);
        bool invalid = garble(&choices, flow->handle, own.handle);
        bool deceived = pair_deceived;

        pair_deceived = false; /* no handle excuses a wrong byte */
        run(flow);
        pair_deceived = deceived;
        require(!invalid || !flow->sender.comm, "a garbled handle gave a comm");
        require(deceived || flow->receiver.finished == flow->messages, "a true handle failed");
    } while (choices.left && count < MOST_CONNECTS);

    while (count)
        flow_close(&flows[--count]);
    flow_close(&own);
    pair_stop();
    return 0;
}
