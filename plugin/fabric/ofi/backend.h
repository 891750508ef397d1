/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of the libfabric back end share. */
#ifndef IR_FABRIC_OFI_BACKEND_H
#define IR_FABRIC_OFI_BACKEND_H

#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "plugin/base/containers.h"
#include "plugin/base/lock.h"
#include "plugin/base/log.h"
#include "plugin/base/pool.h"
#include "plugin/fabric/fabric.h"
#include "plugin/fabric/ofi/library.h"
#include "plugin/fabric/ofi/providers.h"
#include "plugin/fabric/ofi/shm.h"

#define OFI_CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

struct ofi_keeper {
    pthread_t thread;
    sem_t wake;           /* it has no lock that a signal could leave held, for exit to wait on */
    ir_keeper_turn *turn; /* NULL while there is no thread */
    void *argument;
    atomic_bool stopping;
};

struct ofi_domain {
    struct fid_fabric *fabric;
    struct fid_domain *fid;
    unsigned users;
    struct ofi_domain **shared; /* where others find it, or NULL */
};

struct ofi_nic_state {
    atomic_uint moves;         /* how often its address has changed */
    struct ofi_domain *domain; /* that its ports share, if any */
};

struct ofi_fabric {
    struct ir_fabric base;
    struct ir_fabric_ops ops;       /* with the data path that suits the provider */
    struct ir_fabric_ops unchecked; /* what `ops` wraps under a memory checker */
    const struct ir_log *log;
    struct ir_ofi_library library;
    const struct ir_ofi_provider *provider;
    struct fi_info *infos; /* listed once: a NIC that is down would be missing from a new list */
    struct ir_nic *nics;   /* one for each of `infos`, then those that libfabric left out */
    size_t nic_count;
    struct ofi_nic_state *states; /* one for each NIC */
    unsigned options;             /* the set of efa.c's that the provider accepts */
    pthread_mutex_t domain_lock;
    pthread_mutex_t linger_lock;
    struct ofi_port *lingering;
    pthread_mutex_t address_lock; /* of those in `infos`, which the keeper changes */
    atomic_uint_fast64_t
        next_key; /* no key is used twice, so one from a closed port opens nothing */
    struct ofi_keeper keeper;
    struct shm_home shm;
};

struct ofi_peer {
    struct ir_peer base;
    UT_hash_handle hh;
    fi_addr_t entry;
    unsigned users;   /* inserts that are not yet removed */
    unsigned posted;  /* operations that the provider holds */
    size_t rma_bytes; /* in those that are writes or reads */
    struct shm_peer shm;
};

struct ofi_region {
    struct ir_region base;
    TAILQ_ENTRY(ofi_region) in_port;
    struct fid_mr *mr;
    void *descriptor;
};

enum ofi_op_kind {
    OFI_IDLE,
    OFI_RECEIVE,
    OFI_SEND,
    OFI_RMA,
    OFI_SILENT_WRITE, /* to be followed by its notice */
};

struct ofi_op {
    struct fi_context2 scratch; /* the provider's, and what its completion points at */
    TAILQ_ENTRY(ofi_op) in_queue;
    enum ofi_op_kind kind; /* this and the next outlive a free: see init_ops */
    void *descriptor;      /* of `packet` */
    struct ir_rma rma;     /* a send uses peer and length */
    _Alignas(64) char packet[];
};
TAILQ_HEAD(ofi_ops, ofi_op);

struct ofi_receives {
    struct ofi_ops unposted;
    struct ofi_ops waiting; /* on sockets: in the order of their posts */
    size_t overtaken;       /* posted, and in neither list */
    size_t count;
    size_t room;          /* of each */
    bool taken_by_writes; /* as on efa-direct */
};

struct ofi_port {
    struct ir_port base;
    struct ofi_fabric *owner;
    enum ir_role role;
    size_t nic;
    unsigned moves; /* its NIC's, when it was opened */
    struct fi_info *info;
    struct ofi_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_eq *eq; /* NULL unless the provider needs one */
    struct fid_ep *ep;
    size_t cq_entries;
    bool data_carries_length; /* see post.c */
    unsigned polls;
    bool crowded;          /* it has been said that its peers could overrun `cq` */
    const char *complaint; /* the last that came through `eq` */
    pthread_t closer;      /* see linger.c */
    struct ofi_port *next_lingering;

