/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A link: everything between two devices. It carries an ordered channel of records and the writes
 * of every comm between them, and knows nothing of how sends match receives.
 */
#ifndef IR_ENGINE_LINK_H
#define IR_ENGINE_LINK_H

#include "plugin/engine/lane.h"
#include "plugin/engine/schedule.h"

#define IR_OTHER_VERSION                                                                           \
    "speaks wire version %u and this process version %u; run one release of Ironrail on every "    \
    "rank"

struct ir_packet {
    TAILQ_ENTRY(ir_packet) in_queue;
    size_t length;
    uint64_t sum;
    uint64_t posted_at;      /* 0 while it needs posting */
    bool precious;           /* holds something that NCCL has been told is done */
    struct ir_header header; /* the records follow */
};
TAILQ_HEAD(ir_packets, ir_packet);

/* The growing packet waits for more acknowledgements of one comm. Any other record ends that. */
struct ir_gathering {
    unsigned left; /* 0 unless it is waiting */
    uint64_t subject, until;
};

struct ir_channel {
    struct ir_packets outgoing; /* until acknowledged */
    struct ir_packet *unposted; /* none before it needs posting */
    struct ir_packet *growing;  /* the last, unless it has been posted */
    struct ir_gathering gathering;
    uint64_t next_sequence;
    uint64_t next_new;     /* the first that was never posted */
    uint64_t acknowledged; /* the first that is not */
    uint64_t peer_holds;   /* bit i: packet acknowledged + i */
    unsigned lane;
    uint64_t stay, stays_until; /* on the lane that a resend chose: longer after each */
    unsigned resends;           /* since anything was acknowledged */

    struct ir_packets held; /* came before their turn */
    struct ir_receipt receipt;
    unsigned unreceipted;  /* packets since the last receipt */
    uint64_t receipt_due;  /* or 0 */
    unsigned receipt_lane; /* that the last records came on */
    enum ir_via receipt_via;
};

static inline void ir_channel_receipt_sent(struct ir_channel *channel)
{
    channel->unreceipted = 0;
    channel->receipt_due = 0;
}

TAILQ_HEAD(ir_outbounds, ir_outbound);

/* What the writer knows of one of the peer's rails. */
struct ir_far_rail {
    uint64_t fence_asked; /* the last epoch of its in port that we asked it to close */
    struct ir_tally landed;
};

/* See stall.c. */
struct ir_stall {
    struct ir_outbound *watched;
    uint64_t age; /* how long writes have been owed with no progress */
    uint64_t last_tick;
    uint64_t futile, last_loss; /* the same, from one fenced attempt to the next */
    uint64_t overtaker;         /* the first post of the latest transfer that has been filled */
    struct ir_watch short_watch, long_watch;
    unsigned attempts;
};

struct ir_link {
    struct ir_device *device;
    UT_hash_handle hh;
    TAILQ_ENTRY(ir_link) in_all, in_dirty, in_timed;
    uint64_t id, serial;

    uint64_t peer_token, peer_id, peer_serial, peer_first_count, peer_roster;
    uint64_t roster_seen;      /* ours, by the peer */
    uint16_t addresses_roster; /* that its control addresses came from, by a hello or a handle */
    struct ir_identity peer;
    unsigned peer_rails, peer_standbys;
    uint8_t peer_version;
    size_t max_packet, small_bytes; /* that both ends take */
    bool established;               /* each end knows the other's id */
    unsigned failed_contacts;       /* first hellos that no lane would post */

    struct ir_lane_sets sets;
    unsigned width; /* lanes to cut a message for */
    struct ir_far_rail far[IR_MAX_RAILS];
    struct ir_channel channel;

    TAILQ_HEAD(, ir_comm) comms;
    size_t waiters; /* comms with open requests, and connects */

    struct ir_schedule schedule;
    struct ir_outbounds outbounds;
    struct ir_outbounds unsent; /* those with stripes to post */
    size_t flying;              /* stripes admitted and not yet acknowledged */
    uint64_t posts;
    uint64_t openings_told;        /* the device's, when its in ports were last all announced */
    bool writes;                   /* it has had memory to send from */
    uint64_t landed[IR_MAX_RAILS]; /* the peer's stripes, ever */
    struct ir_stall stall;
    uint64_t peer_stripe_time;

    /* Timers; 0 is "not running". */
    uint64_t silent_since, unanswered_since, idle_since;
    uint64_t deaf_since; /* the first probe since the last answer */
    uint64_t last_probe, last_pong, last_round;
    uint64_t roused_at; /* when its timers began, after a rest in which the peer may have dozed */
    uint64_t troubled_since, next_search; /* for lanes that are down */
    bool scouting;                        /* probes go on every lane, until a usual one answers */
    bool silence_told;

    ir_status failure; /* if set, the next flush frees the link and fails its comms */
    bool superseded;   /* the peer is there, but has forgotten this link */
    bool timed_out;
    struct ir_cause cause; /* of the failure; until then, the provider's last complaint */
    const struct ir_lane *complainant;

    uint64_t counts[IR_COUNTERS]; /* its messages are only those of comms that have left it */
    uint64_t stall_counted;       /* of the present stall */

    unsigned lane_count;
    uint64_t lanes_to_first; /* of the peer's rails */
    struct ir_lane lanes[];  /* followed by the schedule's loads */
};

