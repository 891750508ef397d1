/* SPDX-License-Identifier: Apache-2.0 */
/* Completion queues, after [efa_cq.c] and [prov/util/src/util_cq.c]. */
#include <stdio.h>
#include <stdlib.h>

#include "simfabric/efa/efa.h"

enum {
    DIRECT_DEFAULT_ENTRIES = 12288, /* [efa.h] */
    RDM_LEAST_ENTRIES = 8192,       /* [efa_domain.c] */
    ERROR_AGAIN_CHANCE = 250,
};

/* Nothing guards the device's queue. [prov/efa/docs/efa_fabric_comparison.md] */
void efa_push_completion(struct efa_cq *cq, struct efa_op *op)
{
    if (cq->count++ == cq->capacity)
        sim_violate("a completion queue of rank %u, of %zu entries, was overrun",
                    cq->object.rank->number, cq->capacity);
    TAILQ_INSERT_TAIL(&cq->entries, op, in_queue);
}

static void take_out(struct efa_cq *cq, struct efa_op *op)
{
    TAILQ_REMOVE(&cq->entries, op, in_queue);
    cq->count--;
    cq->error_announced = false;
}

void efa_drain_completions(struct efa_cq *cq, const struct efa_endpoint *endpoint)
{
    struct efa_op *op, *next;

    TAILQ_FOREACH_SAFE(op, &cq->entries, in_queue, next)
        if (op->endpoint == endpoint) {
            take_out(cq, op);
            efa_free_op(op);
        }
}

static void hand_over(struct efa_cq *cq, struct efa_op *op)
{
    take_out(cq, op);
    sim_digest_add(op->entry.flags << 32 ^ op->entry.data ^ (uint64_t)op->error);
    sim_record(SIM_POLLED, op->endpoint->port, NULL, op->entry.len, NULL);
    efa_retire_op(op);
}

static ssize_t read_entries(struct fid_cq *fid, void *buffer, size_t most)
{
    EFA_CALL;
    struct efa_cq *cq = IR_CONTAINER(fid, struct efa_cq, fid);
    struct efa_endpoint *endpoint;
    struct efa_op *op, *next;
    size_t count = 0;

    TAILQ_FOREACH(endpoint, &cq->domain->endpoints, in_domain)
        if (endpoint->port && (endpoint->tx_cq == cq || endpoint->rx_cq == cq))
            efa_progress(endpoint);
    TAILQ_FOREACH_SAFE(op, &cq->entries, in_queue, next) {
        if (count == most)
            break;
        if (op->error) { /* efa_cq_readfrom stays at it, even if it has entries to return */
            cq->error_announced = true;
            return count ? (ssize_t)count : -FI_EAVAIL;
        }
        memcpy((char *)buffer + count++ * cq->entry_bytes, &op->entry, cq->entry_bytes);
        hand_over(cq, op);
    }
    return count ? (ssize_t)count : -FI_EAGAIN;
}

/*
 * A size that is not 0 makes err_data the caller's buffer, so an entry that is used again uncleared
 * has the provider write to one that it has freed. efa-direct writes without regard to the size.
 */
static int check_error_entry(const struct efa_cq *cq, const struct fi_cq_err_entry *entry)
{
    if (entry->err || entry->prov_errno || entry->op_context || entry->flags ||
        (entry->err_data_size && (!entry->err_data || entry->err_data == cq->error_text)))
        return efa_violate("gave fi_cq_readerr an entry that it had not cleared");
    if (cq->domain->fabric->direct && entry->err_data_size &&
        entry->err_data_size < sizeof(cq->error_text))
        return efa_violate("gave fi_cq_readerr fewer than %zu bytes for efa-direct's text",
                           sizeof(cq->error_text));
    return 0;
}

static void describe_error(struct efa_cq *cq, const struct efa_op *op,
                           struct fi_cq_err_entry *entry)
{
    char *text = entry->err_data_size ? entry->err_data : cq->error_text;
    size_t room = entry->err_data_size ? entry->err_data_size : sizeof(cq->error_text);

    snprintf(text, room, "%s, on %s", efa_error_text(op->error), cq->domain->device.name);
    memcpy(entry, &op->entry, sizeof(op->entry));
    entry->err = efa_fi_errno(op->error);
    entry->prov_errno = op->error;
    entry->err_data = text;
    entry->err_data_size = strlen(text) + 1;
    /* From API 1.20 a source address follows, and [include/ofi_util.h] fills that in too. */
    if (efa_api_has(cq->domain, 1, 20))
        memset(&entry->err_data_size + 1, 0xff, sizeof(fi_addr_t));
}

/* An error that fi_cq_read has announced may yet give -FI_EAGAIN, as when another thread took it.
 */
static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
    EFA_CALL;
    struct efa_cq *cq = IR_CONTAINER(fid, struct efa_cq, fid);
    struct efa_op *op = TAILQ_FIRST(&cq->entries);
    bool announced = cq->error_announced;
    int error = check_error_entry(cq, entry);

    (void)flags;
    if (error)
        return error;
    cq->error_announced = false;
    if (!op || !op->error || (cq->domain->fabric->direct && !announced) ||
        sim_chance(ERROR_AGAIN_CHANCE))
        return -FI_EAGAIN;
    describe_error(cq, op, entry);
    hand_over(cq, op);
    return 1;
}

static const char *error_text(struct fid_cq *fid, int error, const void *data, char *buffer,
                              size_t length)
{
    (void)fid, (void)buffer, (void)length; /* it leaves the caller's buffer alone */
    return data ? data : efa_error_text(error);
}

static int close_cq(struct fid *fid)
{
    EFA_CALL;
    struct efa_cq *cq = IR_CONTAINER(fid, struct efa_cq, fid);
    int error = efa_close_object(&cq->object, "a completion queue");

    if (error)
        return error;
    cq->domain->queues--;
    free(cq);
    return 0;
}

static struct fi_ops cq_fid_ops = EFA_FID_OPS(close_cq);

static struct fi_ops_cq cq_ops = {
    .size = sizeof(cq_ops),
    .read = read_entries,
    .readerr = read_error,
    .strerror = error_text,
    EFA_UNMODELLED(fi_ops_cq, readfrom),
    EFA_UNMODELLED(fi_ops_cq, sread),
    EFA_UNMODELLED(fi_ops_cq, sreadfrom),
    EFA_UNMODELLED(fi_ops_cq, signal),
};

int efa_open_cq(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **out, void *context)
{
    static const size_t entry_bytes[] = {[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
                                         [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
                                         [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
                                         [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry)};
    EFA_CALL;

    if (attr->format >= IR_COUNT(entry_bytes) || attr->wait_obj != FI_WAIT_NONE)
        return -FI_ENOSYS;

    struct efa_cq *cq = sim_alloc(sizeof(*cq));
    cq->fid = (struct fid_cq){.fid = {FI_CLASS_CQ, context, &cq_fid_ops}, .ops = &cq_ops};
    cq->domain = IR_CONTAINER(fid, struct efa_domain, fid);
    efa_open_object(&cq->object, &cq->domain->object);
    cq->domain->queues++;
    cq->entry_bytes = entry_bytes[attr->format];
    if (cq->domain->fabric->direct)
        cq->capacity = attr->size ? attr->size : DIRECT_DEFAULT_ENTRIES;
    else
        cq->capacity = ir_max(attr->size, RDM_LEAST_ENTRIES);
    TAILQ_INIT(&cq->entries);
    *out = &cq->fid;
    return 0;
}
