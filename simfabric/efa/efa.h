/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the files of the simulated EFA provider share. An endpoint is a port of the simulated world.
 *
 * A name in [brackets] is the file of libfabric 2.6 that a rule comes from, under prov/efa/src/
 * unless it has a directory of its own.
 */
#ifndef SIM_EFA_EFA_H
#define SIM_EFA_EFA_H

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/providers/fi_prov.h>

#include "simfabric/world.h"

#define EFA_NEWEST FI_VERSION(2, 6)

/* The device reports these limits. They are plausible ones, and not measured. */
enum {
    EFA_MTU = 8928,
    EFA_MAX_RDMA = 1 << 30,
    EFA_INLINE_BYTES = 32,
    EFA_TX_DEPTH = 4096,
    EFA_RX_DEPTH = 8192,
    EFA_MOST_NICS = 64,
};

/* [efa_av.h] */
struct efa_address {
    uint8_t gid[16];
    uint16_t qpn, pad;
    uint32_t qkey;
    uint64_t unused;
};

/* machine.c */
struct efa_device {
    char name[IR_NAME_MAX];
    struct fi_pci_attr pci;
    unsigned id; /* 0xefa0 and up */
    unsigned gbps;
    bool down;
    bool writes;      /* the device itself does RDMA writes */
    bool unsolicited; /* a write with data need take no receive */
    bool whole_lines;
};

/* The NICs under HWLOC_FSROOT, in bus order. */
size_t efa_list_devices(const struct efa_device **devices);

/* quirks.c */
enum efa_lack {
    EFA_NO_DIRECT = 1 << 0,
    EFA_NO_RDM = 1 << 1,
    EFA_NO_CUDA = 1 << 2,
    EFA_NO_P2P = 1 << 3,
    EFA_NO_DMABUF = 1 << 4,
    EFA_NO_PEERMEM = 1 << 5,
    EFA_NO_UNSOLICITED = 1 << 6,
    EFA_NO_FORK = 1 << 7,
    EFA_NO_NIC = 1 << 8,
    EFA_NO_NIC_NAME = 1 << 9,
    EFA_NO_NIC_BUS = 1 << 10,
    EFA_NO_NIC_LINK = 1 << 11,
    EFA_NO_LONG_KEYS = 1 << 12,
    EFA_NO_PROVIDER_KEYS = 1 << 13,
    EFA_NO_VIRTUAL_ADDRESSES = 1 << 14,
    EFA_NO_GPU = 1 << 15,
    EFA_NO_GPU_EXPORT = 1 << 16,
    EFA_NO_GPU_ACCESS = 1 << 17,
};

struct efa_quirks {
    uint32_t release; /* of libfabric */
    unsigned lacks;
    unsigned refused; /* a bit for each row of the options' table */
    long mbps;        /* or -1, for the machine's */
    long shuffle;     /* a seed, or 0 */
};

/* The entered rank's, or else the process's. NULL if it is unset or empty. */
const char *efa_variable(const char *name);
/* False, and a violation, if a variable makes no sense. */
bool efa_read_quirks(struct efa_quirks *quirks);
/* Takes from the world's GPUs what the variables say that they lack. */
void efa_suit_gpus(void);
bool efa_variable_is(const char *name, bool value);

/* provider.c */
struct efa_core {
    uint32_t version;
    struct fi_info *(*dupinfo)(const struct fi_info *info);
};
extern struct efa_core efa_core;

__attribute__((visibility("default"))) struct fi_provider *
sim_efa_provider(const struct efa_core *core);

/* Has the next call make a world, if the program has none. */
void efa_need_world(void);
/* Stands first in each function that libfabric or its user calls. */
#define EFA_CALL __attribute__((cleanup(efa_leave), unused)) bool efa_locked = efa_enter()
bool efa_enter(void);
void efa_leave(const bool *locked);

/* Fails the run, and gives -FI_EINVAL. */
int efa_violate(const char *format, ...) IR_PRINTF(1);
/* For the entries of libfabric's tables that have no model here. */
long efa_unmodelled(void);
#define EFA_UNMODELLED(table, entry)                                                               \
    .entry = (__typeof__(((struct table *)0)->entry))(void (*)(void))efa_unmodelled