static inline uint64_t ir_lanes_from(const struct ir_link *link, unsigned local)
{
    return ir_first_bits(link->peer_rails) << local * link->peer_rails;
}

static inline uint64_t ir_lanes_to(const struct ir_link *link, unsigned remote)
{
    return link->lanes_to_first << remote;
}

/* Whether the peer has answered no probe for that long. */
static inline bool ir_link_is_deaf(const struct ir_link *link, uint64_t duration)
{
    return link->deaf_since && link->device->now - link->deaf_since >= duration;
}

static inline void ir_link_dirty(struct ir_link *link)
{
    IR_ENLIST(&link->device->dirty_links, link, in_dirty);
}

static inline void ir_link_time(struct ir_link *link)
{
    if (IR_LISTED(link, in_timed))
        return;
    TAILQ_INSERT_TAIL(&link->device->timed_links, link, in_timed);
    if (link->device->dozing)
        ir_end_doze(link->device);
}

/* link.c */
struct ir_link *ir_link_find(struct ir_device *device, uint64_t peer_token);
ir_status ir_link_create(struct ir_device *device, uint64_t peer_token, unsigned peer_rails,
                         struct ir_link **link, struct ir_cause *why);
IR_RARE void ir_link_fail(struct ir_link *link, ir_status status, const char *format, ...)
    IR_PRINTF(3);
/* For a link that is being given up: warns if the peer may lack what NCCL was told is done. */
void ir_link_warn_of_loss(const struct ir_link *link);
IR_RARE void ir_link_free(struct ir_link *link);
void ir_link_flush(struct ir_link *link);
IR_RARE void ir_link_on_record(struct ir_link *link, const struct ir_record *record);
/* "host:pid", for messages. */
struct ir_peer_name {
    char text[64];
};
struct ir_peer_name ir_name_peer(const struct ir_identity *peer);

/* probe.c */
IR_RARE void ir_link_ping(struct ir_link *link, uint64_t lanes);
/* Pings every lane that may answer. */
void ir_link_probe(struct ir_link *link);
/* `unanswered` is how long a receipt has been owed. Returns whether it has more to do. */
bool ir_probes_tick(struct ir_link *link, bool waiting, uint64_t unanswered);
void ir_on_answer(struct ir_link *link, struct ir_lane *lane, const struct ir_hello *answer);
void ir_on_peer_mute(struct ir_link *link, uint64_t peer_lanes);

/* hello.c */
/* Both ends of a link to itself move at once, so no hello could tell of it. */
void ir_link_follow_own_ports(struct ir_link *link);
void ir_link_read_handle(struct ir_link *link, const struct ir_handle *handle, bool first);
IR_RARE void ir_link_establish(struct ir_link *link, const struct ir_lane *lane);
/* Returns false if a hello is still owed. */
IR_RARE bool ir_hello_flush(struct ir_link *link);
IR_RARE void ir_on_hello(struct ir_device *device, const struct ir_hello *hello);

/* channel.c */
void ir_channel_init(struct ir_channel *channel, uint64_t first_count);
void ir_channel_clear(struct ir_link *link);
bool ir_channel_holds_precious(const struct ir_link *link);
/* Room for a record and its payload. Running out of memory gives NULL, and fails the link. */
void *ir_channel_reserve(struct ir_link *link, size_t span);
/* For the record that was written there. Returns the sequence number of its packet. */
uint64_t ir_channel_commit(struct ir_link *link, const struct ir_record *record);
/* Both at once, for a record with no payload. */
void ir_channel_put(struct ir_link *link, const struct ir_record *record);
void ir_channel_put_value(struct ir_link *link, enum ir_record_type type, uint64_t subject,
                          uint64_t value);
/* For an acknowledgement that is alone in its packet: it may wait for that many more. */
void ir_channel_gather(struct ir_link *link, uint64_t subject, unsigned more);
/* Returns false if the provider refused something, or a packet is waiting. */
bool ir_channel_flush(struct ir_link *link);
void ir_channel_say_farewell(struct ir_link *link);
void ir_channel_on_receipt(struct ir_link *link, const struct ir_receipt *receipt);
/* Whatever was posted before `probed_at`, and has not arrived, is posted again. */
void ir_channel_resend(struct ir_link *link, uint64_t probed_at, unsigned answering_lane);
/* Posts again, on that lane, all that has not arrived. */
void ir_channel_move(struct ir_link *link, unsigned lane);
void ir_on_header(struct ir_device *device, const struct ir_header *header, size_t length);

/* health.c */
void ir_link_tick(struct ir_link *link);
void ir_link_heard(struct ir_link *link, uint64_t when);

/* snapshot.c. The first two count for the link and for the lane's rail. */
IR_RARE void ir_count(struct ir_link *link, unsigned lane, enum ir_figure counter);
void ir_count_failover(struct ir_link *link, struct ir_lane *lane);
/* `age` is how long something has been owed with no progress. */
void ir_count_stall(struct ir_link *link, uint64_t age);
/* How long probes have gone unanswered, while something was waiting. */
uint64_t ir_link_silence(const struct ir_link *link);

/* What the link's users provide. */
void ir_on_record(struct ir_link *link, const struct ir_record *record);
void ir_on_link_lost(struct ir_link *link);
ir_status ir_send_refusals(struct ir_link *link, struct ir_lane *lane);

#endif
