/* SPDX-License-Identifier: Apache-2.0 */
/* The data path: posting operations and reading their completions. */
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/fabric/ofi/backend.h"

enum {
    EVENT_POLLS = 16, /* polls of a port for each of its event queue */
    POLL_BATCH = 16,
    /* One peer's share of what a port holds. Sockets would take any amount into a black hole. */
    PEER_PACKETS = 16,
    PEER_RMAS = 64,
    /* Also bounds how long the target's poll can take, which on shm does all the copying. */
    PEER_BYTES = 16 << 20,
    MOST_RETIRED = 4096,
};

/*
 * Completion data has 32 bits to spare on sockets and shm. Some socket providers report a write's
 * length as 0, so there they carry the length. On shm they tell the target who wrote.
 */
static bool data_carries_length(const struct ofi_port *port)
{
    return !port->shm.guard && port->info->domain_attr->cq_data_size >= sizeof(uint64_t);
}

static uint64_t completion_data(const struct ofi_port *port, const struct ir_rma *rma)
{
    uint64_t spare = data_carries_length(port) ? rma->length : ofi_peer(rma->peer)->shm.seat;

    return spare << 32 | rma->data;
}

typedef ssize_t ofi_poster(struct ofi_port *port, struct ofi_op *op, fi_addr_t to);

static ssize_t post_send(struct ofi_port *port, struct ofi_op *op, fi_addr_t to)
{
    return fi_send(port->ep, op->packet, op->rma.length, op->descriptor, to, op);
}

static void *descriptor(const struct ir_rma *rma)
{
    return fi_mr_desc(ofi_region(rma->region)->mr);
}

static ssize_t post_write(struct ofi_port *port, struct ofi_op *op, fi_addr_t to)
{
    const struct ir_rma *rma = &op->rma;

    return fi_writedata(port->ep, rma->local, rma->length, descriptor(rma),
                        completion_data(port, rma), to, rma->remote, rma->key, op);
}

