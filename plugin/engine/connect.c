/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Making comms. The engine answers a connect as soon as it comes, and keeps the new comm for the
 * listener, so neither end depends on the other's NCCL making a call.
 */
#include <stdlib.h>
#include <string.h>

#include "plugin/engine/comm.h"

static void write_handle(const struct ir_listener *listener, void *out)
{
    const struct ir_device *device = listener->device;
    struct ir_handle handle = {
        .version = device->policy->wire_version,
        .rails = (uint8_t)device->rail_count,
        .protocol = ir_wire_protocol(&device->fabric->caps),
        .device = device->token,
        .listener = listener->id,
        .roster = (uint16_t)device->roster,
        .pid = device->engine->identity.pid,
    };

    memcpy(handle.host, device->engine->identity.host, sizeof(handle.host));
    for (unsigned rail = 0; rail < ir_min(device->rail_count, IR_HANDLE_RAILS); rail++)
        handle.control[rail] = ir_port_address(device, rail, IR_CONTROL);
    ir_wire_seal_handle(&handle);
    memcpy(out, &handle, sizeof(handle));
}

/* A handle is good for long, so it must not name a port that broke while nobody was looking. */
static void refresh_control_ports(struct ir_device *device)
{
    for (unsigned rail = 0; rail < device->rail_count; rail++)
        device->rails[rail].replace_after = 0;
    ir_progress_all(device);
}

ir_status ir_listen(struct ir_device *device, const void *owner, void *handle,
                    struct ir_listener **out, struct ir_cause *why)
{
    struct ir_listener *listener = calloc(1, sizeof(*listener));

    if (!listener)
        return ir_no_memory(why);
    listener->device = device;
    listener->owner = owner;

    ir_lock(&device->lock);
    ir_status status = ir_ids_add(&device->listener_ids, listener, &listener->id, why);
    if (!status) {
        refresh_control_ports(device);
        write_handle(listener, handle);
    }
    ir_unlock(&device->lock);

    if (status) {
        free(listener);
        return status;
    }
    *out = listener;
    return IR_OK;
}

void ir_close_listener(struct ir_listener *listener)
{
    struct ir_device *device = listener->device;

    ir_lock(&device->lock);
    if (listener->comm)
        ir_comm_free(listener->comm);
    ir_ids_remove(&device->listener_ids, listener->id);
    ir_unlock(&device->lock);
    free(listener);
}

void ir_on_connect(struct ir_link *link, const struct ir_value_record *record)
{
    struct ir_listener *listener = ir_ids_find(&link->device->listener_ids, record->head.subject);

    if (!listener || listener->used || !record->value) {
        ir_put_close(link, record->value, IR_CLOSED_NO_LISTENER);
        return;
    }
    listener->used = true;
    listener->failure = ir_comm_create(link, IR_IN, NULL, &listener->comm, &listener->cause);
    if (listener->failure) {
        ir_put_close(link, record->value, IR_CLOSED_FAILED);
        return;
    }
    ir_comm_connected(listener->comm, record->value);
    ir_channel_put_value(link, IR_RECORD_ACCEPT, record->value, listener->comm->id);
}

void ir_on_refusal(struct ir_device *device, const struct ir_refusal *refusal)
{
    struct ir_listener *listener = ir_ids_find(&device->listener_ids, refusal->listener);

    if (refusal->to_device != device->token || !listener || listener->used)
        return;
    listener->used = true;
    listener->failure = ir_fail(&listener->cause, IR_REMOTE, "peer %s " IR_OTHER_VERSION,
                                ir_name_peer(&refusal->from).text, refusal->prefix.version,
                                device->policy->wire_version);
}

ir_status ir_send_refusals(struct ir_link *link, struct ir_lane *lane)
{
    const struct ir_device *device = link->device;
    struct ir_comm *comm;

    TAILQ_FOREACH(comm, &link->comms, in_link) {
        struct ir_refusal refusal = {.to_device = link->peer_token,
                                     .listener = comm->listener,
                                     .from = device->engine->identity};
        ir_wire_seal(&refusal.prefix, device->policy->wire_version, IR_PACKET_REFUSAL, 0);
        ir_status status = ir_lane_send(link, lane, IR_ROUTE_CONTROL, &refusal, sizeof(refusal));
        if (status)
            return status;
    }
    return IR_OK;
}

