/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A NIC's write to a GPU may still be on the bus when its completion has reached host memory. A
 * read of that GPU through the same NIC cannot pass it. So a flush reads a word of the plugin's own
 * through each NIC that carried data, and one read serves every comm on the device.
 */
#ifndef IR_ENGINE_FLUSHER_H
#define IR_ENGINE_FLUSHER_H

#include "plugin/engine/device.h"

struct ir_read {
    TAILQ_ENTRY(ir_read) in_rail;
    struct ir_flusher *flusher;
    uint64_t ticket; /* the flusher's count, when it was posted */
    uint64_t posted_at;
};

struct ir_flusher_rail {
    struct ir_region *word; /* on the control port */
    TAILQ_HEAD(ir_reads, ir_read) reads;
    uint64_t visible; /* the count up to which its landings are */
    uint64_t failed_at;
    uint64_t misses; /* flushes in a row that its read was too late for */
};

/* One GPU, as one device reaches it. */
struct ir_flusher {
    struct ir_flusher *next;
    struct ir_extent allocation, word; /* the same memory; the second is adopted */
    uint64_t count;                    /* of landings */
    struct ir_flusher_rail rails[IR_MAX_RAILS];
    struct ir_cause complaint; /* of the last read that failed */
};

/* What a flush of some memory must wait for. */
struct ir_unflushed {
    struct ir_flusher *flusher;
    uint64_t landings[IR_MAX_RAILS]; /* the last through each rail, by the flusher's count */
};

static inline void ir_unflushed_add(struct ir_unflushed *unflushed, unsigned rail)
{
    unflushed->landings[rail] = ++unflushed->flusher->count;
}

static inline void ir_unflushed_merge(struct ir_unflushed *into, const struct ir_unflushed *from)
{
    for (unsigned rail = 0; rail < IR_MAX_RAILS; rail++)
        into->landings[rail] = ir_max(into->landings[rail], from->landings[rail]);
}

/* The rails that have yet to show those landings. */
unsigned ir_unflushed_rails(const struct ir_unflushed *unflushed);

/* Needs memory_lock, and takes `lock` itself. */
ir_status ir_flusher_get(struct ir_device *device, int gpu, struct ir_flusher **flusher,
                         struct ir_cause *why);
/* Posts the reads that are needed. */
void ir_flusher_read(struct ir_device *device, const struct ir_unflushed *unflushed);
/* For a flush that has waited too long for them. */
void ir_flusher_note_miss(struct ir_device *device, const struct ir_unflushed *unflushed);
/*
 * The other way, for a NIC that has died. Called with no lock. It vouches only for the writes up to
 * `ticket`, which have had their time: on some GPUs the runtime does nothing.
 */
ir_status ir_flusher_ask_runtime(struct ir_device *device, struct ir_flusher *flusher,
                                 uint64_t ticket, struct ir_cause *why);

/* `error` is NULL if the provider reported none. */
void ir_on_read_ended(struct ir_device *device, unsigned rail, struct ir_read *read,
                      const char *error);
/* For a control port that has closed. */
void ir_flushers_forget_port(struct ir_device *device, unsigned rail);
/* Every port must be closed. */
void ir_flushers_free(struct ir_device *device);

#endif
