/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finding EFA, and settling its endpoint options. What they allow depends on the run-time library
 * and on the device, so each is tried once, on an endpoint that is never enabled.
 */
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "plugin/fabric/ofi/backend.h"

enum option {
    NO_CUDA_CALLS,
    NO_SHARED_MEMORY,
    WHOLE_LINES,
    WRITES_TAKE_RECEIVES,
    OPTIONS,
};

#define OPTION(id) .name = "FI_OPT_" #id, .number = OFI_OPT_##id

static const struct {
    const char *name;
    int number;
    bool value;
    const char *since;
    const char *otherwise;
} options[OPTIONS] = {
    /* A CUDA call may wait for a kernel of NCCL's that waits for us. */
    [NO_CUDA_CALLS] = {OPTION(CUDA_API_PERMITTED), false, "1.18", "GPUDirect is off"},
    /* Shared memory has none of shm.h's guards here, and a flush through it would miss the NIC. */
    [NO_SHARED_MEMORY] = {OPTION(SHARED_MEMORY_PERMITTED), false, "1.21",
                          "it is enough that endpoints are opened without FI_LOCAL_COMM"},
    [WHOLE_LINES] = {OPTION(EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES), true, "1.18",
                     "LL and LL128 depend on the instance type"},
    /* Only the stock of receives keeps a completion queue from being overrun. */
    [WRITES_TAKE_RECEIVES] = {OPTION(EFA_USE_UNSOLICITED_WRITE_RECV), false, "2.5",
                              "only its size guards a completion queue"},
};

static ir_status find(struct ofi_fabric *fabric, const char *name, bool gpu, struct fi_info **infos,
                      struct ir_cause *why)
{
    struct fi_info *hints = ir_ofi_hints(fabric);
    ir_status status;

    if (!hints)
        return ir_no_memory(why);
    hints->caps |= gpu ? FI_HMEM : 0;
    hints->mode |= FI_RX_CQ_DATA;
    hints->domain_attr->mr_mode |= FI_MR_LOCAL | (gpu ? FI_MR_HMEM : 0);
    hints->fabric_attr->prov_name = strdup("efa");
    if (hints->fabric_attr->prov_name)
        status = ir_ofi_find(&fabric->library, ir_ofi_efa_api(&fabric->library), name, hints, infos,
                             why);
    else
        status = ir_no_memory(why);
    fabric->library.freeinfo(hints);
    return status;
}

/* GPU memory does not decide between the fabrics: one offers it even where only CUDA could copy. */
ir_status ir_efa_find(struct ofi_fabric *fabric, const char *name, struct ir_cause *why)
{
    struct fi_info *with_gpu;
    struct ir_cause no_gpu;
    ir_status status = find(fabric, name, false, &fabric->infos, why);

    if (status)
        return status;
    if (!find(fabric, ir_ofi_provider(fabric->infos)->name, true, &with_gpu, &no_gpu)) {
        fabric->library.freeinfo(fabric->infos);
        fabric->infos = with_gpu;
    }
    return IR_OK;
}

static int set_option(struct fid_ep *ep, enum option option)
{
    return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, options[option].number, &options[option].value,
                     sizeof(bool));
}

static void try_option(struct ofi_fabric *fabric, struct fid_ep *ep, enum option option)
{
    int result = set_option(ep, option);

    if (!result)
        fabric->options |= IR_BIT(option);
    else if (result == -FI_ENOPROTOOPT)
        ir_info(fabric->log, "%s lacks %s, which needs libfabric %s: %s",
                fabric->base.caps.provider, options[option].name, options[option].since,
                options[option].otherwise);
    else
        ir_info(fabric->log, "%s refuses %s (%s): %s", fabric->base.caps.provider,
                options[option].name, fabric->library.strerror(-result), options[option].otherwise);
}

static bool is_emulated(const struct ofi_fabric *fabric, struct fid_ep *ep, int question)
{
    bool emulated = true;
    size_t size = sizeof(emulated);

    return fabric->provider->may_emulate &&
           (fi_getopt(&ep->fid, FI_OPT_ENDPOINT, question, &emulated, &size) || emulated);
}

/* The entry's own figure is that for writes. */
static void learn_send_limit(struct ofi_fabric *fabric, struct fid_ep *ep)
{
    size_t limit, size = sizeof(limit);

    if (!fi_getopt(&ep->fid, FI_OPT_ENDPOINT, OFI_OPT_MAX_MSG_SIZE, &limit, &size))
        fabric->base.caps.max_packet = ir_min(fabric->base.caps.max_packet, limit);
}

