/* SPDX-License-Identifier: Apache-2.0 */
/* Opens the back end: picks a provider and works out what it can do. */
#include "plugin/fabric/ofi/ofi.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/fabric/ofi/backend.h"

static size_t list_nics(struct ir_fabric *base, const struct ir_nic **nics)
{
    *nics = ofi_fabric(base)->nics;
    return ofi_fabric(base)->nic_count;
}

static void abandon(struct ir_fabric *base)
{
    ir_ofi_await_lingering(ofi_fabric(base));
    if (ofi_fabric(base)->provider->shared_memory)
        ir_shm_remove_own_files(&ofi_fabric(base)->shm);
}

static void close_fabric(struct ir_fabric *base)
{
    struct ofi_fabric *fabric = ofi_fabric(base);

    ir_ofi_await_lingering(fabric);
    if (fabric->shm.open)
        ir_shm_close(fabric);
    if (fabric->infos)
        fabric->library.freeinfo(fabric->infos);
    free(fabric->nics);
    free(fabric->states);
    free(fabric);
    /* 1.17 leaks a little with each port, which keeps the freed pools round it from going back. */
    malloc_trim(0);
}

static const struct ir_fabric_ops ops = {
    .list_nics = list_nics,
    .open_port = ir_ofi_open_port,
    .close_port = ir_ofi_close_port,
    .insert_address = ir_ofi_insert,
    .remove_address = ir_ofi_remove,
    .register_memory = ir_ofi_register,
    .deregister_memory = ir_ofi_deregister,
    .send = ir_ofi_send,
    .write = ir_ofi_write,
    .read = ir_ofi_read,
    .poll = ir_ofi_poll,
    .now = ir_ofi_now,
    .pause = ir_ofi_pause,
    .random = ir_ofi_random,
    .start_keeper = ir_ofi_start_keeper,
    .wake_keeper = ir_ofi_wake_keeper,
    .stop_keeper = ir_ofi_stop_keeper,
    .abandon = abandon,
    .close = close_fabric,
};

/* Once, so that no provider pays on each call for another's needs. */
static void choose_data_path(const struct ir_ofi_provider *provider, struct ir_fabric_ops *chosen)
{
    if (provider->sockets)
        chosen->poll = ir_ofi_poll_sockets;
    if (provider->notifies_apart)
        chosen->write = ir_ofi_write_silently;
    if (provider->shared_memory) {
        chosen->send = ir_ofi_send_shm;
        chosen->write = ir_ofi_write_shm;
        chosen->read = ir_ofi_read_shm;
        chosen->poll = ir_ofi_poll_shm;
    }
}

static void check_data_path(struct ofi_fabric *fabric)
{
    fabric->unchecked = fabric->ops;
    fabric->ops.send = ir_ofi_send_checked;
    fabric->ops.poll = ir_ofi_poll_checked;
}

struct fi_info *ir_ofi_hints(const struct ofi_fabric *fabric)
{
    struct fi_info *hints = fabric->library.dupinfo(NULL);

    if (!hints)
        return NULL;
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->domain_attr->cq_data_size = sizeof(uint32_t);
    hints->domain_attr->threading = FI_THREAD_SAFE; /* registration overlaps the data path */
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    return hints;
}

/* EFA is asked apart: the modes that it needs would change what the others offer. */
static ir_status find_provider(struct ofi_fabric *fabric, const char *name, struct ir_cause *why)
{
    ir_status status = ir_efa_find(fabric, name, why);

    if (status != IR_INVALID)
        return status;
    struct fi_info *hints = ir_ofi_hints(fabric);
    if (!hints)
        return ir_no_memory(why);
    status = ir_ofi_find(&fabric->library, IR_OFI_API, name, hints, &fabric->infos, why);
    fabric->library.freeinfo(hints);
    return status;
}

static void describe_provider(struct ofi_fabric *fabric)
{
    const char *name = ir_ofi_name(fabric->infos);
    const struct ir_ofi_provider *provider = ir_ofi_provider(fabric->infos);
    struct ir_fabric_caps *caps = &fabric->base.caps;
    size_t largest = fabric->infos->ep_attr->max_msg_size;
    uint32_t version = fabric->library.version();

    fabric->provider = provider;
    *caps = (struct ir_fabric_caps){
        .ip_interfaces = provider->sockets,
        .connections = provider->sockets || provider->numbers_sends,
        .dear_packets = provider->sockets,
        .aws_nics = provider->efa,
        .no_gpu_memory = "only EFA reaches it, and NCCL stages through the host elsewhere",
        .max_packet = ir_min(provider->max_packet, largest),
        .max_write = ir_min(IR_MAX_MESSAGE, largest),
        .stripe_bytes = ir_min(provider->stripe_bytes, largest),
        .split_bytes = provider->split_bytes,
        .latency_us = provider->latency_us,
    };
    snprintf(caps->protocol, sizeof(caps->protocol), "%s", name);
    snprintf(caps->provider, sizeof(caps->provider), "%s (libfabric %u.%u)", name,
             FI_MAJOR(version), FI_MINOR(version));
}

ir_status ir_ofi_open(const char *provider, const struct ir_log *log, struct ir_fabric **out,
                      struct ir_cause *why)
{
    struct ofi_fabric *fabric = calloc(1, sizeof(*fabric));

    if (!fabric)
        return ir_no_memory(why);
    fabric->ops = ops;
    fabric->base.ops = &fabric->ops;
    fabric->log = log;
    fabric->address_lock = fabric->domain_lock = fabric->linger_lock =
        (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    fabric->next_key = ir_ofi_random(&fabric->base);

    ir_status status = ir_ofi_load(&fabric->library, why);
    if (!status)
        status = find_provider(fabric, provider, why);
    if (!status) {
        describe_provider(fabric);
        choose_data_path(fabric->provider, &fabric->ops);
        if (ir_checked)
            check_data_path(fabric);
        status = ir_ofi_describe_nics(fabric, why);
    }
    if (!status && fabric->provider->efa)
        status = ir_efa_survey(fabric, why);
    if (!status && fabric->provider->shared_memory)
        status = ir_shm_open(fabric, why);
    if (status) {
        close_fabric(&fabric->base);
        return status;
    }
    if (fabric->provider->efa)
        ir_info(log, "closing a port is assumed to stop late writes; `ironrail check` tries that");
    else if (!fabric->provider->fence_known)
        ir_warn(log, "provider %s is untried: closing a port is not known to stop late writes",
                fabric->base.caps.provider);
    *out = &fabric->base;
    return IR_OK;
}
