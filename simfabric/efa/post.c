/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Posting, after [efa_msg.c] and [efa_rma.c]. A release build of those checks almost none of this:
 * the device fails the operation, or the provider reads what it should not.
 */
#include <stdlib.h>

#include "simfabric/efa/efa.h"

struct post {
    uint64_t kind; /* FI_SEND, FI_RECV, FI_WRITE or FI_READ */
    const void *buffer;
    size_t length;
    void *descriptor;
    fi_addr_t peer;
    uint64_t remote, key;
    bool has_data, injected, bufferless;
    uint64_t data;
    void *context;
};

static bool is_rma(const struct post *post)
{
    return post->kind & (FI_WRITE | FI_READ);
}

static size_t longest(const struct efa_endpoint *endpoint, const struct post *post)
{
    if (post->injected)
        return EFA_INLINE_BYTES;
    if (post->kind == FI_RECV)
        return SIZE_MAX;
    return is_rma(post) ? endpoint->options.max_rma_size : endpoint->options.max_msg_size;
}

static int check_post(const struct efa_endpoint *endpoint, const struct post *post)
{
    uint64_t needed = post->kind | (is_rma(post) ? FI_RMA : FI_MSG);

    if (!endpoint->port)
        return efa_violate("posted on an endpoint that is not enabled");
    /* A receive may be there only for a write to use up. */
    if (needed & ~endpoint->caps && !(post->kind == FI_RECV && endpoint->mode & FI_RX_CQ_DATA))
        return efa_violate("posted what its endpoint's capabilities leave out");
    if (post->length > longest(endpoint, post))
        return efa_violate("posted %zu bytes, and the limit is %zu", post->length,
                           longest(endpoint, post));
    if (post->data > UINT32_MAX) /* the rest would be cut off in silence */
        return efa_violate("posted more than 4 bytes of completion data");
    if (post->kind != FI_RECV && !efa_peer_at(endpoint->av, post->peer))
        return efa_violate("posted to an address that is not in its address vector");
    return post->injected || efa_context_is_free(endpoint, post->context) ? 0 : -FI_EINVAL;
}

static bool covers(const struct efa_mr *mr, const struct post *post)
{
    uintptr_t offset = (uintptr_t)post->buffer - (uintptr_t)mr->extent.base;

    return offset <= mr->extent.length && post->length <= mr->extent.length - offset;
}

/* Where the device cannot reach, the efa fabric copies with CUDA, which can deadlock with NCCL. */
static int check_gpu_buffer(const struct efa_endpoint *endpoint, const struct post *post)
{
    if (!is_rma(post))
        return efa_violate("sent from or received into GPU memory, which has no model here");
    if (efa_lacks(endpoint->domain, EFA_NO_P2P))
        return efa_violate("posted GPU memory that the provider would have to copy with CUDA");
    return 0;
}

/* Only a send that fits inline goes without a descriptor, where FI_MR_LOCAL was agreed. */
static int find_buffer(struct efa_op *op, const struct post *post)
{
    struct efa_domain *domain = op->endpoint->domain;

    if (!post->descriptor) {
        bool is_inline = post->kind == FI_SEND && post->length <= EFA_INLINE_BYTES;
        bool is_empty = post->bufferless || (!post->length && !op->endpoint->direct);
        if (domain->mr_mode & FI_MR_LOCAL && !is_inline && !is_empty)
            return efa_violate("posted a buffer with no descriptor");
        if (!is_rma(post))
            return 0;
        struct ir_extent extent = {.base = (void *)post->buffer, .length = post->length};
        int error = efa_register(domain, &extent, post->kind, FI_KEY_NOTAVAIL, &op->mr);
        op->owns_mr = !error;
        return error;
    }
    struct efa_mr *mr = efa_find_mr(domain, post->descriptor);
    if (!mr || !covers(mr, post))
        return efa_violate("posted a buffer with a descriptor that is not its own on this domain");
    if (!(mr->access & post->kind))
        return efa_violate("posted a buffer whose registration does not allow that use");
    op->mr = mr;
    return mr->extent.on_gpu ? check_gpu_buffer(op->endpoint, post) : 0;
}

static ssize_t transmit(struct efa_op *op, const struct post *post)
{
    struct sim_port *port = op->endpoint->port;
    struct ir_rma rma = {.peer = &op->peer->base,
                         .local = op->buffer,
                         .region = op->mr ? op->mr->region : NULL,
                         .length = post->length,
                         .remote = post->remote,
                         .key = post->key,
                         .data = (uint32_t)post->data,
                         .context = op};
    struct ir_cause why;
    ir_status status;

    if (op->endpoint->tx_count >= op->endpoint->tx_depth)
        return -FI_EAGAIN;
    /* The real target sorts what arrives. Here sends stay in order by going one at a time. */
    if (post->kind == FI_SEND && op->endpoint->orders_sends && op->peer->posted)
        return -FI_EAGAIN;
    if (post->kind == FI_SEND)
        status = sim_send_reliably(port, &rma, &why);
    else if (post->kind == FI_WRITE)
        status = sim_write(&port->base, &rma, &why);
    else
        status = sim_read(&port->base, &rma, &why);
    return !status ? 0 : status == IR_AGAIN ? -FI_EAGAIN : -FI_ENETDOWN;
}

