/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The simulated world, as tests see it. There is one at a time, on one thread.
 *
 * Linking the simulated build gives a program its own ncclNetPlugin_vN tables. A call through them
 * is made by the rank that was last entered. Each rank has what a process would have: plugin state,
 * an environment, NICs and a keeper. Time passes only in sim_advance, and where the plugin pauses.
 */
#ifndef SIM_SIM_H
#define SIM_SIM_H

#include "plugin/engine/policy.h"
#include "plugin/fabric/fabric.h"
#include "plugin/faults/script.h"
#include "simfabric/gpu.h"

/* How a provider behaves. Chances are in parts per thousand. */
struct sim_profile {
    const char *name;
    struct ir_fabric_caps caps;
    size_t mtu;             /* writes cross the wire in pieces of this size */
    unsigned mbps;          /* of each NIC */
    uint64_t latency;       /* nanoseconds */
    uint64_t jitter;        /* added at random to each piece and packet, which reorders them */
    unsigned straggle;      /* chance of a hundred times the jitter */
    unsigned loss;          /* a packet is gone for good; a piece of a write is sent again, late */
    unsigned repeat;        /* chance that a packet or a piece arrives twice */
    unsigned again;         /* chance of IR_AGAIN from a send, write or read */
    unsigned first_contact; /* IR_AGAIN this many times on the first post to each peer */
    bool manual_progress;   /* bytes land only while the target polls */
    bool early_release;     /* a write is released once its source is read, delivered or not */
    bool target_pulls;      /* the target reads the source, even after the source's port closed */
    bool reports_errors;    /* a write that cannot land fails, rather than staying silent */
    bool virtual_addresses; /* a region's base is not 0 */
    bool reuses_addresses;  /* a new port may get a closed one's address, but never its keys */
    bool reuses_keys;       /* a region may get an old key, but a port never an old address */
    size_t write_queue;     /* unreleased writes that a port takes before IR_AGAIN */
    size_t event_queue;     /* unpolled landings beyond this are a violation; 0 for no limit */
    size_t page_bytes;      /* registering pins whole pages; keys still cover exact bytes */
    uint64_t longest_try;   /* a transfer that meets an outage has failed by then; 0 for never */
    size_t pin_limit;       /* bytes that a rank may pin, counted for each port; 0 for no limit */
    unsigned gpu_lacks;     /* a set of enum sim_gpu_feature */
};

extern const char *const sim_profile_names[];                 /* efa, tcp, shm, then NULL */
const struct sim_profile *sim_find_profile(const char *name); /* or NULL */

/* Makes a world whose ranks each have `nics` NICs, sim0 and up. False for an unknown profile. */
bool sim_start(const char *profile, uint64_t seed, unsigned ranks, unsigned nics);
/* Unloads the plugin on every rank and frees the world. sim_violation and sim_digest stay valid. */
void sim_stop(void);

const void *sim_table(int version); /* ncclNetPlugin_v6 to _v12, of the entered rank */
void sim_enter(unsigned rank);
unsigned sim_entered(void);             /* during a keeper's turn, its rank */
void sim_advance(uint64_t nanoseconds); /* moves bytes and runs keepers */
uint64_t sim_now(void);

/* For ranks that are state machines. Each has one alarm, which waits while it is suspended. */
void sim_set_alarm(unsigned rank, uint64_t time);
/* Advances to the next alarm and enters its rank. False if none rings by `limit`. */
bool sim_await_alarm(uint64_t limit);

/*
 * The first strict check that failed, or NULL: a bad key, an unregistered or remapped buffer, a
 * source deregistered in flight, an initiator that the target has not inserted, a context in use
 * twice, an overrun queue, an oversized post, a call on the wrong kind of port, memory registered
 * as what it is not, a wrong dmabuf or offset, or a resource left when its owner closes.
 */
const char *sim_violation(void);
uint64_t sim_digest(void);            /* of every event so far, with its time */
void sim_digest_add(uint64_t detail); /* an event of the caller's own */

enum sim_event_kind {
    SIM_OPENED, /* a port */
    SIM_CLOSED,
    SIM_SENT,    /* a packet was taken */
    SIM_WROTE,   /* a write or a read was taken */
    SIM_STALLED, /* a packet or a piece of a write has met an outage, and waits */
    SIM_RESUMED, /* a connection to here delivers what was stuck, though its sender may be gone */
    SIM_PLACED,  /* a piece of a write is about to change `memory` */
    SIM_POLLED,  /* the plugin was given an event */
    SIM_EVENT_KINDS,
};

struct sim_place {
    unsigned rank, nic;
};

struct sim_event {
    enum sim_event_kind kind;
    enum ir_role role;
    struct sim_place here, there; /* the same, if there is no other end */
    size_t length;
    const void *memory;
};

typedef void sim_observer(const struct sim_event *event);
void sim_observe(sim_observer *observer);

