/* SPDX-License-Identifier: Apache-2.0 */
/* fi_getinfo. The core matches nothing against the hints, so all of that is here. */
#include <stdio.h>
#include <stdlib.h>

#include "simfabric/efa/efa.h"

#define MESSAGES (FI_MSG | FI_SEND | FI_RECV)
#define RMA_WAYS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define TX_CAPS (FI_MSG | FI_SEND | FI_RMA | FI_READ | FI_WRITE | FI_HMEM)
#define RX_CAPS (FI_MSG | FI_RECV | FI_RMA | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_HMEM)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)

/* What one fabric has on one NIC. */
struct offer {
    const struct efa_device *device;
    const struct efa_quirks *quirks;
    const char *fabric;
    char domain[IR_NAME_MAX + 4];
    bool direct;
    uint64_t caps, mode;
    int mr_mode;
    size_t max_msg_size, key_bytes;
};

size_t efa_rank_devices(const struct efa_device **devices)
{
    size_t count = efa_list_devices(devices);

    return sim.entered ? ir_min(count, sim.entered->nic_count) : count;
}

bool efa_takes_unsolicited(const struct efa_device *device, const struct efa_quirks *quirks)
{
    return device->unsolicited && !(quirks->lacks & EFA_NO_UNSOLICITED);
}

/* Before that, efa-direct has RMA only on a device whose writes need no receive. */
static bool knows_rx_cq_data(const struct efa_quirks *quirks)
{
    return quirks->release >= FI_VERSION(2, 4);
}

/*
 * [efa_prov_info.c]. The real efa fabric also has tags and atomics. They have no model here, so
 * they are not on offer.
 */
static struct offer make_offer(const struct efa_device *device, const struct efa_quirks *quirks,
                               bool direct)
{
    unsigned lacks = quirks->lacks;
    struct offer offer = {
        .device = device,
        .quirks = quirks,
        .fabric = direct ? "efa-direct" : "efa",
        .direct = direct,
        .caps = MESSAGES | REACH,
        .mode = direct ? FI_CONTEXT2 : 0,
        .mr_mode = FI_MR_ALLOCATED | (direct ? FI_MR_LOCAL : 0) |
                   (lacks & EFA_NO_PROVIDER_KEYS ? 0 : FI_MR_PROV_KEY) |
                   (lacks & EFA_NO_VIRTUAL_ADDRESSES ? 0 : FI_MR_VIRT_ADDR),
        .max_msg_size = direct ? EFA_MTU : SIZE_MAX,
        .key_bytes = lacks & EFA_NO_LONG_KEYS ? 2 : 4,
    };

    snprintf(offer.domain, sizeof(offer.domain), "%s-rdm", device->name);
    if (!direct || device->writes)
        offer.caps |= FI_RMA | RMA_WAYS;
    if (!(lacks & EFA_NO_CUDA) && !(direct && lacks & EFA_NO_P2P))
        offer.caps |= FI_HMEM;
    return offer;
}

/* Before API 1.18 the efa fabric may not call CUDA, so the device must do it all. [efa_user_info.c]
 */
static bool may_offer_gpu_memory(const struct offer *offer, uint32_t api)
{
    bool device_rdma = offer->device->id > 0xefa1
                           ? !efa_variable_is("FI_EFA_USE_DEVICE_RDMA", false)
                           : efa_variable_is("FI_EFA_USE_DEVICE_RDMA", true);

    return offer->direct || ir_min(api, offer->quirks->release) >= FI_VERSION(1, 18) || device_rdma;
}

/* [efa_user_info.c]. False if the hints rule the offer out. */
static bool tailor(struct offer *offer, const struct fi_info *hints, uint32_t api)
{
    uint64_t wanted = hints->caps ? hints->caps : offer->caps & ~FI_HMEM;

    if (wanted & ~offer->caps || (wanted & FI_HMEM && !may_offer_gpu_memory(offer, api)))
        return false;
    if (wanted & FI_MSG && !(wanted & (FI_SEND | FI_RECV)))
        wanted |= MESSAGES;
    if (wanted & FI_RMA && !(wanted & RMA_WAYS))
        wanted |= RMA_WAYS;
    offer->caps = wanted | REACH;
    if (wanted & FI_HMEM)
        offer->mr_mode |= FI_MR_HMEM;
    if (!offer->direct) {
        offer->mr_mode |= hints->domain_attr ? hints->domain_attr->mr_mode & FI_MR_LOCAL : 0;
        return true;
    }
    if (knows_rx_cq_data(offer->quirks))
        offer->mode |= hints->mode & FI_RX_CQ_DATA;
    if (!(hints->caps & FI_RMA))
        return true;
    offer->max_msg_size = EFA_MAX_RDMA;
    return offer->mode & FI_RX_CQ_DATA || efa_takes_unsolicited(offer->device, offer->quirks);
}

static bool names_agree(const char *wanted, const char *name)
{
    return !wanted || !strcmp(wanted, name);
}

