/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Registered memory. NCCL registers the same range for every peer, so comms share registrations
 * through a cache. An entry serves only the very range that it was made for, and goes with its last
 * user. Every user thus vouches for all of it, and it cannot outlive the mapping.
 */
#ifndef IR_ENGINE_MEMORY_H
#define IR_ENGINE_MEMORY_H

#include "plugin/engine/flusher.h"

enum {
    IR_PAGE = 64 << 10, /* the largest size of one: what we pin must share no page */
};

struct ir_cached {
    UT_hash_handle hh;
    struct ir_range {
        char *base;
        size_t length;
        uint32_t role, on_gpu; /* a hash key must have no padding */
    } range;
    struct ir_extent extent; /* with a dmabuf of its own, to register it again after a fence */
    size_t users;
    struct ir_region *regions[IR_MAX_RAILS]; /* NULL from a fence until it is renewed */
    struct ir_window windows[IR_MAX_RAILS];  /* on its first byte; only an epoch without a region */
    unsigned rails;                          /* those that have a region */
    unsigned failed;                         /* rails on which the last try left it NULL */
};

/* What one call of ir_register made. */
struct ir_memory {
    TAILQ_ENTRY(ir_memory) in_comm;
    struct ir_comm *comm;
    char *base;
    size_t length;
    struct ir_cached *cached;      /* NULL if the length is 0 */
    size_t writes;                 /* from it, that the provider holds */
    struct ir_unflushed unflushed; /* of a GPU's that is received into */
    bool on_gpu;
    bool is_stage; /* the plugin's own, and freed with this; see lines.c */
    bool busy;
};

static inline bool ir_memory_on_gpu(const struct ir_memory *memory)
{
    return memory && memory->on_gpu;
}

static inline struct ir_region *ir_memory_region(const struct ir_memory *memory, unsigned rail)
{
    return memory->cached->regions[rail];
}

/* These need memory_lock, and take `lock` themselves. */
ir_status ir_cache_get(struct ir_device *device, const struct ir_extent *extent, enum ir_role role,
                       struct ir_cached **cached, struct ir_cause *why);
void ir_cache_put(struct ir_device *device, struct ir_cached *cached);
/* Registers it again where a fence has undone that. Fails only if no rail ever will have it. */
ir_status ir_cache_renew(struct ir_device *device, struct ir_cached *cached, struct ir_cause *why);

/*
 * A lock that threads queue for is never found free. So if the data path's try fails, the holder
 * closes the ports and registers the scratch pages, as it lets go. It must not have `lock` then.
 */
bool ir_try_lock_memory(struct ir_device *device);
void ir_unlock_memory(struct ir_device *device);

/* The device's scratch page on a port, until that closes. Needs `lock`; may give IR_AGAIN. */
ir_status ir_scratch_region(struct ir_device *device, unsigned rail, enum ir_role role,
                            struct ir_region **region);

/* For a port that is closing, which frees its regions. Needs both locks. */
void ir_cache_forget_port(struct ir_device *device, unsigned rail, enum ir_role role);

#endif