ir_status ir_accept(struct ir_listener *listener, struct ir_comm **comm, struct ir_cause *why)
{
    struct ir_device *device = listener->device;
    ir_status status = IR_AGAIN;

    ir_lock(&device->lock);
    if (!listener->used)
        ir_progress(device);
    ir_device_flush(device);
    if (listener->comm) {
        *comm = listener->comm;
        listener->comm->owner = listener->owner;
        listener->comm = NULL;
        listener->failure = ir_fail(&listener->cause, IR_MISUSE, "a listener yields only one comm");
        status = IR_OK;
    } else if (listener->failure) {
        *why = listener->cause;
        status = listener->failure;
    }
    ir_unlock(&device->lock);
    return status;
}

static ir_status dial(struct ir_device *device, const struct ir_handle *handle,
                      struct ir_link **out, struct ir_cause *why)
{
    struct ir_link *link;
    ir_status status = ir_link_create(device, handle->device, handle->rails, &link, why);

    if (status)
        return status;
    link->peer_version = handle->version;
    link->peer.pid = handle->pid;
    memcpy(link->peer.host, handle->host, sizeof(handle->host));
    *out = link;
    return IR_OK;
}

static ir_status start_connect(struct ir_device *device, const void *owner,
                               const struct ir_handle *handle, struct ir_comm **out,
                               struct ir_cause *why)
{
    struct ir_link *link = ir_link_find(device, handle->device);
    bool first = !link;
    ir_status status = link ? IR_OK : dial(device, handle, &link, why);

    if (status)
        return status;
    ir_link_read_handle(link, handle, first);
    /* The peer may have forgotten a link that was idle. A probe finds out at once. */
    if (TAILQ_EMPTY(&link->comms))
        ir_link_probe(link);
    status = ir_comm_create(link, IR_OUT, owner, out, why);
    if (status)
        return status;
    (*out)->listener = handle->listener;
    (*out)->connect_began = device->now;
    link->waiters++;
    ir_channel_put_value(link, IR_RECORD_CONNECT, handle->listener, (*out)->id);
    return IR_OK;
}

/* Its timeout runs on, or a peer that cannot hear us could start it over for ever. */
static ir_status restart_connect(const struct ir_handle *handle, struct ir_comm **comm,
                                 struct ir_cause *why)
{
    struct ir_comm *old = *comm;
    struct ir_device *device = old->device;
    ir_status status = start_connect(device, old->owner, handle, comm, why);

    if (!status) {
        struct ir_link *link = (*comm)->link;
        uint64_t began = (*comm)->connect_began = device->now - old->connect_waited;
        link->silent_since = link->silent_since ? ir_min(link->silent_since, began) : began;
        (*comm)->cause = old->cause; /* which may be why the listener has gone */
    }
    ir_comm_free(old);
    return status;
}

static struct ir_comm *pending_comm(struct ir_device *device, const struct ir_handle *handle)
{
    struct ir_comm *comm = ir_ids_find(&device->comm_ids, handle->pending);

    return comm && comm->listener && comm->listener == handle->listener ? comm : NULL;
}

static ir_status advance_connect(struct ir_device *device, const void *owner,
                                 struct ir_handle *handle, struct ir_comm **out,
                                 struct ir_cause *why)
{
    struct ir_comm *comm = pending_comm(device, handle);
    ir_status status = comm ? IR_OK : start_connect(device, owner, handle, &comm, why);

    if (!status && comm->retry)
        status = restart_connect(handle, &comm, why);
    handle->pending = 0;
    if (status)
        return status;
    ir_progress(device);
    ir_device_flush(device);

    /* One that was connected and has failed since is handed over: its first use will say so. */
    if (comm->peer_id) {
        comm->listener = 0;
        *out = comm;
        return IR_OK;
    }
    if (!comm->failure || comm->retry) {
        handle->pending = comm->id;
        return IR_AGAIN;
    }
    status = ir_comm_failure(comm, why);
    ir_comm_free(comm);
    return status;
}

ir_status ir_connect(struct ir_device *device, const void *owner, void *bytes,
                     struct ir_comm **comm, struct ir_cause *why)
{
    struct ir_handle handle;

    memcpy(&handle, bytes, sizeof(handle));
    ir_status status = ir_wire_check_handle(&handle, why);
    if (status)
        return status;
    if (handle.protocol != ir_wire_protocol(&device->fabric->caps))
        return ir_fail(why, IR_INVALID,
                       "the handle is for another provider than %s; peer %.*s:%u must use the same "
                       "IRONRAIL_PROVIDER, FI_PROVIDER and libfabric",
                       device->fabric->caps.provider, (int)sizeof(handle.host), handle.host,
                       handle.pid);

    ir_lock(&device->lock);
    status = advance_connect(device, owner, &handle, comm, why);
    ir_unlock(&device->lock);
    memcpy(bytes, &handle, sizeof(handle));
    return status;
}
