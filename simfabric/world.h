/* SPDX-License-Identifier: Apache-2.0 */
/* What the simulator's files share. */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#define XXH_INLINE_ALL
#include <xxhash.h>
/* Every post looks up an address, and uthash's own function is slow on keys that long. */
#undef HASH_FUNCTION
#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)XXH3_64bits(key, length))

#include "plugin/base/containers.h"
#include "simfabric/sim.h"

struct sim_region {
    struct ir_region base;
    UT_hash_handle hh;
    char *start;
    size_t length, pinned;
    bool unmapped;
    void *owner; /* a front's own */
};

struct sim_peer {
    struct ir_peer base;
    UT_hash_handle hh;
    unsigned users; /* at 0 it only records that the address was once inserted */
    unsigned refusals;
    uint32_t connected_to, dialled;  /* serials of ports, or 0 */
    uint64_t redial_at, redial_wait; /* of a connect that met an outage */
};

/* Something for a port's next poll. */
struct sim_note {
    TAILQ_ENTRY(sim_note) in_port;
    struct ir_event event;
    _Alignas(8) char packet[];
};
TAILQ_HEAD(sim_notes, sim_note);

/* Why a transfer failed. */
enum sim_failure {
    SIM_UNANSWERED,
    SIM_NO_PORT,
    SIM_BAD_KEY,
    SIM_STRANGER, /* the target does not have the initiator's address */
    SIM_NO_RECEIVE,
    SIM_SHORT_RECEIVE,
    SIM_MISMATCH,
};

/* A write or a read, which crosses the wire in pieces, or a packet that is to be answered. */
struct sim_transfer {
    TAILQ_ENTRY(sim_transfer) in_port; /* while it holds the source */
    unsigned references;
    struct sim_port *source;
    struct sim_port *target; /* whatever was open at the address when it was posted, or NULL */
    struct ir_rma rma;
    char *snapshot; /* of the source, if it has been read already */
    bool is_read, holds_source, broken, has_stalled;
    bool is_packet;
    bool awaits_poll; /* its bytes land only while the target polls */
    unsigned marks;   /* a front's own */
    enum sim_failure failure;
    size_t departed;
    size_t travelling; /* pieces */
};

/* A packet, a piece of a transfer, or the answer to one, which travels from target to source. */
struct sim_piece {
    TAILQ_ENTRY(sim_piece) in_queue;
    struct sim_transfer *transfer; /* NULL for a packet */
    struct sim_port *source, *target;
    size_t offset, length;
    bool is_answer;
    bool carries_bytes; /* otherwise a piece of a transfer is copied as it is placed */
    _Alignas(8) char bytes[];
};
TAILQ_HEAD(sim_pieces, sim_piece);

/* A provider that is built on ports. It has its own peers and queues, and ports of any role. */
struct sim_front {
    void (*taken)(struct sim_transfer *transfer);
    /* Whether the target lets a write or a read in. If not, it has set the failure. */
    bool (*admits)(struct sim_transfer *transfer, const struct sim_region *region);
    /* The last piece has arrived. The front calls sim_answer when it is ready to. */
    void (*landed)(const struct sim_piece *last);
    void (*released)(struct sim_transfer *transfer, bool failed);
};

struct sim_port {
    struct ir_port base;
    UT_hash_handle hh; /* in the world, by address, while it is open */
    TAILQ_ENTRY(sim_port) in_rank;
    unsigned references;
    struct sim_rank *rank;
    size_t nic;
    enum ir_role role;
    uint32_t serial, keys_made;
    bool open;
    struct sim_peer *peers;
    size_t forget_at; /* so many of them bring a clear-out */
    struct sim_region *regions;
    const struct sim_front *front; /* or NULL */
    void *owner;                   /* the front's own */
    struct sim_port *keyring;      /* if not NULL, holds the regions that this port uses */
    TAILQ_HEAD(, sim_transfer) transfers;
    size_t transfer_count, landings;
    struct sim_pieces arrived; /* under manual progress, until the next poll */
    struct sim_notes notes, polled;
};

struct sim_nic_state {
    bool cut, loses_writes;
    bool refuses_memory;
    unsigned slowness;
    uint64_t busy_until, receiving_until, bytes;
    struct ir_condition condition;
    bool away;                 /* it will return with a new address */
    uint32_t addresses;        /* how often it has */
    uint64_t mended_at;        /* when either way was last unblocked */
    struct sim_pieces stalled; /* behind this NIC, where there are no connections */
};

/* After `skip` more, the next `count`. */
struct sim_countdown {
    uint32_t skip, count;
};