#define EFA_FID_OPS(closer)                                                                        \
    {                                                                                              \
        .size = sizeof(struct fi_ops), .close = (closer), EFA_UNMODELLED(fi_ops, bind),            \
        EFA_UNMODELLED(fi_ops, control), EFA_UNMODELLED(fi_ops, ops_open)                          \
    }

/* How each of libfabric's objects is counted, and kept open while others need it. */
struct efa_object {
    struct sim_rank *rank;
    struct efa_object *parent;
    unsigned users;
};
void efa_open_object(struct efa_object *object, struct efa_object *parent);
/* -FI_EBUSY, and a violation, if it is still in use. */
int efa_close_object(struct efa_object *object, const char *what);

struct efa_fabric {
    struct fid_fabric fid;
    struct efa_object object;
    struct efa_quirks quirks;
    bool direct;
};

/* info.c and nic.c */
int efa_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                const struct fi_info *hints, struct fi_info **infos);
/* How many of the machine's NICs the entered rank has. */
size_t efa_rank_devices(const struct efa_device **devices);
bool efa_takes_unsolicited(const struct efa_device *device, const struct efa_quirks *quirks);
struct fid_nic *efa_describe_nic(const struct efa_device *device, const struct efa_quirks *quirks);

/* domain.c */
struct efa_domain {
    struct fid_domain fid;
    struct efa_object object;
    struct efa_fabric *fabric;
    struct efa_device device;
    struct sim_port *keyring;
    uint64_t caps;
    int mr_mode;
    bool has_shm;
    unsigned queues;
    TAILQ_HEAD(, efa_endpoint) endpoints;
    struct efa_mr *by_descriptor;
};
int efa_open_domain(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **out,
                    void *context);

static inline bool efa_lacks(const struct efa_domain *domain, enum efa_lack lack)
{
    return domain->fabric->quirks.lacks & lack;
}

/* The API that the caller asked for, which fixes the size of its structures. */
static inline bool efa_api_has(const struct efa_domain *domain, int major, int minor)
{
    return domain->fabric->fid.api_version >= (uint32_t)FI_VERSION(major, minor);
}

static inline bool efa_is_before(const struct efa_domain *domain, int major, int minor)
{
    return domain->fabric->quirks.release < (uint32_t)FI_VERSION(major, minor);
}

/* memory.c */
struct efa_mr {
    struct fid_mr fid;
    struct efa_object object;
    UT_hash_handle hh;
    struct efa_domain *domain;
    struct ir_region *region;
    struct ir_extent extent;
    uint64_t access;
    unsigned posted; /* operations that the device has not finished with */
};
extern struct fi_ops_mr efa_mr_ops;
/* NULL unless it is the descriptor of an open registration of this domain. */
struct efa_mr *efa_find_mr(struct efa_domain *domain, void *descriptor);
int efa_register(struct efa_domain *domain, const struct ir_extent *extent, uint64_t access,
                 uint64_t wanted_key, struct efa_mr **out);
void efa_deregister(struct efa_mr *mr);

/* av.c */
struct efa_peer {
    struct ir_peer base;
    UT_hash_handle hh;
    fi_addr_t index; /* FI_ADDR_NOTAVAIL once it is removed */
    uint64_t turn;   /* among the insertions */
    bool has_answered, has_shaken_hands;
    unsigned posted;
};

struct efa_av {
    struct fid_av fid;
    struct efa_object object;
    struct efa_domain *domain;
    struct efa_peer *by_address; /* with those that were removed */
    struct efa_peer **table;
    size_t room;
    uint64_t insertions;
};
int efa_open_av(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **out,
                void *context);
struct efa_peer *efa_peer_at(const struct efa_av *av, fi_addr_t index);
struct efa_peer *efa_find_peer(const struct efa_av *av, const struct ir_address *address);

/* ops.c. An operation lives from its post until its completion is read. */
struct efa_op {
    TAILQ_ENTRY(efa_op) in_queue;
    UT_hash_handle hh; /* by context, while the provider owns that */
    struct efa_endpoint *endpoint;
    struct fi_cq_data_entry entry;
    int error; /* EFA's own number, or 0 */
    void *buffer;
    struct efa_mr *mr;
    struct efa_peer *peer;
    uint64_t checksum; /* of a send's bytes */
    bool owns_context, owns_mr, has_data, silent;
    bool ends_again; /* if it fails */
};
TAILQ_HEAD(efa_ops, efa_op);

