/* SPDX-License-Identifier: Apache-2.0 */
/* A port's life, and the memory registered on it. */
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "plugin/fabric/ofi/backend.h"

/* Evaluates to a failure of the named libfabric call, for `port` and `why` in scope. */
#define CALL(function, ...) ir_ofi_check(port->owner, #function, function(__VA_ARGS__), why)

enum {
    CQ_ENTRIES = 1024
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
    port->moves = fabric->moves[nic];
    port->info = fabric->library.dupinfo(info);
    pthread_mutex_unlock(&fabric->address_lock);
    if (!port->info)
        return ir_no_memory(why);

    if (fabric->provider->queue_depth)
        port->info->tx_attr->size = port->info->rx_attr->size = fabric->provider->queue_depth;
    /* With virtual addresses, shm lets an initiator reach into its target with no check at all. */
    if (fabric->provider->shared_memory)
        port->info->domain_attr->mr_mode &= ~FI_MR_VIRT_ADDR;
    return IR_OK;
}

static ir_status open_queues(struct ofi_port *port, struct ir_cause *why)
{
    struct fi_av_attr av = {.type = FI_AV_TABLE};
    struct fi_cq_attr cq = {
        .size = CQ_ENTRIES, .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_NONE};
    int result = port->owner->library.fabric(port->info->fabric_attr, &port->fabric, NULL);
    ir_status status = ir_ofi_check(port->owner, "fi_fabric", result, why);

    if (!status)
        status = CALL(fi_domain, port->fabric, port->info, &port->domain, NULL);
    if (!status)
        status = CALL(fi_av_open, port->domain, &av, &port->av, NULL);
    if (!status)
        status = CALL(fi_cq_open, port->domain, &cq, &port->cq, NULL);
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

static ir_status open_endpoint(struct ofi_port *port, struct ir_cause *why)
{
    bool shared_memory = port->owner->provider->shared_memory;
    struct ir_ofi_signals signals;

    ir_ofi_save_signals(&signals);
    ir_status status = CALL(fi_endpoint, port->domain, port->info, &port->ep, NULL);
    ir_ofi_restore_signals(&signals);

    if (!status)
        status = CALL(fi_ep_bind, port->ep, &port->av->fid, 0);
    if (!status)
        status = CALL(fi_ep_bind, port->ep, &port->cq->fid, FI_TRANSMIT | FI_RECV);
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
    TAILQ_INIT(&port->busy_peers);
    TAILQ_INIT(&port->regions);
    TAILQ_INIT(&port->unposted_receives);
    TAILQ_INIT(&port->unposted_notices);
    ir_pool_init(&port->rma_ops, sizeof(struct ofi_op));
    ir_pool_init(&port->packet_ops, sizeof(struct ofi_op) + fabric->caps.max_packet);

    ir_status status = copy_info(port, nic, why);
    if (!status)
        status = open_queues(port, why);
    if (!status)
        status = open_endpoint(port, why);
    if (!status && role == IR_CONTROL)
        status = ir_ofi_stock_receives(port, why);
    if (status) {
        ir_ofi_free_port(port);
        return status;
    }
    *out = &port->base;
    return IR_OK;
}

#define CLOSE_IF_OPEN(object) ((object) ? fi_close(&(object)->fid) : 0)

/* No poll may come between these steps: on sockets it could still place bytes, or crash. */
void ir_ofi_free_port(struct ofi_port *port)
{
    struct ofi_region *region, *next;

    CLOSE_IF_OPEN(port->ep);
    TAILQ_FOREACH_SAFE(region, &port->regions, in_port, next)
        ir_ofi_deregister(&port->base, &region->base);
    CLOSE_IF_OPEN(port->av);
    CLOSE_IF_OPEN(port->cq);
    CLOSE_IF_OPEN(port->domain);
    CLOSE_IF_OPEN(port->fabric);

    ir_ofi_free_peers(port);
    if (port->shm.guard)
        ir_shm_free_port(port);
    if (port->info)
        port->owner->library.freeinfo(port->info);
    ir_pool_destroy(&port->rma_ops);
    ir_pool_destroy(&port->packet_ops);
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
    else
        ir_ofi_free_port(port);
}

static uint64_t fresh_key(struct ofi_port *port)
{
    size_t bytes = ir_min(ir_max(port->info->domain_attr->mr_key_size, 1), sizeof(uint64_t));

    /* All ones means "no key". */
    return atomic_fetch_add(&port->owner->next_key, 1) % ir_first_bits(8 * (unsigned)bytes);
}

ir_status ir_ofi_register(struct ir_port *base_port, const struct ir_extent *extent,
                          struct ir_region **out, struct ir_cause *why)
{
    static const uint64_t access[IR_ROLES] = {
        [IR_CONTROL] = FI_READ | FI_REMOTE_READ,
        [IR_IN] = FI_REMOTE_WRITE,
        [IR_OUT] = FI_WRITE,
    };
    struct ofi_port *port = ofi_port(base_port);
    struct ofi_region *region = calloc(1, sizeof(*region));

    if (!region)
        return ir_no_memory(why);
    ofi_lock_keys(port);
    ir_status status = CALL(fi_mr_reg, port->domain, extent->base, extent->length,
                            access[port->role], 0, fresh_key(port), 0, &region->mr, NULL);
    ofi_unlock_keys(port);
    if (status) {
        free(region);
        return status;
    }
    region->base.key = fi_mr_key(region->mr);
    if (port->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
        region->base.base = (uintptr_t)extent->base;
    TAILQ_INSERT_TAIL(&port->regions, region, in_port);
    *out = &region->base;
    return IR_OK;
}

void ir_ofi_deregister(struct ir_port *port, struct ir_region *base)
{
    struct ofi_region *region = ofi_region(base);

    TAILQ_REMOVE(&ofi_port(port)->regions, region, in_port);
    ofi_lock_keys(ofi_port(port));
    fi_close(&region->mr->fid);
    ofi_unlock_keys(ofi_port(port));
    free(region);
}