static ssize_t await_arrival(struct efa_op *op)
{
    struct efa_endpoint *endpoint = op->endpoint;

    if (endpoint->rx_count >= endpoint->rx_depth || sim_chance(sim.profile.again))
        return -FI_EAGAIN;
    efa_begin_op(op);
    endpoint->has_received = true;
    TAILQ_INSERT_TAIL(&endpoint->receives, op, in_queue);
    if (endpoint->direct)
        efa_match_receives(endpoint);
    return 0;
}

static ssize_t submit(struct fid_ep *fid, const struct post *post)
{
    EFA_CALL;
    struct efa_endpoint *endpoint = IR_CONTAINER(fid, struct efa_endpoint, fid);
    ssize_t error = check_post(endpoint, post);

    if (error)
        return error;
    struct efa_op *op = sim_alloc(sizeof(*op));
    *op = (struct efa_op){.endpoint = endpoint,
                          .entry = {.op_context = post->context,
                                    .flags = post->kind | (is_rma(post) ? FI_RMA : FI_MSG),
                                    .len = post->length},
                          .buffer = (void *)post->buffer,
                          .peer =
                              post->kind == FI_RECV ? NULL : efa_peer_at(endpoint->av, post->peer),
                          .has_data = post->has_data,
                          .silent = post->injected};
    error = find_buffer(op, post);
    if (!error)
        error = op->peer ? transmit(op, post) : await_arrival(op);
    if (!error)
        return 0;
    if (op->owns_mr)
        efa_deregister(op->mr);
    free(op);
    return error;
}

static ssize_t post_recv(struct fid_ep *fid, void *buffer, size_t length, void *descriptor,
                         fi_addr_t source, void *context)
{
    return submit(fid,
                  &(struct post){FI_RECV, buffer, length, descriptor, source, .context = context});
}

static ssize_t post_send(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                         fi_addr_t peer, void *context)
{
    return submit(fid,
                  &(struct post){FI_SEND, buffer, length, descriptor, peer, .context = context});
}

static ssize_t post_inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t peer)
{
    return submit(fid, &(struct post){FI_SEND, buffer, length, .peer = peer, .injected = true});
}

static ssize_t post_read(struct fid_ep *fid, void *buffer, size_t length, void *descriptor,
                         fi_addr_t peer, uint64_t remote, uint64_t key, void *context)
{
    return submit(fid, &(struct post){FI_READ, buffer, length, descriptor, peer, remote, key,
                                      .context = context});
}

static ssize_t post_write(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                          fi_addr_t peer, uint64_t remote, uint64_t key, void *context)
{
    return submit(fid, &(struct post){FI_WRITE, buffer, length, descriptor, peer, remote, key,
                                      .context = context});
}

static ssize_t post_writedata(struct fid_ep *fid, const void *buffer, size_t length,
                              void *descriptor, uint64_t data, fi_addr_t peer, uint64_t remote,
                              uint64_t key, void *context)
{
    return submit(fid, &(struct post){FI_WRITE, buffer, length, descriptor, peer, remote, key,
                                      .has_data = true, .data = data, .context = context});
}

/* A receive of no buffers needs no descriptor, and can still be used up by a write. */
static ssize_t post_recvv(struct fid_ep *fid, const struct iovec *buffers, void **descriptors,
                          size_t count, fi_addr_t source, void *context)
{
    if (count > 1)
        return efa_unmodelled();
    if (!count)
        return submit(fid, &(struct post){FI_RECV, .bufferless = true, .context = context});
    return post_recv(fid, buffers->iov_base, buffers->iov_len, descriptors ? *descriptors : NULL,
                     source, context);
}

static ssize_t post_recvmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
    if (flags & ~FI_COMPLETION)
        return efa_unmodelled();
    return post_recvv(fid, message->msg_iov, message->desc, message->iov_count, message->addr,
                      message->context);
}

struct fi_ops_msg efa_msg_ops = {
    .size = sizeof(efa_msg_ops),
    .recv = post_recv,
    .recvv = post_recvv,
    .recvmsg = post_recvmsg,
    .send = post_send,
    .inject = post_inject,
    EFA_UNMODELLED(fi_ops_msg, sendv),
    EFA_UNMODELLED(fi_ops_msg, sendmsg),
    EFA_UNMODELLED(fi_ops_msg, senddata),
    EFA_UNMODELLED(fi_ops_msg, injectdata),
};

struct fi_ops_rma efa_rma_ops = {
    .size = sizeof(efa_rma_ops),
    .read = post_read,
    .write = post_write,
    .writedata = post_writedata,
    EFA_UNMODELLED(fi_ops_rma, readv),
    EFA_UNMODELLED(fi_ops_rma, readmsg),
    EFA_UNMODELLED(fi_ops_rma, writev),
    EFA_UNMODELLED(fi_ops_rma, writemsg),
    EFA_UNMODELLED(fi_ops_rma, inject),
    EFA_UNMODELLED(fi_ops_rma, injectdata),
};
