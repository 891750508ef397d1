/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What peers say to each other. Fields are little-endian and naturally aligned, with no padding.
 * Every counter has 64 bits; the one narrow field is a write's data, at the end of this file.
 */
#ifndef IR_ENGINE_WIRE_H
#define IR_ENGINE_WIRE_H

#include "plugin/engine/engine.h"

enum {
    IR_WIRE_MAGIC = 0x6c617249, /* "Iral" */
    IR_WIRE_VERSION = 3,
    IR_WINDOW = 64,        /* unacknowledged packets on a link: one bit each in ir_receipt.held */
    IR_BLIND_CREDITS = 64, /* small messages on a comm that no buffer has taken yet */
    IR_MAX_SMALL = 65536,
    IR_MAX_LANES = IR_MAX_RAILS * IR_MAX_RAILS, /* a packet names one as its sender numbers them */
};

enum ir_packet_type {
    IR_PACKET_REFUSAL = 1, /* the same in every version */
    IR_PACKET_HELLO,
    IR_PACKET_RECORDS,
    IR_PACKET_RECEIPT,
    IR_PACKET_FAREWELL,
};

/* Starts every packet of every version. The checksum covers all but small messages' own bytes. */
struct ir_prefix {
    uint32_t magic;
    uint8_t version;
    uint8_t type;
    uint16_t zero;
    uint64_t checksum;
};

/* "Your handle is of a version that I do not speak." */
struct ir_refusal {
    struct ir_prefix prefix;
    uint64_t to_device;
    uint64_t listener;
    struct ir_identity from;
};

/* All that has arrived on a link. It is cumulative, so any one may be lost, late or repeated. */
struct ir_receipt {
    uint64_t next; /* every packet before this one has been acted on */
    uint64_t held; /* bit i: packet next + i is here, waiting for its turn */
};

/* Which of its two control ports the end that began an exchange is using. See spare.c. */
enum ir_via {
    IR_VIA_CONTROL,
    IR_VIA_SPARE,
    IR_VIAS,
};

/* The whole of a receipt or a farewell, and the start of a packet of records. */
struct ir_header {
    struct ir_prefix prefix;
    uint64_t to; /* the link's id at the other end, masked with that device's token */
    uint64_t sequence;
    uint32_t lane; /* that it was sent on */
    uint32_t via;  /* that its receipt should come back by */
    struct ir_receipt receipt;
};

/* Stripes that have ever landed on one rail. */
struct ir_tally {
    uint64_t yours, all;
};

/* Makes a link, and later probes it and answers probes. It says everything each time. */
struct ir_hello {
    struct ir_prefix prefix;
    uint64_t to_device, from_device; /* tokens */
    uint64_t to_link, from_link;     /* ids; to_link is 0 until known */
    uint64_t serial;                 /* grows with each link that the device makes */
    uint64_t first_count;            /* where the sender's counters start */
    uint64_t roster;                 /* grows whenever `control` changes */
    uint64_t roster_seen;
    uint64_t ping; /* if not 0, the time to echo in an answer */
    uint64_t pong;
    uint64_t slot;        /* if not 0, a grant: a ping asks about it, and its answer ... */
    uint64_t stripes;     /* ... gives those that have landed, or all if it is no longer open */
    uint64_t mute;        /* lanes */
    uint64_t stripe_time; /* the longest that its stripes have lately taken to land */
    struct ir_tally landed[IR_MAX_RAILS];
    struct ir_receipt receipt;
    struct ir_identity from;
    uint32_t max_packet;
    uint32_t small_bytes;
    uint32_t rails;
    uint32_t lane;                           /* that it was sent on */
    struct ir_address control[IR_MAX_RAILS]; /* empty for a rail on which no port will open */
    struct ir_address spare;                 /* of a ping by that way: where to answer */
    uint8_t via;                             /* of the ping, or of the ping that it answers */
    uint8_t standbys;                        /* a set of its rails */
    uint8_t whole_lines;
    uint8_t zero[4];
};

/* Records arrive once each and in order. The side that sends a comm's messages sends those marked
 * S. */
