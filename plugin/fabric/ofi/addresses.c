/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An interface may come back from a failure with another IP address, and nothing tells a socket
 * that its own has gone. So the keeper looks now and then. Ports on the old address then count as
 * broken, and their successors open on the new one.
 */
#include <ifaddrs.h>
#include <netinet/in.h>

#include "plugin/fabric/ofi/backend.h"

static bool is_same_host(const struct sockaddr *a, const struct sockaddr *b)
{
    if (a->sa_family == AF_INET)
        return ((const struct sockaddr_in *)a)->sin_addr.s_addr ==
               ((const struct sockaddr_in *)b)->sin_addr.s_addr;
    return IN6_ARE_ADDR_EQUAL(&((const struct sockaddr_in6 *)a)->sin6_addr,
                              &((const struct sockaddr_in6 *)b)->sin6_addr);
}

/* NULL while the NIC still has its address, or has none of that family to offer instead. */
static const struct sockaddr *find_successor(const struct ifaddrs *all, const struct ir_nic *nic,
                                             const struct sockaddr *current)
{
    const struct sockaddr *successor = NULL;

    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        const struct sockaddr *address = entry->ifa_addr;
        if (!address || address->sa_family != current->sa_family ||
            strcmp(entry->ifa_name, nic->name) != 0)
            continue;
        if (is_same_host(address, current))
            return NULL;
        if (!successor && ir_ofi_family(address) == nic->family)
            successor = address;
    }
    return successor;
}

void ir_ofi_follow_addresses(struct ofi_fabric *fabric)
{
    struct ifaddrs *all;
    size_t nic = 0;

    if (!fabric->provider->sockets || getifaddrs(&all))
        return;
    for (struct fi_info *info = fabric->infos; info; info = info->next, nic++) {
        const struct sockaddr *successor =
            fabric->nics[nic].family ? find_successor(all, &fabric->nics[nic], info->src_addr)
                                     : NULL;
        if (!successor)
            continue;
        pthread_mutex_lock(&fabric->address_lock);
        memcpy(info->src_addr, successor,
               successor->sa_family == AF_INET ? sizeof(struct sockaddr_in)
                                               : sizeof(struct sockaddr_in6));
        fabric->moves[nic]++;
        pthread_mutex_unlock(&fabric->address_lock);
    }
    freeifaddrs(all);
}