/* Returns why not, or NULL. */
static const char *try_gpu_memory(struct ofi_fabric *fabric, struct fid_ep *ep)
{
    if (!(fabric->infos->caps & FI_HMEM))
        return "libfabric offers no FI_HMEM: it was built without CUDA, finds no GPU, or the NIC "
               "cannot reach one (FI_LOG_LEVEL=info says which)";
    try_option(fabric, ep, NO_CUDA_CALLS);
    if (!(fabric->options & IR_BIT(NO_CUDA_CALLS)))
        return "libfabric would copy with CUDA calls: it is older than 1.18, or the kernel has "
               "neither dmabuf nor peer-memory support for the NIC";
    if (is_emulated(fabric, ep, OFI_OPT_EFA_EMULATED_READ))
        return "the NIC does no RDMA reads, or FI_EFA_USE_DEVICE_RDMA turns them off";
    return NULL;
}

static void try_options(struct ofi_fabric *fabric, struct fid_ep *ep)
{
    struct ir_fabric_caps *caps = &fabric->base.caps;

    caps->no_gpu_memory = try_gpu_memory(fabric, ep);
    caps->gpu_memory = !caps->no_gpu_memory;
    if (caps->gpu_memory && ir_ofi_efa_api(&fabric->library) < OFI_DMABUF_API)
        ir_info(fabric->log, "dmabuf needs libfabric 1.20: GPU memory is registered by address");

    caps->emulated_writes = is_emulated(fabric, ep, OFI_OPT_EFA_EMULATED_WRITE);
    if (caps->emulated_writes)
        ir_info(fabric->log, "%s builds writes from sends and reads", caps->provider);
    else
        try_option(fabric, ep, WHOLE_LINES);
    caps->whole_lines = fabric->options & IR_BIT(WHOLE_LINES);

    try_option(fabric, ep, NO_SHARED_MEMORY);
    if (!ir_efa_guards_queues(fabric))
        try_option(fabric, ep, WRITES_TAKE_RECEIVES);
    learn_send_limit(fabric, ep);
}

static ir_status survey_nic(struct ofi_fabric *fabric, struct fi_info *info, struct ir_cause *why)
{
    struct ofi_domain *domain;
    struct fid_ep *ep;
    ir_status status = ir_ofi_open_domain(fabric, info, &domain, why);

    if (status)
        return status;
    status = ir_ofi_create_endpoint(fabric, domain, info, &ep, why);
    if (!status) {
        try_options(fabric, ep);
        fi_close(&ep->fid);
    }
    ir_ofi_leave_domain(fabric, domain);
    return status;
}

/* A host's NICs are all of one kind, so the first that works speaks for them all. */
ir_status ir_efa_survey(struct ofi_fabric *fabric, struct ir_cause *why)
{
    for (struct fi_info *info = fabric->infos; info; info = info->next)
        if (!survey_nic(fabric, info, why))
            return IR_OK;
    ir_cause_prefix(why, "no NIC of provider %s can be opened", fabric->base.caps.provider);
    return IR_FABRIC;
}

void ir_efa_narrow(const struct ofi_port *port)
{
    static const uint64_t unused[IR_ROLES] = {
        [IR_CONTROL] = FI_WRITE | FI_REMOTE_WRITE,
        [IR_IN] = FI_WRITE,
        [IR_OUT] = FI_REMOTE_WRITE,
    };
    uint64_t dropped = unused[port->role];

    /* The option alone closes a domain's shm late, under any port that another thread is opening.
     */
    if (port->owner->provider->may_emulate)
        dropped |= FI_LOCAL_COMM;
    port->info->caps &= ~dropped;
    port->info->tx_attr->caps &= ~dropped;
    port->info->rx_attr->caps &= ~dropped;
}

ir_status ir_efa_set_options(const struct ofi_port *port, struct ir_cause *why)
{
    IR_EACH_BIT(option, port->owner->options) {
        ir_status status =
            ir_ofi_check(port->owner, options[option].name, set_option(port->ep, option), why);
        if (status)
            return status;
    }
    return IR_OK;
}

/* efa-direct goes by the mode, from 2.4 on, and the efa fabric by the option. */
bool ir_efa_guards_queues(const struct ofi_fabric *fabric)
{
    return fabric->infos->mode & FI_RX_CQ_DATA || fabric->options & IR_BIT(WRITES_TAKE_RECEIVES);
}

/* An address is the NIC's 16 bytes, the queue pair's 2, and then what tells its lives apart. */
bool ir_efa_is_same_queue_pair(const struct ir_address *a, const struct ir_address *b)
{
    return !memcmp(a->bytes, b->bytes, 16 + 2);
}

/*
 * A read of efa-direct's queue that meets an error stays at it, though it may return only the
 * entries before it. libfabric 2.3.1 and 2.4 crash if the endpoint then closes.
 */
void ir_efa_finish_reading(struct ofi_port *port)
{
    struct ofi_cq_error unwanted = {0};

    fi_cq_readerr(port->cq, &unwanted.known, 0);
}
