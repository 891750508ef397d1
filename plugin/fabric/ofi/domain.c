/* SPDX-License-Identifier: Apache-2.0 */
/* Domains. The ports of a NIC share one, unless a port's fence needs it to have its own. */
#include <stdlib.h>

#include "plugin/fabric/ofi/backend.h"

static void free_domain(struct ofi_domain *domain)
{
    OFI_CLOSE(domain->fid);
    OFI_CLOSE(domain->fabric);
    free(domain);
}

ir_status ir_ofi_open_domain(struct ofi_fabric *fabric, struct fi_info *info,
                             struct ofi_domain **out, struct ir_cause *why)
{
    struct ofi_domain *domain = calloc(1, sizeof(*domain));

    if (!domain)
        return ir_no_memory(why);
    int result = fabric->library.fabric(info->fabric_attr, &domain->fabric, NULL);
    ir_status status = ir_ofi_check(fabric, "fi_fabric", result, why);
    if (!status) {
        result = fi_domain(domain->fabric, info, &domain->fid, NULL);
        status = ir_ofi_check(fabric, "fi_domain", result, why);
    }
    if (status) {
        free_domain(domain);
        return status;
    }
    domain->users = 1;
    *out = domain;
    return IR_OK;
}

static ir_status share_domain(struct ofi_port *port, struct ofi_domain **shared,
                              struct ir_cause *why)
{
    if (*shared) {
        (*shared)->users++;
    } else {
        ir_status status = ir_ofi_open_domain(port->owner, port->info, shared, why);
        if (status)
            return status;
        (*shared)->shared = shared;
    }
    port->domain = *shared;
    return IR_OK;
}

ir_status ir_ofi_join_domain(struct ofi_port *port, struct ir_cause *why)
{
    struct ofi_fabric *fabric = port->owner;

    if (!fabric->provider->shares_domains || ofi_may_linger(port))
        return ir_ofi_open_domain(fabric, port->info, &port->domain, why);
    pthread_mutex_lock(&fabric->domain_lock);
    ir_status status = share_domain(port, &fabric->states[port->nic].domain, why);
    pthread_mutex_unlock(&fabric->domain_lock);
    return status;
}

void ir_ofi_leave_domain(struct ofi_fabric *fabric, struct ofi_domain *domain)
{
    pthread_mutex_lock(&fabric->domain_lock);
    bool last = !--domain->users;
    if (last && domain->shared)
        *domain->shared = NULL;
    pthread_mutex_unlock(&fabric->domain_lock);
    if (last)
        free_domain(domain);
}
