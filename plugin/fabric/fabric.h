/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The seam: all that the engine knows of networks, time, randomness and threads.
 *
 * It promises only what every provider keeps. Nothing is ordered. IR_AGAIN may come at any time
 * and for ever. A failure may show as silence, success may not mean delivered, and an error may
 * not mean undelivered. A packet may be lost or repeated. A write's bytes may land more than once,
 * but never after its IR_EVENT_LANDED, which is raised at most once.
 *
 * The one strong promise is the fence. When close_port returns, nothing more lands in this process
 * through that port, and no write that reads its source later raises IR_EVENT_LANDED anywhere.
 *
 * Calls on one port must not overlap, except that register_memory and deregister_memory may
 * overlap anything but close_port. On a control port they may do so only where the fabric takes
 * GPU memory. Different ports are independent.
 */
#ifndef IR_FABRIC_FABRIC_H
#define IR_FABRIC_FABRIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "plugin/base/gpu.h"
#include "plugin/base/limits.h"
#include "plugin/base/status.h"

enum {
    IR_ADDRESS_MAX = 32,
    IR_NAME_MAX = 64,
    IR_PATH_MAX = 256,
};

struct ir_address {
    uint8_t length;
    uint8_t bytes[IR_ADDRESS_MAX];
};

static inline bool ir_same_address(const struct ir_address *a, const struct ir_address *b)
{
    return a->length == b->length && !memcmp(a->bytes, b->bytes, a->length);
}

enum ir_nic_kind { /* best first */
    IR_NIC_PHYSICAL,
    IR_NIC_VIRTUAL, /* one end of a veth pair, a tunnel */
    IR_NIC_BRIDGE,
    IR_NIC_LOOPBACK,
};

enum ir_nic_family {  /* best first */
    IR_FAMILY_NATIVE, /* the provider does not use IP addresses */
    IR_FAMILY_IPV4,
    IR_FAMILY_IPV6,
    IR_FAMILY_LINK_LOCAL,
};

/* One way to open ports. A NIC with several addresses is listed once for each. */
struct ir_nic {
    char name[IR_NAME_MAX];
    char address[IR_NAME_MAX];  /* for people; may be empty */
    char pci_path[IR_PATH_MAX]; /* empty if it has none */
    enum ir_nic_kind kind;
    enum ir_nic_family family;
    bool down;
    unsigned mbps; /* 0 if unknown */
};

/* Where the speed is unknown, NCCL too assumes 10 Gb/s. */
static inline unsigned ir_nic_mbps(const struct ir_nic *nic)
{
    return nic->mbps ? nic->mbps : 10000;
}

/* How providers differ, as far as the engine may know. */
struct ir_fabric_caps {
    char provider[IR_NAME_MAX]; /* for people, with its version */
    char protocol[IR_NAME_MAX]; /* two processes can talk only if this is equal */
    bool ip_interfaces;         /* NICs are what NCCL_SOCKET_IFNAME names */
    bool connections;           /* a mended path may stay stuck, until one of its ports is new */
    bool dear_packets;          /* sending one takes as long as copying a large message does */
    bool gpu_memory;            /* it may register a GPU's, which only a try can confirm */
    bool whole_lines;           /* each aligned 128 bytes of a write appear together */
    bool aws_nics;              /* its NICs are those that the instance table describes */
    bool emulated_writes;       /* software places them, so no instance type keeps lines whole */
    const char *no_gpu_memory;  /* why gpu_memory is false: a constant string, or NULL */
    size_t max_packet;
    size_t max_write;
    size_t stripe_bytes; /* larger writes gain nothing */
    size_t split_bytes;  /* the smallest stripe that is worth a rail of its own */
    float latency_us;
};

enum ir_role {
    IR_CONTROL, /* sends and receives packets; reads, and is read by, control ports */
    IR_IN,      /* is the target of writes */
    IR_OUT,     /* is the source of writes */
    IR_ROLES,
};

enum ir_port_health {
    IR_PORT_SOUND,
    IR_PORT_SPENT,  /* holds resources that only closing frees: replace it when convenient */
    IR_PORT_BROKEN, /* carries nothing any more: replace it now */
};

/* Back ends extend these three. */
struct ir_port {
    struct ir_address address;
    enum ir_port_health health; /* kept up to date by poll */
};

struct ir_peer {
    struct ir_address address;
    const char
        *error; /* why the last send to end failed, as a constant string; NULL if it did not */
};

struct ir_region {
    uint64_t key;
    uint64_t base; /* what a peer calls the region's first byte */
    bool by_dmabuf;
};

