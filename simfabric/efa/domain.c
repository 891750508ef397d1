/* SPDX-License-Identifier: Apache-2.0 */
/* A domain: one NIC, and the registrations that its endpoints share. */
#include <stdlib.h>

#include "simfabric/efa/efa.h"

static int close_domain(struct fid *fid)
{
    EFA_CALL;
    struct efa_domain *domain = IR_CONTAINER(fid, struct efa_domain, fid);
    int error = efa_close_object(&domain->object, "a domain");

    if (error)
        return error;
    TAILQ_REMOVE(&domain->object.rank->ports, domain->keyring, in_rank);
    sim_drop_port(domain->keyring);
    free(domain);
    return 0;
}

static struct fi_ops domain_fid_ops = EFA_FID_OPS(close_domain);

static struct fi_ops_domain domain_ops = {
    .size = sizeof(domain_ops),
    .av_open = efa_open_av,
    .cq_open = efa_open_cq,
    .endpoint = efa_open_endpoint,
    EFA_UNMODELLED(fi_ops_domain, scalable_ep),
    EFA_UNMODELLED(fi_ops_domain, cntr_open),
    EFA_UNMODELLED(fi_ops_domain, poll_open),
    EFA_UNMODELLED(fi_ops_domain, stx_ctx),
    EFA_UNMODELLED(fi_ops_domain, srx_ctx),
};

static bool is_domain_of(const struct efa_device *device, const char *name)
{
    size_t length = strlen(device->name);

    return !strncmp(name, device->name, length) && !strcmp(name + length, "-rdm");
}

int efa_open_domain(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **out,
                    void *context)
{
    EFA_CALL;
    struct efa_fabric *fabric = IR_CONTAINER(fid, struct efa_fabric, fid);
    const struct efa_device *devices;
    size_t count = efa_rank_devices(&devices), nic = 0;

    if (fabric->direct != !strcmp(info->fabric_attr->name, "efa-direct"))
        return efa_violate("opened a domain of one fabric on the other");
    while (nic < count && !is_domain_of(&devices[nic], info->domain_attr->name))
        nic++;
    if (nic == count)
        return -FI_ENODEV;

    struct efa_domain *domain = sim_alloc(sizeof(*domain));
    domain->fid = (struct fid_domain){
        .fid = {FI_CLASS_DOMAIN, context, &domain_fid_ops}, .ops = &domain_ops, .mr = &efa_mr_ops};
    efa_open_object(&domain->object, &fabric->object);
    domain->fabric = fabric;
    domain->device = devices[nic];
    domain->keyring = sim_new_port(domain->object.rank, nic, IR_ROLES);
    domain->caps = info->caps;
    domain->mr_mode = info->domain_attr->mr_mode;
    domain->has_shm = !fabric->direct && info->caps & FI_LOCAL_COMM; /* [efa_shm.c] */
    TAILQ_INIT(&domain->endpoints);
    *out = &domain->fid;
    return 0;
}