/* These three follow [prov/util/src/util_attr.c]. */
static bool suits_domain(const struct offer *offer, const struct fi_domain_attr *wanted)
{
    return names_agree(wanted->name, offer->domain) && wanted->cq_data_size <= sizeof(uint32_t) &&
           wanted->mr_key_size <= offer->key_bytes &&
           (!wanted->mr_mode || !(offer->mr_mode & ~wanted->mr_mode)) &&
           (offer->direct ? wanted->mr_mode & FI_MR_LOCAL
                          : wanted->data_progress != FI_PROGRESS_AUTO);
}

static bool suits_queues(const struct offer *offer, const struct fi_tx_attr *tx,
                         const struct fi_rx_attr *rx)
{
    uint64_t orders = offer->direct ? 0 : FI_ORDER_SAS;

    if (tx && (tx->size > EFA_TX_DEPTH || tx->msg_order & ~orders ||
               (tx->mode && offer->mode & ~tx->mode & FI_CONTEXT2)))
        return false;
    return !rx || (rx->size <= EFA_RX_DEPTH && !(rx->msg_order & ~orders));
}

static bool suits(const struct offer *offer, const struct fi_info *hints)
{
    const struct fi_ep_attr *ep = hints->ep_attr;

    if (offer->mode & ~hints->mode || (hints->addr_format && hints->addr_format != FI_ADDR_EFA))
        return false;
    if (ep && ((ep->type && ep->type != FI_EP_RDM) || ep->max_msg_size > offer->max_msg_size))
        return false;
    if (hints->fabric_attr && !names_agree(hints->fabric_attr->name, offer->fabric))
        return false;
    return (!hints->domain_attr || suits_domain(offer, hints->domain_attr)) &&
           suits_queues(offer, hints->tx_attr, hints->rx_attr);
}

static void describe_domain(const struct offer *offer, struct fi_domain_attr *attr)
{
    attr->name = strdup(offer->domain);
    attr->caps = REACH;
    attr->threading = FI_THREAD_SAFE;
    attr->control_progress = offer->direct ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
    attr->data_progress = attr->control_progress;
    attr->resource_mgmt = FI_RM_ENABLED;
    attr->av_type = FI_AV_TABLE;
    attr->mr_mode = offer->mr_mode;
    attr->mr_key_size = offer->key_bytes;
    attr->cq_data_size = sizeof(uint32_t);
    attr->mr_iov_limit = 1;
}

static struct fi_info *describe(const struct offer *offer, const struct fi_info *hints)
{
    struct fi_info *info = efa_core.dupinfo(NULL);
    size_t tx_depth = hints->tx_attr ? hints->tx_attr->size : 0;
    size_t rx_depth = hints->rx_attr ? hints->rx_attr->size : 0;

    if (!info)
        abort();
    info->caps = offer->caps;
    info->mode = info->rx_attr->mode = offer->mode;
    info->addr_format = FI_ADDR_EFA;
    info->src_addrlen = sizeof(struct efa_address);
    info->src_addr = sim_alloc(info->src_addrlen);
    info->tx_attr->caps = offer->caps & TX_CAPS;
    info->tx_attr->mode = offer->mode & FI_CONTEXT2;
    info->tx_attr->size = tx_depth ? tx_depth : EFA_TX_DEPTH;
    info->tx_attr->msg_order = hints->tx_attr ? hints->tx_attr->msg_order : 0;
    info->rx_attr->msg_order = hints->rx_attr ? hints->rx_attr->msg_order : 0;
    info->tx_attr->inject_size = EFA_INLINE_BYTES;
    info->tx_attr->iov_limit = info->tx_attr->rma_iov_limit = info->rx_attr->iov_limit = 1;
    info->rx_attr->caps = offer->caps & RX_CAPS;
    info->rx_attr->size = rx_depth ? rx_depth : EFA_RX_DEPTH;
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->protocol = FI_PROTO_EFA;
    info->ep_attr->protocol_version = offer->direct ? 1 : 4;
    info->ep_attr->max_msg_size = offer->max_msg_size;
    info->fabric_attr->name = strdup(offer->fabric);
    describe_domain(offer, info->domain_attr);
    info->nic = efa_describe_nic(offer->device, offer->quirks);
    return info;
}

static void shuffle(size_t *order, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = seed ? XXH3_64bits_withSeed(&i, sizeof(i), seed) % (i + 1) : i;
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

/* All of efa-direct comes first. [efa_prov.c] */
int efa_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                const struct fi_info *hints, struct fi_info **infos)
{
    static const struct fi_info anything = {.mode = UINT64_MAX};
    const struct efa_device *devices;
    size_t count = efa_rank_devices(&devices), order[EFA_MOST_NICS];
    struct fi_info **end = infos;
    struct efa_quirks quirks;

    (void)flags;
    *infos = NULL;
    if (!efa_read_quirks(&quirks))
        return -FI_EINVAL;
    hints = hints ? hints : &anything;
    shuffle(order, count, (uint64_t)quirks.shuffle);
    for (int direct = 1; direct >= 0 && !node && !service; direct--)
        for (size_t i = 0; i < count && !(quirks.lacks & (direct ? EFA_NO_DIRECT : EFA_NO_RDM));
             i++) {
            struct offer offer = make_offer(&devices[order[i]], &quirks, direct);
            if (!tailor(&offer, hints, version) || !suits(&offer, hints))
                continue;
            *end = describe(&offer, hints);
            end = &(*end)->next;
        }
    return *infos ? 0 : -FI_ENODATA;
}
