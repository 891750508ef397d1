/* SPDX-License-Identifier: Apache-2.0 */
/* EFA's own error numbers, and what [efa_errno.h] turns them into. */
#include "simfabric/efa/efa.h"

static const struct row {
    enum efa_error error;
    int fi_errno;
    const char *text;
} rows[] = {
    {EFA_INTERNAL_ERROR, FI_EINVAL, "the queue pair has failed"},
    {EFA_BAD_LOCAL_KEY, FI_EINVAL, "the local registration does not allow it"},
    {EFA_TOO_LONG, FI_EMSGSIZE, "too long for the device"},
    {EFA_BAD_REMOTE_KEY, FI_EINVAL, "the remote registration does not allow it"},
    {EFA_NO_QUEUE_PAIR, FI_ENOTCONN, "the peer has no such queue pair"},
    {EFA_NO_RECEIVE, FI_ENORX, "the peer has posted no receive"},
    {EFA_SHORT_RECEIVE, FI_EMSGSIZE, "too long for the peer's receive"},
    {EFA_UNRESPONSIVE, FI_ECONNABORTED, "the peer has stopped answering"},
    {EFA_UNKNOWN_PEER, FI_ENOTCONN, "the peer does not have this address"},
    {EFA_UNREACHABLE, FI_EHOSTUNREACH, "the peer has never answered"},
    {EFA_FEATURE_MISMATCH, FI_EINVAL, "the peer's queue pair has other features"},
    {EFA_UNRESPONSIVE_AFTER_HANDSHAKE, FI_ECONNABORTED, "the peer is silent, after a handshake"},
    {EFA_UNRESPONSIVE_BEFORE_HANDSHAKE, FI_ECONNABORTED, "the peer is silent, before a handshake"},
    {0, FI_EOTHER, "an unknown error"},
};

static const struct row *row_of(int error)
{
    const struct row *row = rows;

    while (row->error && (int)row->error != error)
        row++;
    return row;
}

int efa_fi_errno(int error)
{
    return row_of(error)->fi_errno;
}

const char *efa_error_text(int error)
{
    return row_of(error)->text;
}

/* The efa fabric refines the device's 13. [rdm/efa_rdm_cq.c] */
static enum efa_error silence(const struct efa_op *op)
{
    if (!op->peer->has_answered)
        return EFA_UNREACHABLE;
    if (op->endpoint->direct)
        return EFA_UNRESPONSIVE;
    return op->peer->has_shaken_hands ? EFA_UNRESPONSIVE_AFTER_HANDSHAKE
                                      : EFA_UNRESPONSIVE_BEFORE_HANDSHAKE;
}

enum efa_error efa_error_of(const struct efa_op *op, enum sim_failure failure)
{
    static const enum efa_error errors[] = {
        [SIM_NO_PORT] = EFA_NO_QUEUE_PAIR,       [SIM_BAD_KEY] = EFA_BAD_REMOTE_KEY,
        [SIM_STRANGER] = EFA_UNKNOWN_PEER,       [SIM_NO_RECEIVE] = EFA_NO_RECEIVE,
        [SIM_SHORT_RECEIVE] = EFA_SHORT_RECEIVE, [SIM_MISMATCH] = EFA_FEATURE_MISMATCH,
    };

    return failure == SIM_UNANSWERED ? silence(op) : errors[failure];
}