enum ir_record_type {
    IR_RECORD_CONNECT = 1, /* S */
    IR_RECORD_ACCEPT,
    IR_RECORD_CLOSE,
    IR_RECORD_SMALL, /* S; from here on they are for a comm that is connected */
    IR_RECORD_CREDIT,
    IR_RECORD_WANT_GRANTS, /* S */
    IR_RECORD_GRANT,
    IR_RECORD_REGRANT,
    IR_RECORD_FILLED,
    IR_RECORD_WRITES_ONLY,
    IR_RECORD_OUT_PORT, /* S; from here on they are for the link itself */
    IR_RECORD_IN_PORT,
    IR_RECORD_FENCE,        /* S */
    IR_RECORD_TRIAL_WANTED, /* S */
    IR_RECORD_TRIAL_WINDOW,
    IR_RECORD_TRIAL_LANDED,
    IR_RECORD_TYPES,
};

struct ir_record {
    uint8_t type;
    uint8_t detail;   /* see each type */
    uint16_t length;  /* of the record, a multiple of 8, without its payload */
    uint32_t payload; /* bytes that follow, before padding to a multiple of 8 */
    uint64_t subject; /* a comm's id at the other end, unless the type says otherwise */
};

/*
 * CONNECT  subject: a listener     value: the sender's comm
 * ACCEPT                           value: the receiver's comm
 * CREDIT                           value: blind messages that buffers have taken, ever
 * FILLED                           value: the buffer's index
 * FENCE    subject: a rail         value: the epoch of its in port, to be closed
 * WANT_GRANTS                      value: 1 or 0
 * WRITES_ONLY                      no value: from now on, small messages are to be written too
 * TRIAL_WANTED and TRIAL_LANDED    subject: a lane
 */
struct ir_value_record {
    struct ir_record head;
    uint64_t value;
};

enum ir_close_reason { /* its detail */
    IR_CLOSED,
    IR_CLOSED_NO_LISTENER,
    IR_CLOSED_TOO_LARGE,
    IR_CLOSED_FAILED,
    IR_CLOSE_REASONS,
};

struct ir_close_record {
    struct ir_record head;
    uint64_t size, room; /* of a send that was too large */
};

/* Detail: 1 if it was sent blind, without a grant. */
struct ir_small_record {
    struct ir_record head;
    uint64_t from; /* it belongs in the first unfilled buffer with its tag from this index on */
    uint32_t tag;
    uint32_t zero;
};

/* A buffer, as seen through one rail's in port. Every earlier epoch of that port is closed. */
struct ir_window {
    uint64_t epoch;
    uint64_t key;
    uint64_t address;
};

/* Detail: the rails whose windows may be written. It is sent with as many windows as rails. */
struct ir_grant_record {
    struct ir_record head;
    uint64_t index;
    uint64_t blind_seen; /* blind messages that had arrived */
    uint64_t landed;     /* the stripes that had landed */
    uint64_t room;
    uint64_t slot; /* an id, whose index goes in the writes' data */
    uint32_t tag;
    uint32_t coming; /* rails whose windows will follow, with the receiver's next NCCL call */
    struct ir_window windows[IR_MAX_RAILS];
};

/* Subject: a lane. IN_PORT also confirms that the out port of `peer_epoch` may write to it. */
struct ir_port_record {
    struct ir_record head;
    uint64_t epoch;
    uint64_t peer_epoch;
    struct ir_address address;
    uint8_t zero[7];
};

/* Subject: a lane. With an epoch of 0 there is no window, and so no trial. */
struct ir_window_record {
    struct ir_record head;
    struct ir_window window;
};

static inline size_t ir_grant_length(unsigned rails)
{
    return offsetof(struct ir_grant_record, windows) + rails * sizeof(struct ir_window);
}

static inline size_t ir_small_span(size_t payload)
{
    return sizeof(struct ir_small_record) + ((payload + 7) & ~(size_t)7);
}

/* The bytes that a record takes in a packet. */
static inline size_t ir_record_span(const struct ir_record *record)
{
    return record->length + (((size_t)record->payload + 7) & ~(size_t)7);
}

