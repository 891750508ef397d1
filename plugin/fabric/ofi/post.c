/* SPDX-License-Identifier: Apache-2.0 */
/* Posting sends, writes and reads. */
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/fabric/ofi/backend.h"

enum {
    /* One peer's share of what a port holds. Sockets would take any amount into a black hole. */
    PEER_PACKETS = 16,
    PEER_RMAS = 64,
    /* Also bounds how long the target's poll can take, which on shm does all the copying. */
    PEER_BYTES = 16 << 20,
    SHM_INLINE_BYTES = 160, /* that a command of every release has room for */
};

/*
 * Completion data has 32 bits to spare on sockets and shm. Some socket providers report a write's
 * length as 0, so there they carry the length. On shm they tell the target who wrote.
 */
static uint64_t completion_data(const struct ofi_port *port, const struct ir_rma *rma)
{
    uint64_t spare = port->data_carries_length ? rma->length : ofi_peer(rma->peer)->shm.seat;

    return spare << 32 | rma->data;
}

typedef ssize_t ofi_poster(struct ofi_port *port, struct ofi_op *op, fi_addr_t to);

static ssize_t post_send(struct ofi_port *port, struct ofi_op *op, fi_addr_t to)
{
    return fi_send(port->ep, op->packet, op->rma.length, op->descriptor, to, op);
}

static void *descriptor(const struct ir_rma *rma)
{
    return ofi_region(rma->region)->descriptor;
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

ssize_t ir_ofi_post_notice(struct ofi_port *port, struct ofi_op *op)
{
    const struct ir_rma *rma = &op->rma;

    return fi_writedata(port->ep, rma->local, 0, NULL, completion_data(port, rma),
                        ofi_peer(rma->peer)->entry, rma->remote, rma->key, op);
}

static ir_status status_of(const struct ofi_port *port, ssize_t result, struct ir_cause *why)
{
    if (!result)
        return IR_OK;
    return result == -FI_EAGAIN ? IR_AGAIN : ir_ofi_check(port->owner, "posting", result, why);
}

/* Frees the operation unless the provider takes it. */
static ir_status post(struct ofi_port *port, struct ir_pool *pool, struct ofi_op *op,
                      ofi_poster *poster, struct ir_cause *why)
{
    struct ofi_peer *peer = ofi_peer(op->rma.peer);
    ssize_t result = poster(port, op, peer->entry);

    if (result)
        ofi_free_op(pool, op);
    else
        peer->posted++;
    return status_of(port, result, why);
}

IR_STRETCH ir_status ir_ofi_send(struct ir_port *base, struct ir_peer *peer, const void *packet,
                                 size_t length, struct ir_cause *why)
{
    struct ofi_port *port = ofi_port(base);
    struct ofi_op *op;

    if (ofi_peer(peer)->posted >= PEER_PACKETS)
        return IR_AGAIN;
    ir_status status = ir_ofi_take_packet(port, &op, why);
    if (status)
        return status;
    op->kind = OFI_SEND;
    op->rma.peer = peer;
    op->rma.length = length;
    memcpy(op->packet, packet, length);
    return post(port, &port->packet_ops, op, post_send, why);
}

static ir_status start_rma(struct ofi_port *port, const struct ir_rma *rma, enum ofi_op_kind kind,
                           ofi_poster *poster, struct ir_cause *why)
{
    struct ofi_peer *peer = ofi_peer(rma->peer);

    if (peer->posted >= PEER_RMAS || peer->rma_bytes >= PEER_BYTES)
        return IR_AGAIN;
    struct ofi_op *op = ir_pool_take(&port->rma_ops);
    if (!op)
        return ir_no_memory(why);
    op->kind = kind;
    op->rma = *rma;

    ir_status status = post(port, &port->rma_ops, op, poster, why);
    if (!status)
        peer->rma_bytes += rma->length;
    return status;
}

IR_STRETCH ir_status ir_ofi_write(struct ir_port *port, const struct ir_rma *rma,
                                  struct ir_cause *why)
{
    return start_rma(ofi_port(port), rma, OFI_RMA, post_write, why);
}

/*
 * rxm crashes if a write with completion data is cut off half received, by a fence or by its
 * sender's death. There the bytes go without data, and once they are delivered an empty write,
 * which cannot be half received, carries it.
 */
ir_status ir_ofi_write_silently(struct ir_port *port, const struct ir_rma *rma,
                                struct ir_cause *why)
{
    return start_rma(ofi_port(port), rma, OFI_SILENT_WRITE, post_silent_write, why);
}

IR_STRETCH ir_status ir_ofi_read(struct ir_port *port, const struct ir_rma *rma,
                                 struct ir_cause *why)
{
    return start_rma(ofi_port(port), rma, OFI_RMA, post_read, why);
}

/* Ends a post on shm. Finishing what the provider still holds needs polls, doorbell or none. */
static ir_status end_shm_post(struct ofi_port *port, struct ofi_peer *peer, ir_status status)
{
    ir_shm_end_post(peer);
    if (peer->posted)
        IR_ENLIST(&port->shm.busy_peers, peer, shm.in_busy);
    return status;
}

/*
 * A short packet goes whole into the peer's queue, and leaves nothing to complete. On libfabric 2.5
 * a longer one holds a place of ours until the peer takes it, so it must count against its share.
 */
ir_status ir_ofi_send_shm(struct ir_port *base, struct ir_peer *to, const void *packet,
                          size_t length, struct ir_cause *why)
{
    struct ofi_port *port = ofi_port(base);
    struct ofi_peer *peer = ofi_peer(to);
    ir_status status = ir_shm_begin_post(port, peer, why);

    if (status)
        return status;
    status = length <= SHM_INLINE_BYTES
                 ? status_of(port, fi_inject(port->ep, packet, length, peer->entry), why)
                 : ir_ofi_send(base, to, packet, length, why);
    return end_shm_post(port, peer, status);
}

static ir_status start_shm_rma(struct ofi_port *port, const struct ir_rma *rma, ofi_poster *poster,
                               struct ir_cause *why)
{
    struct ofi_peer *peer = ofi_peer(rma->peer);
    ir_status status = ir_shm_begin_post(port, peer, why);

    return status ? status : end_shm_post(port, peer, start_rma(port, rma, OFI_RMA, poster, why));
}

ir_status ir_ofi_write_shm(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why)
{
    return start_shm_rma(ofi_port(port), rma, post_write, why);
}

ir_status ir_ofi_read_shm(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why)
{
    return start_shm_rma(ofi_port(port), rma, post_read, why);
}

/* Under a memory checker. The receiver takes every byte for defined, so only here can it show. */
ir_status ir_ofi_send_checked(struct ir_port *port, struct ir_peer *peer, const void *packet,
                              size_t length, struct ir_cause *why)
{
    VALGRIND_CHECK_MEM_IS_DEFINED(packet, length);
    return ofi_port(port)->owner->unchecked.send(port, peer, packet, length, why);
}
