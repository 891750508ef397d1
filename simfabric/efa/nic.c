/* SPDX-License-Identifier: Apache-2.0 */
/* The record of a NIC in an fi_info, which the core copies and frees through its operations. */
#include <stdio.h>
#include <stdlib.h>

#include "simfabric/efa/efa.h"

struct nic {
    struct fid_nic fid;
    struct efa_device device;
    struct efa_quirks quirks;
    struct fi_device_attr device_attr;
    struct fi_bus_attr bus_attr;
    struct fi_link_attr link_attr;
    char id[8];
};

static int close_nic(struct fid *fid)
{
    free(IR_CONTAINER(fid, struct nic, fid));
    return 0;
}

static int control_nic(struct fid *fid, int command, void *argument)
{
    const struct nic *nic = IR_CONTAINER(fid, struct nic, fid);

    if (command != FI_DUP)
        return -FI_ENOSYS;
    *(struct fid_nic **)argument = efa_describe_nic(&nic->device, &nic->quirks);
    return 0;
}

static struct fi_ops nic_ops = {
    .size = sizeof(nic_ops), .close = close_nic, .control = control_nic};

/* [efa_prov_info.c] */
struct fid_nic *efa_describe_nic(const struct efa_device *device, const struct efa_quirks *quirks)
{
    if (quirks->lacks & EFA_NO_NIC)
        return NULL;

    struct nic *nic = sim_alloc(sizeof(*nic));
    size_t mbps = quirks->mbps < 0 ? device->gbps * 1000UL : (size_t)quirks->mbps;
    nic->device = *device;
    nic->quirks = *quirks;
    snprintf(nic->id, sizeof(nic->id), "0x%x", device->id);
    nic->device_attr =
        (struct fi_device_attr){.name = quirks->lacks & EFA_NO_NIC_NAME ? NULL : nic->device.name,
                                .device_id = nic->id,
                                .vendor_id = "0x1d0f",
                                .driver = "efa"};
    nic->bus_attr = (struct fi_bus_attr){.bus_type = FI_BUS_PCI, .attr.pci = device->pci};
    nic->link_attr = (struct fi_link_attr){.mtu = EFA_MTU,
                                           .speed = mbps * 1000000,
                                           .state = device->down ? FI_LINK_DOWN : FI_LINK_UP,
                                           .network_type = "Ethernet"};
    nic->fid =
        (struct fid_nic){.fid = {FI_CLASS_NIC, NULL, &nic_ops},
                         .device_attr = &nic->device_attr,
                         .bus_attr = quirks->lacks & EFA_NO_NIC_BUS ? NULL : &nic->bus_attr,
                         .link_attr = quirks->lacks & EFA_NO_NIC_LINK ? NULL : &nic->link_attr};
    return &nic->fid;
}