    struct ofi_peer *peers; /* oldest first */
    size_t peers_in_use;
    TAILQ_HEAD(, ofi_region) regions;
    atomic_size_t region_count;
    struct ofi_slab *slabs;
    struct ir_lock keys; /* see ofi_lock_keys */

    /* Operations outlive the queue that may still name them. */
    struct ir_pool rma_ops, packet_ops;
    size_t retired_ops;
    struct ofi_receives receives;
    struct ofi_ops unposted_notices;
    struct shm_port shm;
};

static inline struct ofi_fabric *ofi_fabric(struct ir_fabric *fabric)
{
    return IR_CONTAINER(fabric, struct ofi_fabric, base);
}

static inline struct ofi_port *ofi_port(struct ir_port *port)
{
    return IR_CONTAINER(port, struct ofi_port, base);
}

static inline struct ofi_peer *ofi_peer(struct ir_peer *peer)
{
    return IR_CONTAINER(peer, struct ofi_peer, base);
}

static inline struct ofi_region *ofi_region(struct ir_region *region)
{
    return IR_CONTAINER(region, struct ofi_region, base);
}

static inline void ofi_free_op(struct ir_pool *pool, struct ofi_op *op)
{
    op->kind = OFI_IDLE;
    ir_pool_give(pool, op);
}

static inline bool ofi_may_linger(const struct ofi_port *port)
{
    return port->role == IR_IN && port->owner->provider->may_emulate;
}

/*
 * libfabric 1.17's net provider claims to be thread-safe, but a poll looks up a write's key with no
 * lock against registration, and may find another buffer's. Registering on sockets is quick.
 */
static inline void ofi_lock_keys(struct ofi_port *port)
{
    if (port->owner->provider->sockets)
        ir_lock(&port->keys);
}

static inline void ofi_unlock_keys(struct ofi_port *port)
{
    if (port->owner->provider->sockets)
        ir_unlock(&port->keys);
}

/* errors.c: describes a call's result, which is 0 or a negated errno, naming any limit it met. */
IR_RARE ir_status ir_ofi_check(const struct ofi_fabric *fabric, const char *call, ssize_t result,
                               struct ir_cause *why);

/* The same for an error that a queue reports. `of_a_peer` says that the port itself is sound. */
struct ir_ofi_error ir_ofi_explain(const struct ofi_fabric *fabric, int error, int provider_error);
void ir_ofi_condemn(struct ofi_port *port, const struct ir_ofi_error *error);
/* Reads the event queue, which has the errors that belong to no operation of ours. */
IR_RARE void ir_ofi_poll_events(struct ofi_port *port);

/* addresses.c */
void ir_ofi_follow_addresses(struct ofi_fabric *fabric);

/* domain.c */
ir_status ir_ofi_open_domain(struct ofi_fabric *fabric, struct fi_info *info,
                             struct ofi_domain **domain, struct ir_cause *why);
ir_status ir_ofi_join_domain(struct ofi_port *port, struct ir_cause *why);
void ir_ofi_leave_domain(struct ofi_fabric *fabric, struct ofi_domain *domain);

/* efa.c */
ir_status ir_efa_find(struct ofi_fabric *fabric, const char *name, struct ir_cause *why);
ir_status ir_efa_survey(struct ofi_fabric *fabric, struct ir_cause *why); /* completes the caps */
void ir_efa_narrow(const struct ofi_port *port); /* its info, to what its role needs */
ir_status ir_efa_set_options(const struct ofi_port *port, struct ir_cause *why);
bool ir_efa_guards_queues(const struct ofi_fabric *fabric); /* a write waits for a receive */
bool ir_efa_is_same_queue_pair(const struct ir_address *a, const struct ir_address *b);
void ir_efa_finish_reading(struct ofi_port *port);

/* fabric.c: what we ask of every provider, or NULL. */
struct fi_info *ir_ofi_hints(const struct ofi_fabric *fabric);

/* linger.c */
void ir_ofi_close_lingering(struct ofi_port *port); /* the fence; frees the port once it can */
void ir_ofi_await_lingering(struct ofi_fabric *fabric);

