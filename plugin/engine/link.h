/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A link: everything between two devices. It carries an ordered channel of records and the writes
 * of every comm between them, and knows nothing of how sends match receives.
 */
#ifndef IR_ENGINE_LINK_H
#define IR_ENGINE_LINK_H

#include "plugin/engine/device.h"
#include "plugin/engine/schedule.h"

#define IR_OTHER_VERSION                                                                           \
    "speaks wire version %u and this process version %u; run one release of Ironrail on every "    \
    "rank"

/* Spaces out posts to a peer that keeps refusing them. On sockets each try may be a connect. */
struct ir_backoff {
    uint64_t since; /* the first refusal in a row, or 0 */
    uint64_t until;
};

/* One local rail paired with one remote rail. Both ends number lanes alike. */
struct ir_lane {
    unsigned local, remote;
    /* The far end of each local port. Inserted on demand; gone when either port closes. */
    struct ir_peer *peers[IR_ROLES];
    struct ir_address addresses[IR_ROLES];
    struct ir_backoff packet_backoff, write_backoff;
    bool ping_owed;
    uint64_t pong_owed;

    /* As the writer. */
    uint64_t out_announced; /* epochs: ours, as told to the peer ... */
    uint64_t out_confirmed; /* ... and as it has confirmed */
    uint64_t peer_in;       /* its in port, at addresses[IR_OUT] */
    uint64_t fence_asked;   /* the last of those that we asked it to close */
    uint64_t suspected;     /* the last in which the lane itself was the reason */
    uint64_t shunned_until;

    /* As the target. */
    uint64_t peer_out; /* its out port, at addresses[IR_IN] */
    uint64_t told_in, told_out;
};

struct ir_packet {
    TAILQ_ENTRY(ir_packet) in_queue;
    size_t length;
    uint64_t sum;
    uint64_t posted_at;      /* 0 while it needs posting */
    bool precious;           /* holds something that NCCL has been told is done */
    struct ir_header header; /* the records follow */
};
TAILQ_HEAD(ir_packets, ir_packet);

struct ir_channel {
    struct ir_packets outgoing; /* until acknowledged */
    struct ir_packet *unposted; /* none before it needs posting */
    uint64_t next_sequence;
    uint64_t next_new;     /* the first that was never posted, and may still grow */
    uint64_t acknowledged; /* the first that is not */
    uint64_t peer_holds;   /* bit i: packet acknowledged + i */
    unsigned lane;

    struct ir_packets held; /* came before their turn */
    struct ir_receipt receipt;
    unsigned unreceipted; /* packets since the last receipt */
    uint64_t receipt_due; /* or 0 */
};

TAILQ_HEAD(ir_outbounds, ir_outbound);

struct ir_link {
    struct ir_device *device;
    UT_hash_handle hh;
    TAILQ_ENTRY(ir_link) in_all, in_dirty, in_timed;
    uint64_t id, serial;

    uint64_t peer_token, peer_id, peer_serial, peer_first_count, peer_roster;
    uint64_t roster_seen; /* ours, by the peer */
    struct ir_identity peer;
    unsigned peer_rails;
    uint8_t peer_version;
    size_t max_packet, small_bytes; /* that both ends take */
    bool established;               /* each end knows the other's id */
    unsigned failed_contacts;       /* first hellos that no lane would post */

    unsigned lane_count;
    struct ir_lane lanes[IR_MAX_RAILS];
    struct ir_channel channel;

    TAILQ_HEAD(, ir_comm) comms;
    size_t waiters; /* open requests and connects */

    struct ir_schedule schedule;
    struct ir_outbounds outbounds;
    struct ir_outbounds unsent; /* those with stripes to post */
    size_t flying;              /* stripes admitted and not yet acknowledged */
    uint64_t posts, peer_landed;
    /* One that a later outbound has overtaken. While there is one, only its progress counts. */
    struct ir_outbound *straggler;

    /* Timers; 0 is "not running". */
    uint64_t silent_since, unanswered_since, idle_since;
    uint64_t last_tick, last_probe, last_pong;
    uint64_t stalled; /* how long writes have been owed with none landing */
    uint64_t suspect_at, patience;

