/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Granted, striped writes, and their recovery. The target exposes a buffer as an inbound; the
 * writer fills it from an outbound. Neither knows why.
 *
 * A stripe has one live attempt. When the writer doubts one, it asks the target to close the in
 * port that it went to. The target then grants again, with the port's new epoch and the stripes
 * that had landed, and only the missing stripes that went to the closed epoch are written again.
 */
#ifndef IR_ENGINE_TRANSFER_H
#define IR_ENGINE_TRANSFER_H

#include "plugin/engine/link.h"
#include "plugin/engine/memory.h"
#include "plugin/engine/trace.h"

/* Where a writer may write. */
struct ir_target {
    uint64_t slot;
    unsigned rails;  /* the peer's, whose windows are usable */
    unsigned coming; /* and those that its next NCCL call will add */
    struct ir_window windows[IR_MAX_RAILS];
};

struct ir_outbound {
    TAILQ_ENTRY(ir_outbound) in_link, in_unsent;
    struct ir_link *link; /* NULL unless it is under way */
    struct ir_memory *memory;
    char *data;
    size_t size;
    struct ir_cut cut;
    struct ir_target *target;
    uint64_t unsent; /* stripes with no live attempt, that are not known to have landed */
    uint64_t live;   /* stripes with an attempt in their lane's current window */
    uint64_t landed; /* as far as probes have shown. It spares fences, and decides nothing else */
    uint64_t first_post, last_post;  /* by the link's count of posts */
    unsigned writes;                 /* that the provider holds */
    bool admitted;                   /* holds the link's credits for all of its stripes */
    uint8_t lane_of[IR_MAX_STRIPES]; /* each live stripe's */
};

/* One attempt at one stripe, until the provider lets go of its source. */
struct ir_write {
    TAILQ_ENTRY(ir_write) in_rail;
    struct ir_memory *memory;     /* NULL for a trial, as are the next two */
    struct ir_link *link;         /* NULL once that is gone, or has written it off */
    struct ir_outbound *outbound; /* NULL once that has ended */
    uint64_t epoch;               /* of the in port that it goes to */
    struct ir_posting posting;
};

static inline uint64_t ir_outbound_in_doubt(const struct ir_outbound *outbound)
{
    return outbound->live & ~outbound->landed;
}

/* outbound.c. The target must outlive the outbound. */
void ir_target_read(struct ir_target *target, const struct ir_grant_record *grant, unsigned rails);
void ir_outbound_start(struct ir_outbound *outbound, struct ir_link *link,
                       const struct ir_span *span, struct ir_target *target);
/* For when the target says that it is whole; it must still be ended. */
void ir_outbound_filled(const struct ir_outbound *outbound);
void ir_outbound_end(struct ir_outbound *outbound);
void ir_outbound_regrant(struct ir_outbound *outbound, const struct ir_grant_record *grant);
uint64_t ir_outbound_lanes(const struct ir_outbound *outbound, uint64_t live_stripes);
/* For when its memory has been registered again, or the link's lanes have changed. */
void ir_outbound_resume(struct ir_outbound *outbound);
void ir_outbounds_resume(struct ir_link *link);
/* Whether each lane that answers has a NIC, at one end or the other, that refuses its memory. */
bool ir_outbound_is_stranded(const struct ir_outbound *outbound);
/* Gives back its credits if all that it waits for is an NCCL call. */
void ir_outbound_rest(struct ir_outbound *outbound);
/* Those with attempts that may not have landed. */
uint64_t ir_outbounds_lanes(const struct ir_link *link);
/* Asks for the fences that settle every attempt on these lanes. Returns whether there is any. */
bool ir_outbounds_doubt(struct ir_link *link, uint64_t lanes);
/* Returns false while stripes are still waiting to be posted. */
bool ir_outbounds_flush(struct ir_link *link);

/* The peer's rails on which stripes have landed since the last round of probes. */
struct ir_landings {
    unsigned ours, anybody_s;
};

/* stall.c. The first returns how long the link's oldest transfer has made no progress. */
uint64_t ir_stall_tick(struct ir_link *link);
void ir_stall_progress(struct ir_link *link);
void ir_stall_on_loss(struct ir_link *link);
void ir_stall_forget(const struct ir_outbound *outbound);
uint64_t ir_stall_stripe_time(const struct ir_link *link);
/* The slot that a ping should ask about, or 0. */
uint64_t ir_stall_question(const struct ir_link *link);
struct ir_landings ir_stall_read_answer(struct ir_link *link, const struct ir_hello *answer);
void ir_stall_judge(struct ir_link *link, uint64_t elapsed, struct ir_landings landings);

/* write.c. The first two give NULL or false if that lane will not take it now. */
struct ir_write *ir_write_post(struct ir_link *link, struct ir_lane *lane, struct ir_rma *rma);
bool ir_write_stripe(struct ir_outbound *outbound, unsigned stripe, size_t bytes, unsigned lane);
/* `error` is NULL if the provider reported none. */
void ir_on_write_ended(struct ir_device *device, unsigned rail, struct ir_write *write,
                       const char *error);
/*
 * Whether the out port is keeping writes whose fate is long settled, or a silent lane's while it
 * refuses others. A provider may keep one for ever, and its queue is only so long.
 */
bool ir_writes_clog(const struct ir_device *device, const struct ir_rail *rail);
/* Settled writes that the provider still keeps no longer count as the lane's queue. */
void ir_writes_write_off(struct ir_link *link, const struct ir_lane *lane);
void ir_writes_forget_outbound(struct ir_outbound *outbound);
void ir_writes_forget_link(struct ir_link *link);
void ir_writes_forget_rail(struct ir_device *device, unsigned rail);

struct ir_inbound {
    struct ir_link *link; /* NULL once nobody waits for it: it then awaits only its fence */
    uint64_t slot;        /* an id; 0 unless it is exposed */
    unsigned rails;       /* through which the writer may still reach it */

    /* These count only from when it is exposed. */
    TAILQ_ENTRY(ir_inbound) in_device;
    struct ir_memory *memory;
    char *data;
    size_t room;
    unsigned failed;  /* rails that its memory could not be registered on, as last told */
    unsigned stripes; /* 0 until the first lands */
    uint64_t landed;
    size_t bytes;
};

static inline void ir_inbound_init(struct ir_inbound *inbound)
{
    inbound->link = NULL;
    inbound->slot = 0;
    inbound->rails = 0;
}

/* inbound.c */
ir_status ir_inbound_expose(struct ir_inbound *inbound, struct ir_link *link,
                            const struct ir_span *span, struct ir_cause *why);
/* Exposes it through ports that have opened since. Returns whether the writer must be told. */
bool ir_inbound_widen(struct ir_inbound *inbound);
/* Fills in a grant's slot, room, stripes and windows. */
void ir_inbound_describe(const struct ir_inbound *inbound, struct ir_grant_record *grant);
/* Only once no write can reach it. */
void ir_inbound_withdraw(struct ir_inbound *inbound, struct ir_device *device);
void ir_inbounds_on_fence(struct ir_device *device, unsigned rail);
/* Those that have landed in a slot, or all if it is not open to this link. */
uint64_t ir_inbound_stripes(const struct ir_link *link, uint64_t slot);
void ir_on_landed(struct ir_device *device, unsigned rail, uint32_t data, size_t length);

/* What the user of inbounds provides. */
void ir_on_inbound_filled(struct ir_inbound *inbound);
void ir_on_inbound_fenced(struct ir_inbound *inbound);

#endif