static ssize_t post_silent_write(struct ofi_port *port, struct ofi_op *op, fi_addr_t to)
{
    const struct ir_rma *rma = &op->rma;
    struct iovec local = {.iov_base = rma->local, .iov_len = rma->length};
    struct fi_rma_iov remote = {.addr = rma->remote, .len = rma->length, .key = rma->key};
    void *desc = descriptor(rma);
    struct fi_msg_rma message = {.msg_iov = &local,
                                 .desc = &desc,
                                 .iov_count = 1,
                                 .addr = to,
                                 .rma_iov = &remote,
                                 .rma_iov_count = 1,
                                 .context = op};

    return fi_writemsg(port->ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static ssize_t post_read(struct ofi_port *port, struct ofi_op *op, fi_addr_t to)
{
    const struct ir_rma *rma = &op->rma;

    return fi_read(port->ep, rma->local, rma->length, descriptor(rma), to, rma->remote, rma->key,
                   op);
}

static ir_status post_to_peer(struct ofi_port *port, struct ofi_op *op, ofi_poster *poster,
                              struct ir_cause *why)
{
    struct ofi_peer *peer = ofi_peer(op->rma.peer);

    if (port->shm.guard) {
        ir_status status = ir_shm_begin_post(port, peer, why);
        if (status)
            return status;
    }
    ssize_t result = poster(port, op, peer->entry);
    if (port->shm.guard)
        ir_shm_end_post(peer);
    if (result)
        return result == -FI_EAGAIN ? IR_AGAIN : ir_ofi_check(port->owner, "posting", result, why);

    if (!peer->posted++)
        TAILQ_INSERT_TAIL(&port->busy_peers, peer, in_busy);
    if (op->kind != OFI_SEND)
        peer->rma_bytes += op->rma.length;
    return IR_OK;
}

static void free_op(struct ofi_port *port, struct ofi_op *op)
{
    struct ir_pool *pool = op->kind == OFI_SEND ? &port->packet_ops : &port->rma_ops;

    op->kind = OFI_IDLE;
    ir_pool_give(pool, op);
}

/*
 * An emulated write that has failed may end again, even as a success. With its context in new use,
 * that would release another write's source early. The provider keeps its own record for good too.
 */
static void retire_op(struct ofi_port *port, struct ofi_op *op)
{
    op->kind = OFI_IDLE;
    if (++port->retired_ops > MOST_RETIRED && !port->base.health)
        port->base.health = IR_PORT_SPENT;
}

ir_status ir_ofi_send(struct ir_port *base, struct ir_peer *peer, const void *packet, size_t length,
                      struct ir_cause *why)
{
    struct ofi_port *port = ofi_port(base);

    if (ofi_peer(peer)->posted >= PEER_PACKETS)
        return IR_AGAIN;
    struct ofi_op *op;
    ir_status status = ir_ofi_take_packet(port, &op, why);
    if (status)
        return status;
    op->kind = OFI_SEND;
    op->rma.peer = peer;
    op->rma.length = length;
    memcpy(op->packet, packet, length);

    status = post_to_peer(port, op, post_send, why);
    if (status)
        free_op(port, op);
    return status;
}

static ir_status start_rma(struct ofi_port *port, const struct ir_rma *rma, enum ofi_op_kind kind,
                           ofi_poster *poster, struct ir_cause *why)
{
    const struct ofi_peer *peer = ofi_peer(rma->peer);

    if (peer->posted >= PEER_RMAS || peer->rma_bytes >= PEER_BYTES)
        return IR_AGAIN;
    struct ofi_op *op = ir_pool_take(&port->rma_ops);
    if (!op)
        return ir_no_memory(why);
    op->kind = kind;
    op->rma = *rma;

    ir_status status = post_to_peer(port, op, poster, why);
    if (status)
        free_op(port, op);
    return status;
}

/*
 * rxm crashes if a write with completion data is cut off half received, by a fence or by its
 * sender's death. There the bytes go without data, and once they are delivered an empty write,
 * which cannot be half received, carries it.
 */
ir_status ir_ofi_write(struct ir_port *base, const struct ir_rma *rma, struct ir_cause *why)
{
    struct ofi_port *port = ofi_port(base);

    if (port->owner->provider->notifies_apart)
        return start_rma(port, rma, OFI_SILENT_WRITE, post_silent_write, why);
    return start_rma(port, rma, OFI_RMA, post_write, why);
}

ir_status ir_ofi_read(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why)
{
    return start_rma(ofi_port(port), rma, OFI_RMA, post_read, why);
}

/* These three return how many events they stored. `error` is NULL for a success. */
static size_t finish_post(struct ofi_port *port, struct ofi_op *op, const char *error,
                          struct ir_event *event)
{
    struct ofi_peer *peer = ofi_peer(op->rma.peer);
    bool reported = op->kind != OFI_SEND;

    if (reported) {
        peer->rma_bytes -= op->rma.length;
        *event = (struct ir_event){.kind = error ? IR_EVENT_FAILED : IR_EVENT_RELEASED,
                                   .context = op->rma.context,
                                   .error = error};
    } else {
        peer->base.error = error;
    }
    if (!--peer->posted) {
        TAILQ_REMOVE(&port->busy_peers, peer, in_busy);
        ir_ofi_drop_if_unused(port, peer);
    }
    if (error && reported && port->owner->provider->may_emulate)
        retire_op(port, op);
    else
        free_op(port, op);
    return reported;
}

static size_t finish_op(struct ofi_port *port, struct ofi_op *op, size_t length, const char *error,
                        struct ir_event *event)
{
    if (!op || op->kind == OFI_IDLE) /* providers report some failures twice, or for nobody */
        return 0;
    if (op->kind == OFI_RECEIVE) {
        ir_ofi_end_receive(port, op);
        *event = (struct ir_event){.kind = IR_EVENT_PACKET, .bytes = op->packet, .length = length};
        return !error;
    }
    if (op->kind == OFI_SILENT_WRITE && !error) {
        op->kind = OFI_RMA;
        TAILQ_INSERT_TAIL(&port->unposted_notices, op, in_queue);
        return 0;
    }
    return finish_post(port, op, error, event);
}

static size_t finish_landing(const struct ofi_port *port, const struct fi_cq_data_entry *entry,
                             struct ir_event *event)
{
    uint32_t spare = (uint32_t)(entry->data >> 32);

    if (!(entry->flags & FI_REMOTE_CQ_DATA) || (port->shm.guard && !ir_shm_still_open(port, spare)))
        return 0;
    *event = (struct ir_event){.kind = IR_EVENT_LANDED,
                               .data = (uint32_t)entry->data,
                               .length = data_carries_length(port) ? spare : entry->len};
    return 1;
}

static size_t post_notices(struct ofi_port *port, struct ir_event *events, size_t capacity)
{
    struct ofi_op *op, *next;
    size_t count = 0;

    TAILQ_FOREACH_SAFE(op, &port->unposted_notices, in_queue, next) {
        if (count == capacity)
            break;
        const struct ir_rma *rma = &op->rma;
        ssize_t result = fi_writedata(port->ep, rma->local, 0, NULL, completion_data(port, rma),
                                      ofi_peer(rma->peer)->entry, rma->remote, rma->key, op);
        if (result == -FI_EAGAIN)
            continue;
        TAILQ_REMOVE(&port->unposted_notices, op, in_queue);
        if (result)
            count +=
                finish_post(port, op, port->owner->library.strerror((int)-result), &events[count]);
    }
    return count;
}

/* An entry raised by a peer's operation has no post of ours as its context. */
static bool is_remote(const struct ofi_port *port, uint64_t flags)
{
    return port->role == IR_IN || flags & (FI_REMOTE_WRITE | FI_REMOTE_READ);
}

static size_t read_errors(struct ofi_port *port, struct ir_event *events, size_t capacity)
{
    size_t count = 0;

    while (count < capacity) {
        struct ofi_cq_error room = {0};
        struct fi_cq_err_entry *entry = &room.known;
        if (fi_cq_readerr(port->cq, entry, 0) != 1)
            break;
        struct ir_ofi_error error = ir_ofi_explain(port->owner, entry->err, entry->prov_errno);
        if (error.fatal)
            ir_ofi_condemn(port, &error);
        if (is_remote(port, entry->flags))
            ir_ofi_end_landing(port, entry->op_context);
        else
            count += finish_op(port, entry->op_context, 0, error.text, &events[count]);
    }
    return count;
}

size_t ir_ofi_poll(struct ir_port *base, struct ir_event *events, size_t capacity)
{
    struct ofi_port *port = ofi_port(base);
    struct fi_cq_data_entry entries[POLL_BATCH];
    struct ir_cause ignored;
    size_t count = 0;

    if (port->moves !=
        atomic_load_explicit(&port->owner->states[port->nic].moves, memory_order_relaxed))
        base->health = IR_PORT_BROKEN;
    if (port->eq && port->polls++ % EVENT_POLLS == 0)
        ir_ofi_poll_events(port);
    if (port->shm.guard && !ir_shm_begin_poll(port))
        return 0;
    ofi_lock_keys(port);
    ir_ofi_post_receives(port, &ignored); /* the stock may grow at the next poll */
    ssize_t found = fi_cq_read(port->cq, entries, ir_min(capacity, POLL_BATCH));
    ofi_unlock_keys(port);
    if (port->shm.guard)
        ir_shm_end_poll(port, found == -FI_EAGAIN);

    if (found == -FI_EAVAIL)
        count = read_errors(port, events, capacity);
    for (ssize_t i = 0; i < found; i++) {
        if (is_remote(port, entries[i].flags)) {
            ir_ofi_end_landing(port, entries[i].op_context);
            count += finish_landing(port, &entries[i], &events[count]);
        } else {
            count += finish_op(port, entries[i].op_context, entries[i].len, NULL, &events[count]);
        }
    }
    return count + post_notices(port, events + count, capacity - count);
}
