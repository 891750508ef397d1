/* SPDX-License-Identifier: Apache-2.0 */
/* Turns libfabric's and libc's error numbers into causes that say what to look at. */
#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "plugin/base/text.h"
#include "plugin/fabric/ofi/backend.h"

static void name_limit(struct ir_cause *why, int resource, const char *what)
{
    struct rlimit limit;

    if (!getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY)
        ir_append(why->text, sizeof(why->text), "; the limit is %llu %s",
                  (unsigned long long)limit.rlim_cur, what);
}

ir_status ir_ofi_check(const struct ofi_fabric *fabric, const char *call, ssize_t result,
                       struct ir_cause *why)
{
    if (!result)
        return IR_OK;
    ir_cause_set(why, "%s: %s", call, fabric->library.strerror((int)-result));
    switch (-result) {
    case EMFILE:
    case ENFILE:
        name_limit(why, RLIMIT_NOFILE, "open files (RLIMIT_NOFILE, ulimit -n)");
        return IR_EXHAUSTED;
    case ENOMEM:
        name_limit(why, RLIMIT_MEMLOCK, "bytes of locked memory (RLIMIT_MEMLOCK, ulimit -l)");
        return IR_EXHAUSTED;
    default:
        return IR_FABRIC;
    }
}

struct ir_ofi_error ir_ofi_explain(const struct ofi_fabric *fabric, int error, int provider_error)
{
    for (const struct ir_ofi_error *row = fabric->provider->errors; row && row->text; row++)
        if (row->number == provider_error)
            return *row;
    return (struct ir_ofi_error){.number = provider_error,
                                 .text = fabric->library.strerror(error ? abs(error) : FI_EOTHER)};
}

void ir_ofi_condemn(struct ofi_port *port, const struct ir_ofi_error *error)
{
    if (port->base.health != IR_PORT_BROKEN)
        ir_warn(port->owner->log, "a port on %s has failed, and will be replaced: %s (%d)",
                port->owner->nics[port->nic].name, error->text, error->number);
    port->base.health = IR_PORT_BROKEN;
}

static void on_event_error(struct ofi_port *port, const struct fi_eq_err_entry *entry)
{
    const struct ofi_fabric *fabric = port->owner;
    struct ir_ofi_error error = ir_ofi_explain(fabric, entry->err, entry->prov_errno);

    if (!error.of_a_peer && port->base.health != IR_PORT_BROKEN)
        ir_ofi_condemn(port, &error);
    else if (error.text != port->complaint)
        ir_info(fabric->log, "a port on %s reports %s", fabric->nics[port->nic].name, error.text);
    port->complaint = error.text;
}

void ir_ofi_poll_events(struct ofi_port *port)
{
    struct fi_eq_entry other;
    uint32_t kind;

    while (fi_eq_read(port->eq, &kind, &other, sizeof(other), 0) == -FI_EAVAIL) {
        struct fi_eq_err_entry entry = {0};
        if (fi_eq_readerr(port->eq, &entry, 0) <= 0)
            return;
        on_event_error(port, &entry);
    }
}
