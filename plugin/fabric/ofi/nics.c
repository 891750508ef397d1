/* SPDX-License-Identifier: Apache-2.0 */
/* Describes each of the provider's entries, from libfabric and, for IP interfaces, from sysfs. */
#include <arpa/inet.h>
#include <glob.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/fabric/ofi/backend.h"

struct sysfs_path {
    char text[IR_PATH_MAX];
};

static struct sysfs_path sysfs_path(const struct ir_nic *nic, const char *entry)
{
    struct sysfs_path path;

    snprintf(path.text, sizeof(path.text), "/sys/class/net/%s/%s", nic->name, entry);
    return path;
}

static bool sysfs_has(const struct ir_nic *nic, const char *pattern)
{
    glob_t found;
    bool any = !glob(sysfs_path(nic, pattern).text, GLOB_NOSORT, NULL, &found);

    globfree(&found);
    return any;
}

static unsigned sysfs_speed(const struct ir_nic *nic)
{
    char text[32] = "";
    FILE *file = fopen(sysfs_path(nic, "speed").text, "re");

    if (!file)
        return 0;
    long mbps = fgets(text, sizeof(text), file) ? strtol(text, NULL, 10) : 0;
    fclose(file);
    return mbps > 0 ? (unsigned)mbps : 0;
}

static enum ir_nic_kind interface_kind(const struct ir_nic *nic)
{
    if (!strcmp(nic->name, "lo"))
        return IR_NIC_LOOPBACK;
    if (sysfs_has(nic, "bridge"))
        return IR_NIC_BRIDGE;
    /* Bonds and VLANs stand on a lower interface. */
    return sysfs_has(nic, "device") || sysfs_has(nic, "lower_*") ? IR_NIC_PHYSICAL : IR_NIC_VIRTUAL;
}

enum ir_nic_family ir_ofi_family(const struct sockaddr *address)
{
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;

    if (address->sa_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> 16 == 0xa9fe ? IR_FAMILY_LINK_LOCAL : IR_FAMILY_IPV4;
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr) ? IR_FAMILY_LINK_LOCAL : IR_FAMILY_IPV6;
    return IR_FAMILY_NATIVE;
}

const void *ir_ofi_host(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return &((const struct sockaddr_in *)address)->sin_addr;
    return &((const struct sockaddr_in6 *)address)->sin6_addr;
}

static void describe_address(struct ir_nic *nic, const struct sockaddr *address)
{
    nic->family = ir_ofi_family(address);
    inet_ntop(address->sa_family, ir_ofi_host(address), nic->address, sizeof(nic->address));
}

static void describe_interface(struct ir_nic *nic, const struct sockaddr *address)
{
    char device[PATH_MAX];

    describe_address(nic, address);
    nic->kind = interface_kind(nic);
    nic->mbps = sysfs_speed(nic);
    if (realpath(sysfs_path(nic, "device").text, device) && strlen(device) < IR_PATH_MAX)
        memcpy(nic->pci_path, device, strlen(device) + 1);
}

static bool has_ip_address(const struct fi_info *info)
{
    return info->src_addr &&
           (info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
            info->addr_format == FI_SOCKADDR_IN6);
}

static void describe_link(struct ir_nic *nic, const struct fi_link_attr *link)
{
    nic->mbps = (unsigned)(link->speed / 1000000);
    nic->down = link->state == FI_LINK_DOWN;
    if (link->address)
        snprintf(nic->address, sizeof(nic->address), "%s", link->address);
}

static void describe(const struct ofi_fabric *fabric, const struct fi_info *info,
                     struct ir_nic *nic)
{
    snprintf(nic->name, sizeof(nic->name), "%s", info->domain_attr->name);
    if (has_ip_address(info) && if_nametoindex(nic->name))
        describe_interface(nic, info->src_addr);
    else if (fabric->provider->shared_memory)
        nic->kind = IR_NIC_LOOPBACK;
    else if (info->nic && info->nic->link_attr)
        describe_link(nic, info->nic->link_attr);
}

/* libfabric says nothing of an interface that is down or has no address, but users will ask. */
static void add_if_missing(struct ofi_fabric *fabric, const char *name)
{
    for (size_t i = 0; i < fabric->nic_count; i++)
        if (!strcmp(fabric->nics[i].name, name))
            return;
    struct ir_nic *nic = &fabric->nics[fabric->nic_count++];
    snprintf(nic->name, sizeof(nic->name), "%s", name);
    nic->kind = interface_kind(nic);
    nic->down = true;
}

ir_status ir_ofi_describe_nics(struct ofi_fabric *fabric, struct ir_cause *why)
{
    struct if_nameindex *interfaces = fabric->provider->sockets ? if_nameindex() : NULL;
    size_t most = 1;

    for (const struct fi_info *info = fabric->infos; info; info = info->next)
        most++;
    for (size_t i = 0; interfaces && interfaces[i].if_name; i++)
        most++;

    fabric->states = calloc(most, sizeof(*fabric->states));
    fabric->nics = calloc(most, sizeof(*fabric->nics));
    if (fabric->nics) {
        for (const struct fi_info *info = fabric->infos; info; info = info->next)
            describe(fabric, info, &fabric->nics[fabric->nic_count++]);
        for (size_t i = 0; interfaces && interfaces[i].if_name; i++)
            add_if_missing(fabric, interfaces[i].if_name);
    }
    if (interfaces)
        if_freenameindex(interfaces);
    return fabric->nics && fabric->states ? IR_OK : ir_no_memory(why);
}