/* memory.c */
ir_status ir_ofi_register(struct ir_port *port, const struct ir_extent *extent,
                          struct ir_region **region, struct ir_cause *why);
void ir_ofi_deregister(struct ir_port *port, struct ir_region *region);
void ir_ofi_deregister_all(struct ofi_port *port);
ir_status ir_ofi_take_packet(struct ofi_port *port, struct ofi_op **op, struct ir_cause *why);
void ir_ofi_free_slabs(struct ofi_port *port);

/* nics.c */
const void *ir_ofi_host(const struct sockaddr *address); /* its IP address */
enum ir_nic_family ir_ofi_family(const struct sockaddr *address);
ir_status ir_ofi_describe_nics(struct ofi_fabric *fabric, struct ir_cause *why);

/* port.c */
ir_status ir_ofi_create_endpoint(const struct ofi_fabric *fabric, const struct ofi_domain *domain,
                                 struct fi_info *info, struct fid_ep **ep, struct ir_cause *why);
ir_status ir_ofi_open_port(struct ir_fabric *fabric, size_t nic, unsigned rail, enum ir_role role,
                           struct ir_port **port, struct ir_cause *why);
void ir_ofi_close_port(struct ir_port *port);
void ir_ofi_free_port(struct ofi_port *port);

/* peers.c */
ir_status ir_ofi_insert(struct ir_port *port, const struct ir_address *address,
                        struct ir_peer **peer, struct ir_cause *why);
void ir_ofi_remove(struct ir_port *port, struct ir_peer *peer);
ir_status ir_ofi_enter_in_table(struct ofi_port *port, struct ofi_peer *peer, const void *name,
                                struct ir_cause *why);
IR_RARE void ir_ofi_drop_if_unused(struct ofi_port *port, struct ofi_peer *peer);
void ir_ofi_free_peers(struct ofi_port *port);

/* receives.c */
void ir_ofi_init_receives(struct ofi_port *port);
ir_status ir_ofi_stock_receives(struct ofi_port *port, struct ir_cause *why);
bool ir_ofi_repost_receives(struct ofi_port *port); /* false if the provider takes no more */
void ir_ofi_end_receive(struct ofi_port *port, struct ofi_op *op);
void ir_ofi_end_landing(struct ofi_port *port, void *context); /* of a peer's write */

/* poll.c and post.c: the seam's data path, and its forms for sockets, rxm and shm. */
typedef size_t ofi_poll_call(struct ir_port *port, struct ir_event *events, size_t capacity);
typedef ir_status ofi_send_call(struct ir_port *port, struct ir_peer *peer, const void *packet,
                                size_t length, struct ir_cause *why);
typedef ir_status ofi_rma_call(struct ir_port *port, const struct ir_rma *rma,
                               struct ir_cause *why);
ofi_poll_call ir_ofi_poll, ir_ofi_poll_sockets, ir_ofi_poll_shm, ir_ofi_poll_checked;
ofi_send_call ir_ofi_send, ir_ofi_send_shm, ir_ofi_send_checked;
ofi_rma_call ir_ofi_write, ir_ofi_write_silently, ir_ofi_write_shm, ir_ofi_read, ir_ofi_read_shm;
ssize_t ir_ofi_post_notice(struct ofi_port *port, struct ofi_op *op); /* of a silent write */

/* sockets.c: frees the port, and the sockets that the provider would leave behind. */
void ir_ofi_free_socket_port(struct ofi_port *port);

/* system.c */
uint64_t ir_ofi_now(struct ir_fabric *fabric);
void ir_ofi_pause(struct ir_fabric *fabric, uint64_t nanoseconds);
uint64_t ir_ofi_random(struct ir_fabric *fabric);
int ir_ofi_start_thread(pthread_t *thread, void *(*run)(void *), void *argument); /* an errno */
bool ir_ofi_join_thread(pthread_t thread, uint64_t deadline);
ir_status ir_ofi_start_keeper(struct ir_fabric *fabric, ir_keeper_turn *turn, void *argument,
                              struct ir_cause *why);
void ir_ofi_wake_keeper(struct ir_fabric *fabric);
void ir_ofi_stop_keeper(struct ir_fabric *fabric);

#endif
