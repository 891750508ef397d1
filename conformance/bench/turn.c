/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/turn.h"

#include "conformance/bench/common.h"

enum {
    RECEIPT_BYTES = 1
};

/* Both ends of a FIFO count its messages alike, so the number serves as the seed. */
static uint8_t byte_of(uint64_t message, size_t offset)
{
    return (uint8_t)pattern(message, offset);
}

static ir_status send_one(struct turn *turn, size_t size, struct ir_cause *why)
{
    uint64_t message = turn->fifo->queues[SENDING].wanted;
    void *slot;

    TRY(fifo_claim(turn->fifo, &slot, why));
    if (turn->checked)
        for (size_t i = 0; i < size; i++)
            ((uint8_t *)slot)[i] = byte_of(message, i);
    return fifo_send(turn->fifo, size, why);
}

static ir_status receive_one(struct turn *turn, size_t size, struct ir_cause *why)
{
    uint64_t message = turn->fifo->released;
    void *slot;

    TRY(fifo_receive(turn->fifo, size, &slot, why));
    if (turn->checked)
        for (size_t i = 0; i < size; i++)
            turn->wrong += ((const uint8_t *)slot)[i] != byte_of(message, i);
    fifo_release(turn->fifo);
    return IR_OK;
}

static ir_status ping_pong(struct turn *turn, struct ir_cause *why)
{
    fifo_expect(turn->fifo, turn->messages);
    for (long i = 0; i < turn->messages; i++) {
        if (turn->leads)
            TRY(send_one(turn, turn->size, why));
        TRY(receive_one(turn, turn->size, why));
        if (!turn->leads)
            TRY(send_one(turn, turn->size, why));
    }
    return fifo_drain(turn->fifo, why);
}

/* A send may be done before it has arrived, so the stream ends with a receipt. */
static ir_status stream_out(struct turn *turn, struct ir_cause *why)
{
    for (long i = 0; i < turn->messages; i++)
        TRY(send_one(turn, turn->size, why));
    fifo_expect(turn->fifo, 1);
    TRY(receive_one(turn, RECEIPT_BYTES, why));
    return fifo_drain(turn->fifo, why);
}

static ir_status stream_in(struct turn *turn, struct ir_cause *why)
{
    fifo_expect(turn->fifo, turn->messages);
    for (long i = 0; i < turn->messages; i++)
        TRY(receive_one(turn, turn->size, why));
    TRY(send_one(turn, RECEIPT_BYTES, why));
    return fifo_drain(turn->fifo, why);
}

static ir_status stream_to_self(struct turn *turn, struct ir_cause *why)
{
    long depth = turn->fifo->depth;

    fifo_expect(turn->fifo, turn->messages);
    for (long i = 0; i < turn->messages + depth; i++) {
        if (i >= depth)
            TRY(receive_one(turn, turn->size, why));
        if (i < turn->messages)
            TRY(send_one(turn, turn->size, why));
    }
    return fifo_drain(turn->fifo, why);
}

ir_status turn_take(struct turn *turn, struct ir_cause *why)
{
    double start = seconds_now();
    ir_status status;

    if (turn->benchmark == BENCH_BANDWIDTH)
        status = turn->leads ? stream_out(turn, why) : stream_in(turn, why);
    else if (turn->benchmark == BENCH_THREADS)
        status = stream_to_self(turn, why);
    else
        status = ping_pong(turn, why);
    turn->seconds = seconds_now() - start;
    if (status)
        ir_cause_prefix(why, "%s of %s at %zu bytes", benchmark_names[turn->benchmark],
                        turn->fifo->path->name, turn->size);
    return status;
}
