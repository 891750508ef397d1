/* SPDX-License-Identifier: Apache-2.0 */
/* A port's life. */
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "plugin/fabric/ofi/backend.h"

/* Evaluates to a failure of the named libfabric call, for `port` and `why` in scope. */
#define CALL(function, ...) ir_ofi_check(port->owner, #function, function(__VA_ARGS__), why)

enum {
    CQ_ENTRIES = 1024,
    MOST_CQ_ENTRIES = 1 << 16, /* the driver needs 2 MiB in one piece for this */
};

static ir_status copy_info(struct ofi_port *port, size_t nic, struct ir_cause *why)
{
    struct ofi_fabric *fabric = port->owner;
    const struct fi_info *info = fabric->infos;

    for (size_t i = 0; info && i < nic; i++)
        info = info->next;
    if (!info)
        return ir_fail(why, IR_FABRIC, "the NIC is down or has no address");
    pthread_mutex_lock(&fabric->address_lock);
    port->nic = nic;
    port->moves = fabric->states[nic].moves;
    port->info = fabric->library.dupinfo(info);
    pthread_mutex_unlock(&fabric->address_lock);
    if (!port->info)
        return ir_no_memory(why);

    if (fabric->provider->queue_depth) {
        port->info->tx_attr->size = ir_min(info->tx_attr->size, fabric->provider->queue_depth);
        port->info->rx_attr->size = ir_min(info->rx_attr->size, fabric->provider->queue_depth);
    }
    if (fabric->provider->efa)
        ir_efa_narrow(port);
    /* With virtual addresses, shm lets an initiator reach into its target with no check at all. */
    if (fabric->provider->shared_memory)
        port->info->domain_attr->mr_mode &= ~FI_MR_VIRT_ADDR;
    /* Only a flush registers memory on a control port, so there the provider needs no locks. */
    if (port->role == IR_CONTROL && fabric->provider->threadless)
        port->info->domain_attr->threading = FI_THREAD_DOMAIN;
    port->data_carries_length =
        !fabric->provider->shared_memory && info->domain_attr->cq_data_size >= sizeof(uint64_t);
    port->receives.taken_by_writes = info->mode & FI_RX_CQ_DATA;
    return IR_OK;
}

/* Nothing tells how large a queue the device allows, but that it refuses a larger one. */
static ir_status open_completion_queue(struct ofi_port *port, struct ir_cause *why)
{
    size_t least = CQ_ENTRIES, most = CQ_ENTRIES;
    int result;

    if (port->owner->provider->efa) {
        least = port->info->tx_attr->size + port->info->rx_attr->size;
        most = port->role == IR_IN ? ir_max(MOST_CQ_ENTRIES, least) : least;
    }
    for (port->cq_entries = most;; port->cq_entries = ir_max(port->cq_entries / 2, least)) {
        struct fi_cq_attr attr = {
            .size = port->cq_entries, .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_NONE};
        result = fi_cq_open(port->domain->fid, &attr, &port->cq, NULL);
        if (!result || port->cq_entries == least)
            return ir_ofi_check(port->owner, "fi_cq_open", result, why);
    }
}

static ir_status open_queues(struct ofi_port *port, struct ir_cause *why)
{
    struct fi_av_attr av = {.type = FI_AV_TABLE};
    struct fi_eq_attr eq = {.wait_obj = FI_WAIT_NONE};
    ir_status status = ir_ofi_join_domain(port, why);

    if (!status)
        status = CALL(fi_av_open, port->domain->fid, &av, &port->av, NULL);
    /* With no event queue to tell of an error, EFA aborts the process. */
    if (!status && port->owner->provider->efa)
        status = CALL(fi_eq_open, port->domain->fabric, &eq, &port->eq, NULL);
    if (!status)
        status = open_completion_queue(port, why);
    return status;
}

static ir_status learn_address(struct ofi_port *port, struct ir_cause *why)
{
    size_t length = IR_ADDRESS_MAX;
    int result = fi_getname(&port->ep->fid, port->base.address.bytes, &length);

    if (result == -FI_ETOOSMALL)
        return ir_fail(why, IR_FABRIC, "the provider's addresses take %zu bytes; the limit is %d",
                       length, IR_ADDRESS_MAX);
    port->base.address.length = (uint8_t)length;
    return ir_ofi_check(port->owner, "fi_getname", result, why);
}