/* Whether a post may use this context. */
bool efa_context_is_free(const struct efa_endpoint *endpoint, const void *context);
/* The post has been taken, so its context, its registration and its peer are in use. */
void efa_begin_op(struct efa_op *op);
/* The device has finished with it, and its completion joins the queue. */
void efa_complete_op(struct efa_op *op, int error);
void efa_retire_op(struct efa_op *op); /* its completion has been read */
void efa_free_op(struct efa_op *op);

/* cq.c and eq.c */
struct efa_cq {
    struct fid_cq fid;
    struct efa_object object;
    struct efa_domain *domain;
    size_t entry_bytes, capacity, count;
    struct efa_ops entries;
    bool error_announced;  /* a read has stopped at it */
    char error_text[1024]; /* [efa_base_ep.h] */
};
int efa_open_cq(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **out,
                void *context);
void efa_push_completion(struct efa_cq *cq, struct efa_op *op);
void efa_drain_completions(struct efa_cq *cq, const struct efa_endpoint *endpoint);

struct efa_eq {
    struct fid_eq fid;
    struct efa_object object;
    TAILQ_HEAD(, efa_endpoint) endpoints;
};
int efa_open_eq(struct fid_fabric *fid, struct fi_eq_attr *attr, struct fid_eq **out,
                void *context);

/* endpoint.c and options.c */
struct efa_options {
    size_t rnr_retry, max_msg_size, max_rma_size;
    bool device_rdma, cuda_api, shared_memory, homogeneous, unsolicited;
};

struct efa_endpoint {
    struct fid_ep fid;
    struct efa_object object;
    TAILQ_ENTRY(efa_endpoint) in_domain, in_eq;
    struct efa_domain *domain;
    struct efa_av *av;
    struct efa_cq *tx_cq, *rx_cq;
    struct efa_eq *eq;
    struct sim_port *port; /* NULL until it is enabled */
    uint64_t caps, mode;
    bool direct, error_reported;
    bool has_received; /* a receive has been posted */
    bool orders_sends;
    struct efa_options options;
    size_t tx_depth, rx_depth, tx_count, rx_count;
    struct efa_ops receives;
    struct efa_ops given_up;           /* reported as failed, and yet to end again */
    TAILQ_HEAD(, efa_arrival) waiting; /* for a receive */
};
int efa_open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **out,
                      void *context);

extern struct fi_ops_ep efa_option_ops;
void efa_default_options(struct efa_endpoint *endpoint);
/* The row of the option with that name, or -1. */
int efa_option_named(const char *name);
bool efa_emulates(const struct efa_endpoint *endpoint, bool write);
bool efa_allows_shm(const struct efa_endpoint *endpoint);

/* post.c */
extern struct fi_ops_msg efa_msg_ops;
extern struct fi_ops_rma efa_rma_ops;

/* arrival.c */
extern const struct sim_front efa_front;
/* What reading a completion queue brings about on an endpoint. */
void efa_progress(struct efa_endpoint *endpoint);
void efa_match_receives(struct efa_endpoint *endpoint);
void efa_turn_away_waiting(struct efa_endpoint *endpoint);

/* errors.c. [efa_errno.h] */
enum efa_error {
    EFA_INTERNAL_ERROR = 2,
    EFA_BAD_LOCAL_KEY = 5,
    EFA_TOO_LONG = 6,
    EFA_BAD_REMOTE_KEY = 7,
    EFA_NO_QUEUE_PAIR = 9,
    EFA_NO_RECEIVE = 10,
    EFA_SHORT_RECEIVE = 11,
    EFA_UNRESPONSIVE = 13,
    EFA_UNKNOWN_PEER = 14,
    EFA_UNREACHABLE = 15,
    EFA_FEATURE_MISMATCH = 18,
    EFA_UNRESPONSIVE_AFTER_HANDSHAKE = 4124,
    EFA_UNRESPONSIVE_BEFORE_HANDSHAKE = 4126,
};
enum efa_error efa_error_of(const struct efa_op *op, enum sim_failure failure);
int efa_fi_errno(int error);
const char *efa_error_text(int error);

#endif