/*
 * Folds words into a checksum. Each step can be undone, so a change to one word
 * always shows. A hash function would cost more than all else that is done with a record.
 */
static inline uint64_t ir_wire_sum(uint64_t sum, const void *words, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++) {
        uint64_t word;
        memcpy(&word, (const char *)words + i * sizeof(word), sizeof(word));
        sum = (sum ^ word) * 0x9e3779b97f4a7c15;
        sum = sum << 29 | sum >> 35; /* or no high bit would ever reach a low one */
    }
    return sum;
}

/* In pieces of fixed sizes, which need no loop over their words. */
static inline uint64_t ir_wire_sum_grant(uint64_t sum, const struct ir_grant_record *grant)
{
    const char *end = (const char *)grant + grant->head.length;

    sum = ir_wire_sum(sum, grant, ir_grant_length(0));
    for (const struct ir_window *window = grant->windows; (const char *)window < end; window++)
        sum = ir_wire_sum(sum, window, sizeof(*window));
    return sum;
}

/* Folds a record into the sum of those before it, which starts at 0. */
static inline uint64_t ir_wire_sum_record(uint64_t sum, const struct ir_record *record)
{
    return ir_wire_sum(sum, record, record->length);
}

/* Fills in the prefix, once the rest is written. `sum` is that of its records, or 0. */
void ir_wire_seal(struct ir_prefix *packet, uint8_t version, enum ir_packet_type type,
                  uint64_t sum);
/*
 * The packet's type, or 0 unless it is whole and every field that can be judged alone is in range.
 * It must be 8-aligned. Only a refusal may be of another version.
 */
int ir_wire_check(const void *packet, size_t length, uint8_t version);

/* What NCCL carries from listener to connector. Its layout is the same in every version. */
enum {
    IR_HANDLE_RAILS = 2
};
struct ir_handle {
    uint32_t magic;
    uint8_t version;
    uint8_t rails;
    uint16_t protocol; /* a hash of the provider's name */
    uint64_t device;
    uint64_t listener;
    uint32_t pid;
    uint16_t roster; /* its low bits */
    char host[20];
    struct ir_address control[IR_HANDLE_RAILS];
    uint32_t checksum; /* of the above */
    uint64_t pending;  /* the connector's own: the comm that it is waiting for, or 0 */
};

uint16_t ir_wire_protocol(const struct ir_fabric_caps *caps);
void ir_wire_seal_handle(struct ir_handle *handle);
ir_status ir_wire_check_handle(const struct ir_handle *handle, struct ir_cause *why);

/*
 * A write's 32 bits of data. Nothing in them counts up, so nothing wraps: a slot is reused only
 * once each stripe of its grant has landed or has been fenced.
 */
enum {
    IR_STRIPE_BITS = 6,
    IR_MAX_STRIPES = 1 << IR_STRIPE_BITS,
    IR_MAX_SLOTS = 1 << (32 - 2 * IR_STRIPE_BITS),
};

struct ir_stripe_id {
    uint32_t slot;
    unsigned index;
    unsigned count;
};

static inline uint32_t ir_pack_stripe(struct ir_stripe_id id)
{
    return (id.slot << IR_STRIPE_BITS | (id.count - 1)) << IR_STRIPE_BITS | id.index;
}

static inline struct ir_stripe_id ir_unpack_stripe(uint32_t data)
{
    return (struct ir_stripe_id){.slot = data >> 2 * IR_STRIPE_BITS,
                                 .count = (data >> IR_STRIPE_BITS) % IR_MAX_STRIPES + 1,
                                 .index = data % IR_MAX_STRIPES};
}

/* A trial write names a link and its writer's rail, with an index that no true stripe has. */
static inline struct ir_stripe_id ir_trial_stripe(uint32_t link, unsigned rail)
{
    return (struct ir_stripe_id){.slot = link, .count = 1, .index = 1 + rail};
}

/* IR_MAX_RAILS or more, unless it is a trial write. */
static inline unsigned ir_trial_rail(struct ir_stripe_id id)
{
    return id.count == 1 && id.index ? id.index - 1 : IR_MAX_RAILS;
}

#endif