/* Set-up. The world's profile may be edited at any time; caps and the rest count from init. */
struct sim_profile *sim_profile(void);
/* Takes all chance out of the profile: nothing is late, lost, repeated or refused. */
void sim_calm_wire(uint64_t latency);
/* Suits the efa profile to the efa provider, which has queues and limits of its own. */
void sim_suit_efa(void);
struct ir_policy *sim_policy(unsigned rank); /* peer_timeout comes from the environment */
void sim_setenv(unsigned rank, const char *name, const char *value); /* NULL unsets */
struct sim_nic_name {
    char text[IR_NAME_MAX];
};
struct sim_nic_name sim_nic_name(size_t nic); /* unless sim_set_nics has given another */
void sim_set_nics(unsigned rank, const struct ir_nic *nics, size_t count);

/* What happens to processes. A killed or suspended rank must make no call. */
void sim_unload(unsigned rank); /* as dlclose does: the next init starts afresh */
void sim_kill(unsigned rank);
void sim_suspend(unsigned rank, bool suspended);
/* Declares that the rank unmapped this range: using a registration made before is a violation. */
void sim_unmap(unsigned rank, const void *base, size_t length);

/*
 * Plays a script in place of the last, with times counted from now and rail N as each rank's NIC N.
 * It must last until the next one or sim_stop. NULL mends everything but death.
 */
void sim_play(const struct ir_script *script);
/* Whether a rail is out and will return with a new address. Meanwhile ports may not open on it. */
bool sim_is_away(const struct ir_script *script, unsigned rank, unsigned rail, uint64_t time);
/* Whether any write that met an outage could still land. */
bool sim_has_late_writes(void);

/* A cut NIC silently passes nothing, as under a script's `drop`. */
void sim_cut_nic(unsigned rank, size_t nic, bool cut);
/* The NIC takes writes and loses them, though its packets pass: as with a wrong MTU. */
void sim_block_writes(unsigned rank, size_t nic, bool blocked);
/* The NIC refuses every registration. */
void sim_refuse_memory(unsigned rank, size_t nic, bool refused);
/* Divides a NIC's speed by `factor`. */
void sim_slow_nic(unsigned rank, size_t nic, unsigned factor);

/* Withholds what a rank posts: after `skip` more of that kind, the next `count`. */
enum sim_traffic {
    SIM_PACKETS,
    SIM_WRITES,
};
#define SIM_ALL UINT32_MAX
void sim_hold(unsigned rank, enum sim_traffic kind, uint32_t skip, uint32_t count);
size_t sim_held(unsigned rank);  /* how many packets and writes are being withheld */
void sim_release(unsigned rank); /* lets them go, last first, and stops withholding */

/*
 * Makes a rank's seam calls return `status`: after `skip` more of that call, the next `count`.
 * SIM_WRITE_EVENT instead takes the write, lands nothing and raises IR_EVENT_FAILED. SIM_ALLOCATE
 * stands for the plugin's own calls of malloc and its kin.
 */
enum sim_call {
    SIM_OPEN_PORT,
    SIM_INSERT,
    SIM_REGISTER,
    SIM_SEND,
    SIM_WRITE,
    SIM_WRITE_EVENT,
    SIM_ALLOCATE,
    SIM_START_KEEPER,
    SIM_GPU_ALLOCATE,
    SIM_CALLS,
};
void sim_fail(unsigned rank, enum sim_call call, uint32_t skip, uint32_t count, ir_status status);
/* Sets the health of a rank's open ports of one role. A broken port passes nothing more. */
void sim_wear_ports(unsigned rank, enum ir_role role, enum ir_port_health health);

/* Sees each packet as it is sent, and may rewrite it, up to max_packet. Returns its new length. */
typedef size_t sim_tap(void *argument, unsigned from, uint8_t *packet, size_t length);
void sim_set_tap(sim_tap *tap, void *argument);
/* Hands a packet to each of a rank's control ports, as if a stranger had sent it. */
void sim_inject(unsigned rank, const void *packet, size_t length);

struct sim_census {
    size_t ports, peers, regions, pinned_bytes; /* held now */
    size_t objects;                             /* of the efa provider, open now */
    long allocations;                           /* of the plugin, live now */
    uint64_t closed[IR_ROLES];                  /* ports, ever */
    uint64_t calls[SIM_CALLS];                  /* seam calls, ever, failed ones too */
    uint64_t packets, writes;                   /* taken by the seam, ever */
    uint64_t keeper_turns;                      /* ever */
    uint64_t runtime_flushes;                   /* of a GPU, ever */
};
struct sim_census sim_census(unsigned rank);
uint64_t sim_nic_bytes(unsigned rank, size_t nic); /* sent through it, packets and writes */

/* The entered rank's side of the seam, for tests that go below the engine. */
ir_status sim_open_fabric(struct ir_fabric **fabric, struct ir_cause *why);

#endif