/* A write or a read. The target must have inserted the initiator's address. */
struct ir_rma {
    struct ir_peer *peer;
    void *local;
    struct ir_region *region; /* holds `local` */
    size_t length;            /* not 0 */
    uint64_t remote;
    uint64_t key;
    uint32_t data; /* what the target of a write learns */
    void *context; /* what the initiator's event gives back */
};

enum ir_event_kind {
    IR_EVENT_PACKET,   /* bytes (8-aligned), length: valid until this port's next poll */
    IR_EVENT_LANDED,   /* data, length: a peer's write is whole in memory */
    IR_EVENT_RELEASED, /* context: the provider has let go of a write's or read's local buffer */
    IR_EVENT_FAILED,   /* context, error: the same, and it may or may not have taken effect */
};

struct ir_event {
    enum ir_event_kind kind;
    uint32_t data;
    size_t length;
    union {
        const void *bytes;
        void *context;
    };
    const char *error; /* a constant string */
};

/* One turn of the keeper. Returns the nanoseconds until its next. */
typedef uint64_t ir_keeper_turn(void *argument);

struct ir_fabric;

struct ir_fabric_ops {
    /* The list lives as long as the fabric, and open_port takes an index into it. */
    size_t (*list_nics)(struct ir_fabric *fabric, const struct ir_nic **nics);

    /* `rail` is the port's place in its device, which tells duplicates of one NIC apart. */
    ir_status (*open_port)(struct ir_fabric *fabric, size_t nic, unsigned rail, enum ir_role role,
                           struct ir_port **port, struct ir_cause *why);
    /* Also frees the port's peers and regions. What was in flight raises no event. */
    void (*close_port)(struct ir_port *port);

    ir_status (*insert_address)(struct ir_port *port, const struct ir_address *address,
                                struct ir_peer **peer, struct ir_cause *why);
    /* Cancels nothing: writes to that peer still raise their events. */
    void (*remove_address)(struct ir_port *port, struct ir_peer *peer);

    /*
     * If it succeeds without the extent's dmabuf, `why` says why. Deregistering is no fence, and a
     * region must outlive the writes that read it.
     */
    ir_status (*register_memory)(struct ir_port *port, const struct ir_extent *extent,
                                 struct ir_region **region, struct ir_cause *why);
    void (*deregister_memory)(struct ir_port *port, struct ir_region *region);

    /*
     * These three have posted nothing unless they return IR_OK. A send copies its packet, and each
     * peer has a bounded share of the buffers that hold such copies.
     */
    ir_status (*send)(struct ir_port *port, struct ir_peer *peer, const void *packet, size_t length,
                      struct ir_cause *why);
    ir_status (*write)(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why);
    ir_status (*read)(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why);

    /* Returns how many events it stored. Some providers move bytes only inside this call. */
    size_t (*poll)(struct ir_port *port, struct ir_event *events, size_t capacity);

    uint64_t (*now)(struct ir_fabric *fabric); /* nanoseconds, monotonic */
    void (*pause)(struct ir_fabric *fabric, uint64_t nanoseconds);
    uint64_t (*random)(struct ir_fabric *fabric);

    ir_status (*start_keeper)(struct ir_fabric *fabric, ir_keeper_turn *turn, void *argument,
                              struct ir_cause *why);
    /* Cuts short its sleep, or the one that follows a turn that another thread is running. */
    void (*wake_keeper)(struct ir_fabric *fabric);
    /* Returns once no turn is running. Does nothing if there is no keeper. */
    void (*stop_keeper)(struct ir_fabric *fabric);

    /* The process is exiting with ports open: removes what would outlive it, and frees nothing. */
    void (*abandon)(struct ir_fabric *fabric);
    /* The keeper must be stopped and every port closed. */
    void (*close)(struct ir_fabric *fabric);
};

struct ir_fabric {
    const struct ir_fabric_ops *ops;
    struct ir_fabric_caps caps;
};

static inline ir_status ir_fabric_takes_gpu_memory(const struct ir_fabric *fabric,
                                                   struct ir_cause *why)
{
    const struct ir_fabric_caps *caps = &fabric->caps;

    if (caps->gpu_memory)
        return IR_OK;
    return ir_fail(why, IR_FABRIC, "provider %s cannot reach a GPU's memory%s%s", caps->provider,
                   caps->no_gpu_memory ? ": " : "", caps->no_gpu_memory ? caps->no_gpu_memory : "");
}

#endif
