/* SPDX-License-Identifier: Apache-2.0 */
/* An endpoint's life, after [efa_ep.c] and [efa_base_ep.c]. */
#include <stdlib.h>

#include "simfabric/efa/efa.h"

static struct efa_endpoint *endpoint_of(struct fid *fid)
{
    return IR_CONTAINER(fid, struct efa_endpoint, fid);
}

/* In 2.3.1 and 2.4, efa_cq_poll_ibv_cq then looks up the queue pair that has gone. [efa_cq.c] */
static bool closing_would_crash(const struct efa_endpoint *endpoint)
{
    return endpoint->direct && !efa_is_before(endpoint->domain, 2, 3) &&
           efa_is_before(endpoint->domain, 2, 5) &&
           (endpoint->tx_cq->error_announced || endpoint->rx_cq->error_announced);
}

/* Destroying a queue pair cancels what it had posted, and nothing of that is reported. */
static void destroy_queue_pair(struct efa_endpoint *endpoint)
{
    struct sim_transfer *transfer;
    struct efa_op *op, *next;
    struct efa_ops cancelled = TAILQ_HEAD_INITIALIZER(cancelled);

    if (closing_would_crash(endpoint))
        efa_violate("closed an endpoint while a read of its queue had stopped at an error");
    TAILQ_FOREACH(transfer, &endpoint->port->transfers, in_port) {
        op = transfer->rma.context;
        TAILQ_INSERT_TAIL(&cancelled, op, in_queue);
    }
    TAILQ_CONCAT(&cancelled, &endpoint->receives, in_queue);
    TAILQ_CONCAT(&cancelled, &endpoint->given_up, in_queue);
    efa_turn_away_waiting(endpoint);
    endpoint->port->owner = NULL;
    sim_close_port(&endpoint->port->base);
    TAILQ_FOREACH_SAFE(op, &cancelled, in_queue, next)
        efa_free_op(op);
    efa_drain_completions(endpoint->tx_cq, endpoint);
    efa_drain_completions(endpoint->rx_cq, endpoint);
}

#define UNBIND(bound) ((bound) ? (void)(bound)->object.users-- : (void)0)

static int close_endpoint(struct fid *fid)
{
    EFA_CALL;
    struct efa_endpoint *endpoint = endpoint_of(fid);

    if (endpoint->port)
        destroy_queue_pair(endpoint);
    if (endpoint->eq)
        TAILQ_REMOVE(&endpoint->eq->endpoints, endpoint, in_eq);
    UNBIND(endpoint->eq);
    UNBIND(endpoint->av);
    UNBIND(endpoint->tx_cq);
    UNBIND(endpoint->rx_cq);
    TAILQ_REMOVE(&endpoint->domain->endpoints, endpoint, in_domain);
    efa_close_object(&endpoint->object, "an endpoint");
    free(endpoint);
    return 0;
}

static int bind_cq(struct efa_endpoint *endpoint, struct efa_cq *cq, uint64_t flags)
{
    if (!flags || flags & ~(FI_TRANSMIT | FI_RECV))
        return -FI_EBADFLAGS;
    if (cq->domain != endpoint->domain || (flags & FI_TRANSMIT && endpoint->tx_cq) ||
        (flags & FI_RECV && endpoint->rx_cq))
        return efa_violate("bound a second completion queue, or one of another domain");
    if (flags & FI_TRANSMIT)
        endpoint->tx_cq = cq;
    if (flags & FI_RECV)
        endpoint->rx_cq = cq;
    cq->object.users += (unsigned)__builtin_popcountll(flags);
    return 0;
}

static int bind_av(struct efa_endpoint *endpoint, struct efa_av *av)
{
    if (endpoint->av || av->domain != endpoint->domain)
        return efa_violate("bound a second address vector, or one of another domain");
    endpoint->av = av;
    av->object.users++;
    return 0;
}

static int bind_eq(struct efa_endpoint *endpoint, struct efa_eq *eq)
{
    if (endpoint->eq)
        return efa_violate("bound a second event queue");
    endpoint->eq = eq;
    eq->object.users++;
    TAILQ_INSERT_TAIL(&eq->endpoints, endpoint, in_eq);
    return 0;
}

static int bind_to_endpoint(struct fid *fid, struct fid *bound, uint64_t flags)
{
    EFA_CALL;
    struct efa_endpoint *endpoint = endpoint_of(fid);

    if (endpoint->port)
        return efa_violate("bound something to an endpoint after enabling it");
    switch (bound->fclass) {
    case FI_CLASS_CQ:
        return bind_cq(endpoint, IR_CONTAINER(bound, struct efa_cq, fid), flags);
    case FI_CLASS_AV:
        return bind_av(endpoint, IR_CONTAINER(bound, struct efa_av, fid));
    case FI_CLASS_EQ:
        return bind_eq(endpoint, IR_CONTAINER(bound, struct efa_eq, fid));
    default:
        return -FI_EINVAL;
    }
}

/* Only for the world's observers and hooks, which tell ports apart by what they are for. */
static enum ir_role role_of(const struct efa_endpoint *endpoint)
{
    uint64_t writes = endpoint->caps & (FI_WRITE | FI_REMOTE_WRITE);

    return writes == FI_WRITE ? IR_OUT : writes == FI_REMOTE_WRITE ? IR_IN : IR_CONTROL;
}