    ir_status failure;     /* if set, the next flush frees the link and fails its comms */
    bool superseded;       /* the peer is there, but has forgotten this link */
    struct ir_cause cause; /* of the failure; until then, the provider's last complaint */
};

static inline void ir_link_dirty(struct ir_link *link)
{
    IR_ENLIST(&link->device->dirty_links, link, in_dirty);
}

static inline void ir_link_time(struct ir_link *link)
{
    IR_ENLIST(&link->device->timed_links, link, in_timed);
}

/* link.c */
struct ir_link *ir_link_find(struct ir_device *device, uint64_t peer_token);
ir_status ir_link_create(struct ir_device *device, uint64_t peer_token, unsigned peer_rails,
                         struct ir_link **link, struct ir_cause *why);
void ir_link_fail(struct ir_link *link, ir_status status, const char *format, ...) IR_PRINTF(3);
/* For a link that is being given up: warns if the peer may lack what NCCL was told is done. */
void ir_link_warn_of_loss(const struct ir_link *link);
void ir_link_free(struct ir_link *link);
void ir_link_flush(struct ir_link *link);
/* "host:pid", for messages. */
struct ir_peer_name {
    char text[64];
};
struct ir_peer_name ir_name_peer(const struct ir_identity *peer);

/* lane.c */
/* Keeps what the provider said, to explain a timeout that may follow. */
void ir_lane_complain(struct ir_link *link, const struct ir_lane *lane, const char *complaint);
ir_status ir_lane_peer(struct ir_link *link, struct ir_lane *lane, enum ir_role role,
                       struct ir_peer **peer);
void ir_lane_set_address(struct ir_link *link, struct ir_lane *lane, enum ir_role role,
                         const struct ir_address *address);
ir_status ir_lane_send(struct ir_link *link, struct ir_lane *lane, const void *packet,
                       size_t length);
void ir_backoff_note(struct ir_backoff *backoff, const struct ir_device *device, ir_status status);
/* Tells the peer of data ports in this role that it does not know yet. */
void ir_lanes_announce(struct ir_link *link, enum ir_role role);
void ir_lane_on_port(struct ir_link *link, const struct ir_port_record *record);
void ir_lane_ask_fence(struct ir_link *link, struct ir_lane *lane, uint64_t epoch);
void ir_lane_on_fence(struct ir_link *link, const struct ir_value_record *record);

/* hello.c */
void ir_link_probe(struct ir_link *link);
void ir_link_establish(struct ir_link *link, unsigned lane);
/* Returns false if a hello is still owed. */
bool ir_hello_flush(struct ir_link *link);
void ir_on_hello(struct ir_device *device, const struct ir_hello *hello);

/* channel.c */
void ir_channel_init(struct ir_channel *channel, uint64_t first_count);
void ir_channel_clear(struct ir_link *link);
bool ir_channel_holds_precious(const struct ir_link *link);
/* Returns the sequence number of the packet that carries it. Running out of memory fails the link.
 */
uint64_t ir_channel_put(struct ir_link *link, const struct ir_record *record, const void *payload);
void ir_channel_put_value(struct ir_link *link, enum ir_record_type type, uint64_t subject,
                          uint64_t value);
/* Returns false if the provider refused something. */
bool ir_channel_flush(struct ir_link *link);
ir_status ir_channel_send_bare(struct ir_link *link, enum ir_packet_type type);
void ir_channel_on_receipt(struct ir_link *link, const struct ir_receipt *receipt);
/* Whatever was posted before `probed_at`, and has not arrived, is posted again on `lane`. */
void ir_channel_resend(struct ir_link *link, uint64_t probed_at, unsigned lane);
void ir_on_header(struct ir_device *device, unsigned rail, const struct ir_header *header,
                  size_t length);

/* health.c */
void ir_link_tick(struct ir_link *link);
void ir_link_heard(struct ir_link *link);
void ir_link_writes_advanced(struct ir_link *link);

/* What the link's users provide. */
void ir_on_record(struct ir_link *link, const struct ir_record *record);
void ir_on_link_lost(struct ir_link *link);
ir_status ir_send_refusals(struct ir_link *link, struct ir_lane *lane);

#endif
