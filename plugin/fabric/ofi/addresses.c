/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An interface may come back from a failure with another IP address, and nothing tells a socket
 * that its own has gone. So the keeper looks now and then. Ports on the old address then count as
 * broken, and their successors open on the new one.
 */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/in.h>

#include "plugin/fabric/ofi/backend.h"

static bool is_same_host(const struct sockaddr *a, const struct sockaddr *b)
{
    return !memcmp(ir_ofi_host(a), ir_ofi_host(b),
                   a->sa_family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr));
}

static bool is_first_address(const struct ir_nic *nic, const struct sockaddr *address)
{
    char text[INET6_ADDRSTRLEN];

    return inet_ntop(address->sa_family, ir_ofi_host(address), text, sizeof(text)) &&
           !strcmp(text, nic->address);
}

/* The one from init is best: any other may be a secondary one, that no peer has a route to. */
static const struct sockaddr *best_address(const struct ifaddrs *all, const struct ir_nic *nic,
                                           const struct sockaddr *current)
{
    const struct sockaddr *best = NULL;

    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        const struct sockaddr *address = entry->ifa_addr;
        if (!address || address->sa_family != current->sa_family ||
            strcmp(entry->ifa_name, nic->name) != 0)
            continue;
        if (is_first_address(nic, address))
            return address;
        if (is_same_host(address, current) || (!best && ir_ofi_family(address) == nic->family))
            best = address;
    }
    return best;
}

void ir_ofi_follow_addresses(struct ofi_fabric *fabric)
{
    struct ifaddrs *all;
    size_t nic = 0;

    if (!fabric->provider->sockets || getifaddrs(&all))
        return;
    for (struct fi_info *info = fabric->infos; info; info = info->next, nic++) {
        const struct sockaddr *successor =
            fabric->nics[nic].family ? best_address(all, &fabric->nics[nic], info->src_addr) : NULL;
        if (!successor || is_same_host(successor, info->src_addr))
            continue;
        pthread_mutex_lock(&fabric->address_lock);
        memcpy(info->src_addr, successor,
               successor->sa_family == AF_INET ? sizeof(struct sockaddr_in)
                                               : sizeof(struct sockaddr_in6));
        fabric->states[nic].moves++;
        pthread_mutex_unlock(&fabric->address_lock);
    }
    freeifaddrs(all);
}
