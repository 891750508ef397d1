/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the wrapper's files share. Each port keeps what it holds back to itself, so ports need no
 * lock, and closing one takes all of that with it: the fence.
 */
#ifndef IR_FABRIC_DRILL_WRAPPER_H
#define IR_FABRIC_DRILL_WRAPPER_H

#include <stdatomic.h>

#include "plugin/base/containers.h"
#include "plugin/fabric/drill/drill.h"

struct drill_fabric {
    struct ir_fabric base;
    struct ir_fabric *inner;
    const struct ir_log *log;
    struct ir_drill drill;

    _Atomic uint64_t began; /* on the inner clock; IR_NEVER until the first connection */
    _Atomic uint64_t next_report;
    _Atomic uint64_t received[IR_MAX_RAILS];
    atomic_uint rails; /* a bit for each that has had a port */
};

struct drill_peer {
    struct ir_peer base;
    struct ir_peer *inner;
    TAILQ_ENTRY(drill_peer) in_port;
    unsigned held;
    bool removed;        /* it stays until nothing is held for it */
    uint64_t refused_in; /* the poll in which the provider last said "try again" */
};

enum drill_cargo {
    DRILL_PACKET,
    DRILL_WRITE, /* coming in, only the news that it has landed */
    DRILL_READ,
};

/* Something that is held back. */
struct drill_item {
    TAILQ_ENTRY(drill_item) in_queue;
    enum drill_cargo cargo;
    uint64_t since;    /* when it set out, or will */
    uint64_t crossed;  /* when its wait was over; IR_NEVER until then */
    struct ir_rma rma; /* of a packet, only the peer and length; coming in, length and data */
    _Alignas(8) uint8_t packet[];
};
TAILQ_HEAD(drill_items, drill_item);

/* One direction of a port. */
struct drill_queue {
    struct drill_items items;
    size_t count;
    uint64_t busy_until; /* with the last item that crossed */
    uint64_t taken_in;   /* the poll in which an item was last found to be crossing */
};

struct drill_port {
    struct ir_port base;
    struct ir_port *inner;
    struct drill_fabric *owner;
    unsigned rail, mbps;
    enum ir_role role;
    TAILQ_HEAD(, drill_peer) peers;
    uint64_t polls;

    uint64_t now; /* the script's time, as of this call */
    struct ir_condition condition;
    uint64_t condition_until;
    unsigned addresses; /* the condition's, when the port was opened */

    struct drill_queue queues[IR_DIRECTIONS];
    struct drill_items delivered; /* the last poll's packets, which its caller may still read */
};

#define drill_fabric(fabric) IR_CONTAINER(fabric, struct drill_fabric, base)
#define drill_port(port) IR_CONTAINER(port, struct drill_port, base)
#define drill_peer(peer) IR_CONTAINER(peer, struct drill_peer, base)

/* clock.c */
void ir_drill_begin(struct drill_fabric *fabric);
/* Brings the port's time, condition and health up to date. */
void ir_drill_observe(struct drill_port *port);
void ir_drill_report(struct drill_fabric *fabric, uint64_t now);
void ir_drill_conclude(struct drill_fabric *fabric);

/* queue.c */
bool ir_drill_way_is_clear(const struct drill_port *port, enum ir_direction direction);
/* How many of a packet go on their way: 0, 1 or 2. */
unsigned ir_drill_copies(const struct drill_port *port, enum ir_direction direction);
/* False if there is no memory. */
bool ir_drill_hold(struct drill_port *port, enum ir_direction direction, enum drill_cargo cargo,
                   const struct ir_rma *rma, const void *packet);
bool ir_drill_has_crossed(struct drill_port *port, enum ir_direction direction,
                          struct drill_item *item);
void ir_drill_unqueue(struct drill_queue *queue, struct drill_item *item);
void ir_drill_free_items(struct drill_items *items);

/* port.c */
ir_status ir_drill_open_port(struct ir_fabric *fabric, size_t nic, unsigned rail, enum ir_role role,
                             struct ir_port **port, struct ir_cause *why);
void ir_drill_close_port(struct ir_port *port);
ir_status ir_drill_insert(struct ir_port *port, const struct ir_address *address,
                          struct ir_peer **peer, struct ir_cause *why);
void ir_drill_remove(struct ir_port *port, struct ir_peer *peer);
void ir_drill_drop_if_unused(struct drill_port *port, struct drill_peer *peer);
ir_status ir_drill_register(struct ir_port *port, const struct ir_extent *extent,
                            struct ir_region **region, struct ir_cause *why);
void ir_drill_deregister(struct ir_port *port, struct ir_region *region);

/* outgoing.c */
ir_status ir_drill_send(struct ir_port *port, struct ir_peer *peer, const void *packet,
                        size_t length, struct ir_cause *why);
ir_status ir_drill_write(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why);
ir_status ir_drill_read_rma(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why);
/* Posts what has waited long enough, and returns how many events that raised. */
size_t ir_drill_post_held(struct drill_port *port, struct ir_event *events, size_t capacity);

/* incoming.c */
size_t ir_drill_poll(struct ir_port *port, struct ir_event *events, size_t capacity);

static inline const struct ir_fabric_ops *drill_inner_ops(const struct drill_port *port)
{
    return port->owner->inner->ops;
}

#endif
