/* SPDX-License-Identifier: Apache-2.0 */
/* Cuts a message into stripes, and gives each to the lane that is expected to finish it first. */
#ifndef IR_ENGINE_SCHEDULE_H
#define IR_ENGINE_SCHEDULE_H

#include "plugin/engine/wire.h"

/* NCCL's LL128 protocol reads lines of this size, which no stripe may split. */
enum {
    IR_STRIPE_ALIGNMENT = 128
};

/* All stripes are equal but the last, which may be shorter and is never empty. */
struct ir_cut {
    size_t stripe_bytes;
    unsigned stripes;
};

/* `size` is not 0. Stripes stay within `stripe_bytes` unless IR_MAX_STRIPES would be too few. */
struct ir_cut ir_cut_message(size_t size, unsigned lanes, size_t stripe_bytes, size_t split_bytes);

enum {
    IR_PACE_SAMPLES = 4
};

struct ir_lane_load {
    uint64_t queued; /* bytes that the provider holds */
    uint64_t carried;
    /* Nanoseconds a byte, or 0. The best of the last few counts, so a late packet changes nothing.
     */
    double paces[IR_PACE_SAMPLES];
    unsigned next_pace;
    uint32_t slowness; /* against the fastest, at the last review, in sixteenths */
    uint64_t measured; /* when the last write finished */
};

/* What the scheduler needs to hear again when a write ends. */
struct ir_posting {
    unsigned lane;
    size_t bytes;
    uint64_t backlog; /* on its lane, itself included */
    uint64_t time;
};

struct ir_schedule {
    uint64_t memory;   /* how long the rate of an unused lane is believed */
    size_t tiny_bytes; /* the time of so few is all latency, and says nothing of a rate */
    uint64_t most_carried;
    uint64_t queued;                /* on all lanes */
    uint64_t reviewed, reviewed_at; /* a set of lanes whose slowness is up to date at that time */
    struct ir_lane_load *load;      /* one for each lane; they start zeroed */
};

/* `candidates` is a set of lanes that is not empty. */
unsigned ir_schedule_pick(struct ir_schedule *schedule, uint64_t candidates, size_t bytes,
                          uint64_t now);
struct ir_posting ir_schedule_posted(struct ir_schedule *schedule, unsigned lane, size_t bytes,
                                     uint64_t now);
void ir_schedule_finished(struct ir_schedule *schedule, const struct ir_posting *posting,
                          uint64_t now);
/* For a lane that is back in use: it has nothing to make up, and its old rate is forgotten. */
void ir_schedule_rejoined(struct ir_schedule *schedule, unsigned lane);
/* For a write that failed, or whose port was closed: it says nothing of the rate. */
void ir_schedule_dropped(struct ir_schedule *schedule, const struct ir_posting *posting);

#endif