struct sim_rank {
    unsigned number;
    bool killed, suspended;
    enum ir_fate fate; /* as the script last had it */
    struct ir_process *process;
    struct ir_policy policy;
    struct sim_library *library; /* these two only if it runs the shipped one */
    LIST_HEAD(, sim_thread) threads;
    char **environment;
    void **litter; /* all that its environment has ever been made of */
    size_t litter_count;

    struct ir_nic *nics;
    struct sim_nic_state *nic_states;
    size_t nic_count;
    TAILQ_HEAD(, sim_port) ports;
    struct sim_census census;
    LIST_HEAD(, sim_gpu_block) gpu_blocks;
    bool has_exported; /* a dmabuf */
    struct sim_cuda_context {
        unsigned retained, allocations;
    } cuda[SIM_GPUS];

    ir_keeper_turn *keeper;
    void *keeper_argument;
    uint64_t keeper_due;
    uint64_t alarm, script_due;
    bool alarm_rang;
    TAILQ_ENTRY(sim_rank) in_awake;

    struct sim_countdown failing[SIM_CALLS], holding[SIM_WRITES + 1];
    ir_status failures[SIM_CALLS];
    struct sim_pieces held; /* a whole transfer stands here as one empty piece */
};

typedef void sim_action(void *argument);

struct sim_world {
    struct sim_profile profile;
    uint64_t now, seed, draws, digest;
    struct ir_cause violation;

    struct sim_appointment *agenda; /* a heap */
    size_t appointments, agenda_room;
    uint64_t last_ticket;

    struct sim_rank *ranks, *entered;
    unsigned rank_count;
    struct sim_port *ports;
    uint32_t last_port;
    uint64_t gpu_blocks, last_gpu_block;
    TAILQ_HEAD(, sim_rank) awake;
    const struct ir_script *script;
    uint64_t script_start;
    struct sim_backlog *backlogs; /* of the connections that are stuck */
    uint64_t last_straggler; /* when all that mended or slow NICs have let go will have arrived */
    sim_observer *observer;
    sim_tap *tap;
    void *tap_argument;
};

extern struct sim_world sim;

/* What the ranks run: the objects that the program is linked with, or the shipped library. */
struct sim_host {
    void (*start_rank)(struct sim_rank *rank);
    void (*name_nic)(size_t nic, char name[IR_NAME_MAX]);
    const void *(*table)(int version);
    void (*unload)(struct sim_rank *rank);
    void (*pause)(uint64_t nanoseconds); /* inside a call */
};

extern const struct sim_host sim_linked_host, *sim_host;

/* clock.c */
void sim_at(uint64_t time, sim_action *action, void *argument);
void sim_finish_agenda(void);
uint64_t sim_random(void);
bool sim_chance(unsigned per_thousand);
/* Runs the next appointment, unless there is none by `limit`. */
bool sim_keep_appointment(uint64_t limit);

/* events.c. Folds an event into the digest and shows it to the observer. `other` may be NULL. */
void sim_record(enum sim_event_kind kind, const struct sim_port *port, const struct sim_port *other,
                size_t length, const void *memory);

/* alarms.c */
void sim_rouse(struct sim_rank *rank);

/* heap.c. In the simulated build, the plugin's calls of libc's allocator are renamed to these. */
void *sim_plugin_malloc(size_t bytes);
void *sim_plugin_calloc(size_t count, size_t each);
void *sim_plugin_aligned_alloc(size_t alignment, size_t bytes);
void *sim_plugin_reallocarray(void *memory, size_t count, size_t each);
void sim_plugin_free(void *memory);

/* world.c. A simulator with no memory has nothing to show, so these abort. */
void *sim_alloc(size_t bytes);
void *sim_resize(void *memory, size_t count, size_t each);
const char *sim_getenv(const struct sim_rank *rank, const char *name);
void sim_violate(const char *format, ...) IR_PRINTF(1);

/* fabric.c */
void sim_wake_keeper(struct sim_rank *rank, uint64_t after);

/* faults.c */
bool sim_count_down(struct sim_countdown *countdown);
/* Counts a seam call, and gives the status that a test has planted for it. */
ir_status sim_call_status(struct sim_rank *rank, enum sim_call call, struct ir_cause *why);

/* gpu_memory.c */
struct sim_gpu_allocation {
    struct ir_extent extent;
    struct sim_rank *rank;
    uint64_t serial;
};
bool sim_gpu_identify(const void *address, struct sim_gpu_allocation *found);
/* Frees what a rank has left, which is a violation. */
void sim_gpu_clear(struct sim_rank *rank);
/*
 * Where a port's NIC finds the bytes at an address of its rank, a GPU's or the host's: to write
 * them, to send them, and to answer a read, which flushes what that NIC has written to that GPU.
 */
