/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An operation's life. On efa-direct the caller's fi_context2 is the provider's from the post until
 * the completion is read, and a completion's flags come out of it. [efa_base_ep.h, efa_cq.c]
 */
#include <stdlib.h>

#include "simfabric/efa/efa.h"

enum {
    SCRIBBLE = 0xef
};

static struct efa_op *by_context;

bool efa_context_is_free(const struct efa_endpoint *endpoint, const void *context)
{
    struct efa_op *user;

    if (!endpoint->direct)
        return true;
    if (!context) /* it would be taken, and never complete */
        return !efa_violate("posted with no context on efa-direct");
    HASH_FIND_PTR(by_context, &context, user);
    return !user || !efa_violate("posted a context that is still in use");
}

void efa_begin_op(struct efa_op *op)
{
    struct efa_endpoint *endpoint = op->endpoint;

    if (op->mr)
        op->mr->posted++;
    if (op->peer) {
        op->peer->posted++;
        endpoint->tx_count++;
    } else {
        endpoint->rx_count++;
    }
    op->owns_context = endpoint->direct && !op->silent;
    if (!op->owns_context)
        return;
    memset(op->entry.op_context, SCRIBBLE, sizeof(struct fi_context2));
    HASH_ADD_PTR(by_context, entry.op_context, op);
}

static void release_buffer_and_peer(struct efa_op *op)
{
    if (op->mr)
        op->mr->posted--;
    if (op->owns_mr)
        efa_deregister(op->mr);
    if (op->peer)
        op->peer->posted--;
    op->mr = NULL;
    op->peer = NULL;
    op->owns_mr = false;
}

void efa_complete_op(struct efa_op *op, int error)
{
    struct efa_endpoint *endpoint = op->endpoint;
    bool transmits = op->peer;

    op->error = error;
    endpoint->tx_count -= transmits;
    release_buffer_and_peer(op);
    if (op->silent && !error)
        efa_free_op(op);
    else
        efa_push_completion(transmits ? endpoint->tx_cq : endpoint->rx_cq, op);
}

void efa_retire_op(struct efa_op *op)
{
    const uint8_t *context = op->entry.op_context;

    for (size_t i = 0; op->owns_context && i < sizeof(struct fi_context2); i++)
        if (context[i] != SCRIBBLE) {
            efa_violate("changed a context before its completion was read");
            break;
        }
    if (op->error && op->ends_again) {
        op->ends_again = false;
        TAILQ_INSERT_TAIL(&op->endpoint->given_up, op, in_queue);
    } else {
        efa_free_op(op);
    }
}

void efa_free_op(struct efa_op *op)
{
    release_buffer_and_peer(op);
    if (op->owns_context)
        HASH_DEL(by_context, op); // NOLINT(clang-analyzer-*): it cannot follow uthash
    free(op);
}