static bool has_queue_pair(const struct sim_port *port, uint16_t number)
{
    const struct sim_port *other;
    struct efa_address address;

    TAILQ_FOREACH(other, &port->rank->ports, in_rank) {
        memcpy(&address, other->base.address.bytes, sizeof(address));
        if (other != port && other->front && other->nic == port->nic && address.qpn == number)
            return true;
    }
    return false;
}

/* Queue pair numbers come back, and a random qkey of 31 bits tells their lives apart. */
static void give_address(struct sim_port *port)
{
    const uint32_t host[] = {port->rank->number, (uint32_t)port->nic, sim_nic_of(port)->addresses};
    struct efa_address address = {.gid = {0xfe, 0x80}, .qkey = (uint32_t)(sim_random() >> 33)};

    memcpy(address.gid + sizeof(address.gid) - sizeof(host), host, sizeof(host));
    while (has_queue_pair(port, address.qpn))
        address.qpn++;
    HASH_DEL(sim.ports, port);
    memcpy(port->base.address.bytes, &address, sizeof(address));
    HASH_ADD(hh, sim.ports, base.address.bytes, sizeof(address), port);
}

/*
 * efa_rdm_ep_update_shm takes shm from the whole domain, and leaves the shm queues of its other
 * endpoints with nothing to bind to. [rdm/efa_rdm_ep_fiops.c]
 */
static int settle_shm(struct efa_endpoint *endpoint)
{
    struct efa_domain *domain = endpoint->domain;

    if (!domain->has_shm || efa_allows_shm(endpoint))
        return 0;
    domain->has_shm = false;
    if (domain->queues > 1U + (endpoint->tx_cq != endpoint->rx_cq))
        return efa_violate("closed a domain's shm under another endpoint's completion queue");
    return 0;
}

static int enable(struct efa_endpoint *endpoint)
{
    struct sim_port *keyring = endpoint->domain->keyring;
    struct ir_port *port;
    struct ir_cause why;

    if (endpoint->port || !endpoint->av || !endpoint->tx_cq || !endpoint->rx_cq)
        return efa_violate(
            "enabled an endpoint twice, or with no address vector or completion queue");
    if (!endpoint->eq) /* an internal error would abort the process */
        return efa_violate("enabled an endpoint with no event queue");
    if (settle_shm(endpoint))
        return -FI_EINVAL;
    ir_status status = sim_open_port(keyring->rank, keyring->nic, role_of(endpoint), &port, &why);
    if (status)
        return status == IR_EXHAUSTED ? -FI_ENOMEM : -FI_ENETDOWN;

    endpoint->port = sim_port(port);
    endpoint->port->front = &efa_front;
    endpoint->port->owner = endpoint;
    endpoint->port->keyring = keyring;
    give_address(endpoint->port);
    return 0;
}

static int control_endpoint(struct fid *fid, int command, void *argument)
{
    EFA_CALL;

    (void)argument;
    return command == FI_ENABLE ? enable(endpoint_of(fid)) : -FI_ENOSYS;
}

static int get_name(struct fid *fid, void *address, size_t *length)
{
    EFA_CALL;
    const struct sim_port *port = endpoint_of(fid)->port;
    size_t room = *length;

    if (!port)
        return efa_violate("asked for an endpoint's address before enabling it");
    *length = port->base.address.length;
    if (room < *length)
        return -FI_ETOOSMALL;
    memcpy(address, port->base.address.bytes, *length);
    return 0;
}

static struct fi_ops endpoint_fid_ops = {.size = sizeof(endpoint_fid_ops),
                                         .close = close_endpoint,
                                         .bind = bind_to_endpoint,
                                         .control = control_endpoint,
                                         EFA_UNMODELLED(fi_ops, ops_open)};

static struct fi_ops_cm cm_ops = {
    .size = sizeof(cm_ops), .getname = get_name, EFA_UNMODELLED(fi_ops_cm, setname)};

int efa_open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **out,
                      void *context)
{
    EFA_CALL;
    struct efa_domain *domain = IR_CONTAINER(fid, struct efa_domain, fid);

    if (info->tx_attr->size > EFA_TX_DEPTH || info->rx_attr->size > EFA_RX_DEPTH)
        return efa_violate("asked for deeper queues than the device has");

    struct efa_endpoint *endpoint = sim_alloc(sizeof(*endpoint));
    *endpoint = (struct efa_endpoint){.fid = {.fid = {FI_CLASS_EP, context, &endpoint_fid_ops},
                                              .ops = &efa_option_ops,
                                              .cm = &cm_ops,
                                              .msg = &efa_msg_ops,
                                              .rma = &efa_rma_ops},
                                      .domain = domain,
                                      .caps = info->caps,
                                      .mode = info->mode,
                                      .direct = domain->fabric->direct,
                                      .orders_sends = info->tx_attr->msg_order & FI_ORDER_SAS,
                                      .tx_depth = info->tx_attr->size,
                                      .rx_depth = info->rx_attr->size};
    efa_open_object(&endpoint->object, &domain->object);
    efa_default_options(endpoint);
    TAILQ_INIT(&endpoint->receives);
    TAILQ_INIT(&endpoint->given_up);
    TAILQ_INIT(&endpoint->waiting);
    TAILQ_INSERT_TAIL(&domain->endpoints, endpoint, in_domain);
    *out = &endpoint->fid;
    return 0;
}