void *sim_nic_place(const struct sim_port *port, void *address, size_t length);
const void *sim_nic_view(const struct sim_port *port, const void *address);
const void *sim_nic_read(const struct sim_port *port, const void *address);

/* gpu_dmabuf.c. Whether a NIC registers it. A wrong description is also a violation. */
ir_status sim_vet_extent(const struct sim_rank *rank, const struct ir_extent *extent,
                         struct ir_cause *why);

/* port.c */
struct sim_port *sim_port_at(const struct ir_address *address);
/* A port that is not open, and has no address. */
struct sim_port *sim_new_port(struct sim_rank *rank, size_t nic, enum ir_role role);
struct sim_port *sim_keep_port(struct sim_port *port);
void sim_drop_port(struct sim_port *port);
bool sim_port_works(const struct sim_port *port);
struct sim_region *sim_find_region(struct sim_port *port, uint64_t key);
/* NULL, and a violation, unless the port has it now. */
struct sim_peer *sim_inserted_peer(struct sim_port *port, struct ir_peer *peer);
/* Also one that it had, as long as that address stays open. */
struct sim_peer *sim_find_peer(struct sim_port *port, const struct ir_address *address);
void sim_notify(struct sim_port *port, struct ir_event event);
ir_status sim_open_port(struct sim_rank *rank, size_t nic, enum ir_role role, struct ir_port **port,
                        struct ir_cause *why);
void sim_close_port(struct ir_port *port);
ir_status sim_insert(struct ir_port *port, const struct ir_address *address, struct ir_peer **peer,
                     struct ir_cause *why);
void sim_remove(struct ir_port *port, struct ir_peer *peer);
ir_status sim_register(struct ir_port *port, const struct ir_extent *extent,
                       struct ir_region **region, struct ir_cause *why);
void sim_deregister(struct ir_port *port, struct ir_region *region);
size_t sim_poll(struct ir_port *port, struct ir_event *events, size_t capacity);

/* post.c */
ir_status sim_send(struct ir_port *port, struct ir_peer *peer, const void *packet, size_t length,
                   struct ir_cause *why);
/* For a front: `packet` has a peer, local bytes and a context, and is tried until answered. */
ir_status sim_send_reliably(struct sim_port *port, const struct ir_rma *packet,
                            struct ir_cause *why);
ir_status sim_write(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why);
ir_status sim_read(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why);

/* wire.c */
struct sim_piece *sim_new_piece(struct sim_port *source, struct sim_port *target,
                                struct sim_transfer *transfer, size_t room);
/* Puts a packet on the wire, or starts the transfer that an empty piece stands for. */
void sim_launch(struct sim_piece *piece);
void sim_place(struct sim_piece *piece);
void sim_free_piece(struct sim_piece *piece);
/* Hands over a piece that has got through. */
void sim_deliver(struct sim_piece *piece);
/* The appointment at the end of a piece's flight. */
void sim_arrive(void *piece);
uint64_t sim_flight_time(void);
/* A sender that has tried for long enough fails the transfer, which may land all the same. */
void sim_give_up_at(uint64_t time, struct sim_transfer *transfer);
void sim_answer(struct sim_transfer *transfer);
void sim_drop_transfer(struct sim_transfer *transfer);
/* Lets go of a transfer's source, with an event unless its port is closing. */
void sim_release_source(struct sim_transfer *transfer, const char *error);

/* path.c */
/* What is wrong between two ports in one direction, slowness apart. Either may be NULL. */
struct ir_way sim_way(const struct sim_port *from, const struct sim_port *to);
struct ir_way sim_way_of(const struct sim_piece *piece);
bool sim_fault_chance(uint32_t per_million);
/* Takes a piece that an outage keeps from arriving now. */
bool sim_stall(struct sim_piece *piece);
void sim_set_condition(struct sim_nic_state *nic, bool cut, const struct ir_condition *condition);
bool sim_holds_live_write(const struct sim_pieces *pieces);

/* connection.c */
/* Whether a post can be taken: the connection is made, and is not full. */
bool sim_connection_admits(struct sim_port *port, struct sim_peer *peer);
bool sim_connection_stalls(struct sim_piece *piece);
bool sim_connections_hold_live_write(void);

static inline struct sim_port *sim_port(struct ir_port *port)
{
    return IR_CONTAINER(port, struct sim_port, base);
}

static inline struct sim_region *sim_region(struct ir_region *region)
{
    return IR_CONTAINER(region, struct sim_region, base);
}

static inline struct sim_nic_state *sim_nic_of(const struct sim_port *port)
{
    return &port->rank->nic_states[port->nic];
}

#endif
