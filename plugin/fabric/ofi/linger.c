/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Closing the target of emulated writes. On the efa fabric, fi_close spins until the endpoint's
 * acknowledgements have left, which on a dead rail takes the NIC's whole timeout, and it holds its
 * domain's lock meanwhile. So such a port has a domain to itself, and a thread closes the endpoint.
 *
 * The fence does not wait for that. With the registrations gone the NIC can place nothing, and
 * with nobody polling the domain the provider copies nothing. Before libfabric 2.3, though,
 * fi_close itself polls and copies as it spins, so there the fence has to wait.
 */
#include "plugin/fabric/ofi/backend.h"

#define USUAL_CLOSE (10 * IR_MS)
#define LAST_WAIT IR_SECOND

/* The thread runs none of our code, so this library may be unloaded while it spins. */
static bool start_closing(struct ofi_port *port)
{
    void (*close)(void) = (void (*)(void))port->ep->fid.ops->close;

    return !ir_ofi_start_thread(&port->closer, (void *(*)(void *))close, &port->ep->fid);
}

static bool free_if_closed(struct ofi_port *port, uint64_t deadline)
{
    if (!ir_ofi_join_thread(port->closer, deadline))
        return false;
    port->ep = NULL;
    ir_ofi_free_port(port);
    return true;
}

/* Waits for the newest, or with none for all. Those that are still closing stay on the list. */
static void reap(struct ofi_fabric *fabric, struct ofi_port *newest, uint64_t wait)
{
    uint64_t deadline = ir_ofi_now(NULL) + wait;

    pthread_mutex_lock(&fabric->linger_lock);
    for (struct ofi_port **link = &fabric->lingering, *port; (port = *link);) {
        struct ofi_port *next = port->next_lingering;
        if (free_if_closed(port, newest ? 0 : deadline))
            *link = next;
        else
            link = &port->next_lingering;
    }
    if (newest && !free_if_closed(newest, deadline)) {
        newest->next_lingering = fabric->lingering;
        fabric->lingering = newest;
    }
    pthread_mutex_unlock(&fabric->linger_lock);
}

void ir_ofi_close_lingering(struct ofi_port *port)
{
    if (port->owner->library.version() < FI_VERSION(2, 3)) {
        ir_ofi_free_port(port);
        return;
    }
    ir_ofi_deregister_all(port);
    if (start_closing(port))
        reap(port->owner, port, USUAL_CLOSE);
    else
        ir_ofi_free_port(port);
}

void ir_ofi_await_lingering(struct ofi_fabric *fabric)
{
    reap(fabric, NULL, LAST_WAIT);
    for (; fabric->lingering; fabric->lingering = fabric->lingering->next_lingering) {
        ir_info(fabric->log, "an endpoint on %s is still closing, and is left to finish",
                fabric->nics[fabric->lingering->nic].name);
        pthread_detach(fabric->lingering->closer);
    }
}