/* shm installs signal handlers here, also as a part of the efa fabric. */
ir_status ir_ofi_create_endpoint(const struct ofi_fabric *fabric, const struct ofi_domain *domain,
                                 struct fi_info *info, struct fid_ep **ep, struct ir_cause *why)
{
    struct ir_ofi_signals signals;

    ir_ofi_save_signals(&signals);
    int result = fi_endpoint(domain->fid, info, ep, NULL);
    ir_ofi_restore_signals(&signals);
    return ir_ofi_check(fabric, "fi_endpoint", result, why);
}

static ir_status open_endpoint(struct ofi_port *port, struct ir_cause *why)
{
    bool shared_memory = port->owner->provider->shared_memory;
    ir_status status =
        ir_ofi_create_endpoint(port->owner, port->domain, port->info, &port->ep, why);

    if (!status)
        status = CALL(fi_ep_bind, port->ep, &port->av->fid, 0);
    if (!status)
        status = CALL(fi_ep_bind, port->ep, &port->cq->fid, FI_TRANSMIT | FI_RECV);
    if (!status && port->eq)
        status = CALL(fi_ep_bind, port->ep, &port->eq->fid, 0);
    if (!status)
        status = ir_efa_set_options(port, why);
    if (!status && shared_memory)
        status = ir_shm_name_port(port, why);
    if (!status)
        status = CALL(fi_enable, port->ep);
    if (status)
        return status;
    if (!shared_memory)
        return learn_address(port, why);
    ir_shm_release_padding(&port->shm.name);
    return IR_OK;
}

/* A failure that is reported twice finds a freed operation, and must see that it is idle. */
static void init_ops(struct ir_pool *pool, size_t room)
{
    size_t first = offsetof(struct ofi_op, kind);

    ir_pool_init(pool, sizeof(struct ofi_op) + room);
    ir_pool_keep(pool, first, offsetof(struct ofi_op, rma) - first);
}

ir_status ir_ofi_open_port(struct ir_fabric *fabric, size_t nic, unsigned rail, enum ir_role role,
                           struct ir_port **out, struct ir_cause *why)
{
    struct ofi_port *port = calloc(1, sizeof(*port));

    (void)rail;
    if (!port)
        return ir_no_memory(why);
    port->owner = ofi_fabric(fabric);
    port->role = role;
    port->keys = (struct ir_lock)IR_LOCK_INITIALIZER;
    TAILQ_INIT(&port->regions);
    TAILQ_INIT(&port->unposted_notices);
    init_ops(&port->rma_ops, 0);
    ir_ofi_init_receives(port);
    init_ops(&port->packet_ops, port->receives.room);

    ir_status status = copy_info(port, nic, why);
    if (!status)
        status = open_queues(port, why);
    if (!status)
        status = open_endpoint(port, why);
    if (!status)
        status = ir_ofi_stock_receives(port, why);
    if (status) {
        ir_ofi_free_port(port);
        return status;
    }
    *out = &port->base;
    return IR_OK;
}

/* No poll may come between these steps: on sockets it could still place bytes, or crash. */
void ir_ofi_free_port(struct ofi_port *port)
{
    if (port->ep && port->owner->provider->efa)
        ir_efa_finish_reading(port);
    OFI_CLOSE(port->ep);
    ir_ofi_deregister_all(port);
    OFI_CLOSE(port->av);
    OFI_CLOSE(port->cq);
    OFI_CLOSE(port->eq);
    ir_pool_destroy(&port->rma_ops);
    ir_pool_destroy(&port->packet_ops);
    ir_ofi_free_slabs(port);
    if (port->domain)
        ir_ofi_leave_domain(port->owner, port->domain);

    ir_ofi_free_peers(port);
    if (port->shm.guard)
        ir_shm_free_port(port);
    if (port->info)
        port->owner->library.freeinfo(port->info);
    free(port);
}

void ir_ofi_close_port(struct ir_port *base)
{
    struct ofi_port *port = ofi_port(base);
    const struct ir_ofi_provider *provider = port->owner->provider;

    if (provider->shared_memory)
        ir_shm_retire_port(port);
    else if (provider->sockets && port->role != IR_OUT)
        ir_ofi_free_socket_port(port);
    else if (ofi_may_linger(port))
        ir_ofi_close_lingering(port);
    else
        ir_ofi_free_port(port);
}
