/* SPDX-License-Identifier: Apache-2.0 */
/* What the device does with traffic: it lets it in, finds it a receive, and answers. */
#include <stdlib.h>

#include "simfabric/efa/efa.h"

enum {
    ENDLESS_RETRIES = 7
};

/* What a transfer keeps of its sender, which may be gone by the time that it arrives. */
enum mark {
    HAS_DATA = 1 << 0,
    UNSOLICITED = 1 << 1,
    RETRIES_FOR_EVER = 1 << 2,
    MUST_BE_KNOWN = 1 << 3, /* the target must have inserted the initiator */
    MUST_MATCH = 1 << 4,    /* no handshake has compared the two ends' features */
    THROUGH_SHM = 1 << 5,
    SHAKES_HANDS = 1 << 6,
    IS_DIRECT = 1 << 7,
};

/* A packet, or a write's data, that has no receive yet. */
struct efa_arrival {
    TAILQ_ENTRY(efa_arrival) in_endpoint;
    struct sim_transfer *unanswered; /* or NULL, if the provider has buffered it */
    bool is_packet;
    uint32_t data;
    size_t length;
    char bytes[];
};

/* [rdm/efa_rdm_ep_fiops.c] */
static bool goes_through_shm(const struct efa_endpoint *endpoint, const struct sim_port *target)
{
    return target && target->rank == endpoint->port->rank && endpoint->domain->has_shm &&
           efa_allows_shm(endpoint);
}

/*
 * On the efa fabric the target's poll does the work of an emulated operation, and answers the
 * handshake that the first RMA to a peer waits for. [rdm/efa_rdm_rma.c, rdm/efa_rdm_rma.h]
 */
static void plan_rma(struct sim_transfer *transfer, struct efa_op *op)
{
    const struct efa_endpoint *endpoint = op->endpoint;
    const struct efa_endpoint *target = transfer->target ? transfer->target->owner : NULL;
    bool compares = !endpoint->direct && !endpoint->options.homogeneous;
    bool differs =
        op->has_data && target && target->options.unsolicited != endpoint->options.unsolicited;
    bool emulated = efa_emulates(endpoint, !transfer->is_read) || (compares && differs);
    bool greets = compares && target != endpoint && !op->peer->has_shaken_hands;

    op->ends_again = emulated && !transfer->is_read && op->entry.len > EFA_MTU;
    transfer->awaits_poll = emulated || greets;
    transfer->marks |= (compares || emulated ? 0 : MUST_BE_KNOWN | MUST_MATCH) |
                       (transfer->awaits_poll ? SHAKES_HANDS : 0) |
                       (goes_through_shm(endpoint, transfer->target) ? THROUGH_SHM : 0);
}

/* The efa fabric backs off in software when the device's retries run out. [man/fi_efa.7.md] */
static void taken(struct sim_transfer *transfer)
{
    struct efa_op *op = transfer->rma.context;
    const struct efa_endpoint *endpoint = op->endpoint;
    bool endless = !endpoint->direct || endpoint->options.rnr_retry >= ENDLESS_RETRIES;

    transfer->marks = (op->has_data ? HAS_DATA : 0) | (endless ? RETRIES_FOR_EVER : 0) |
                      (endpoint->options.unsolicited ? UNSOLICITED : 0) |
                      (endpoint->direct ? IS_DIRECT : 0);
    if (transfer->is_packet)
        op->checksum = XXH3_64bits(op->buffer, op->entry.len);
    else
        plan_rma(transfer, op);
    efa_begin_op(op);
}

static bool turn_away(struct sim_transfer *transfer, enum sim_failure failure, const char *fault)
{
    transfer->failure = failure;
    if (fault)
        sim_violate("rank %u reached into rank %u %s", transfer->source->rank->number,
                    transfer->target->rank->number, fault);
    return false;
}

static bool is_in_range(const struct ir_rma *rma, const struct sim_region *region)
{
    uint64_t offset = rma->remote - region->base.base;

    return offset <= region->length && rma->length <= region->length - offset;
}

/*
 * The target of an emulated write has its own device fetch the bytes. Before 2.2, efa_mr_reg_impl
 * lets a device that has no RDMA writes store only into memory that allows FI_RECV. [efa_mr.c]
 */
static bool device_may_store(const struct efa_mr *mr)
{
    const struct efa_domain *domain = mr->domain;

    return mr->access & FI_RECV || !efa_is_before(domain, 2, 2) ||
           (domain->device.writes && !efa_is_before(domain, 1, 18));
}

/* An address that has been removed since is a race that the caller cannot help, and only fails. */
static bool admits(struct sim_transfer *transfer, const struct sim_region *region)
{
    const struct efa_endpoint *endpoint = transfer->target->owner;
    const struct efa_peer *initiator = efa_find_peer(endpoint->av, &transfer->source->base.address);
    const struct efa_mr *mr = region ? region->owner : NULL;
    uint64_t needed = transfer->is_read ? FI_REMOTE_READ : FI_REMOTE_WRITE;
    unsigned marks = transfer->marks;

    if (marks & MUST_BE_KNOWN && (!initiator || initiator->index == FI_ADDR_NOTAVAIL))
        return turn_away(transfer, SIM_STRANGER, /* [man/fi_efa.7.md] */
                         initiator || !transfer->source->open
                             ? NULL
                             : "from an address that it has not inserted");
    if (!mr || !is_in_range(&transfer->rma, region))
        return turn_away(transfer, SIM_BAD_KEY, "with a bad key or range");
    if (!(mr->access & endpoint->caps & needed))
        return turn_away(transfer, SIM_BAD_KEY, "in a way that the target has not allowed");
    if (!transfer->is_read && !device_may_store(mr))
        return turn_away(transfer, SIM_BAD_KEY, "where the target's device may not store");
    if (marks & MUST_MATCH && marks & HAS_DATA &&
        endpoint->options.unsolicited != !!(marks & UNSOLICITED))
        return turn_away(transfer, SIM_MISMATCH, NULL);
    if (mr->extent.on_gpu && marks & THROUGH_SHM) /* so a read would flush no NIC */
        return turn_away(transfer, SIM_BAD_KEY, "on its GPU, through shm and not through the NIC");
    if (mr->extent.on_gpu && efa_lacks(endpoint->domain, EFA_NO_P2P))
        return turn_away(transfer, SIM_BAD_KEY, "on its GPU, which takes a copy by CUDA");
    return true;
}

static void refuse(struct sim_transfer *transfer, enum sim_failure failure)
{
    transfer->broken = true;
    transfer->failure = failure;
    sim_answer(transfer);
}

static void report_write(struct efa_op *op, uint32_t data, size_t length)
{
    op->entry.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA; /* [efa_cq.c] */
    op->entry.data = data;
    op->entry.len = length;
    efa_complete_op(op, 0);
}

static void free_arrival(struct efa_endpoint *endpoint, struct efa_arrival *arrival)
{
    TAILQ_REMOVE(&endpoint->waiting, arrival, in_endpoint);
    sim_drop_transfer(arrival->unanswered);
    free(arrival);
}

static void fill_receive(struct efa_op *op, const struct efa_arrival *arrival)
{
    if (!arrival->is_packet) {
        report_write(op, arrival->data, arrival->length);
    } else if (arrival->length > op->entry.len) {
        sim_violate("rank %u posted a receive of %zu bytes, and a send of %zu took it",
                    op->endpoint->object.rank->number, op->entry.len, arrival->length);
        efa_complete_op(op, EFA_SHORT_RECEIVE);
        if (arrival->unanswered)
            refuse(arrival->unanswered, SIM_SHORT_RECEIVE);
        return;
    } else {
        if (arrival->length)
            memcpy(op->buffer, arrival->bytes, arrival->length);
        op->entry.len = arrival->length;
        efa_complete_op(op, 0);
    }
    if (arrival->unanswered)
        sim_answer(arrival->unanswered);
}

void efa_match_receives(struct efa_endpoint *endpoint)
{
    struct efa_arrival *arrival, *next;

    TAILQ_FOREACH_SAFE(arrival, &endpoint->waiting, in_endpoint, next) {
        struct efa_op *op = TAILQ_FIRST(&endpoint->receives);
        if (!op)
            break;
        TAILQ_REMOVE(&endpoint->receives, op, in_queue);
        endpoint->rx_count--;
        fill_receive(op, arrival);
        free_arrival(endpoint, arrival);
    }
}

void efa_turn_away_waiting(struct efa_endpoint *endpoint)
{
    struct efa_arrival *arrival, *next;

    TAILQ_FOREACH_SAFE(arrival, &endpoint->waiting, in_endpoint, next) {
        if (arrival->unanswered)
            refuse(arrival->unanswered, SIM_NO_PORT);
        free_arrival(endpoint, arrival);
    }
}

/* `packet` is NULL for a write. */
static struct efa_arrival *line_up(struct efa_endpoint *endpoint, const void *packet, size_t length)
{
    struct efa_arrival *arrival = sim_resize(NULL, 1, sizeof(*arrival) + (packet ? length : 0));

    *arrival = (struct efa_arrival){.is_packet = packet, .length = length};
    if (packet)
        memcpy(arrival->bytes, packet, length);
    TAILQ_INSERT_TAIL(&endpoint->waiting, arrival, in_endpoint);
    return arrival;
}

/* On efa-direct the sender's device tries again until there is a receive. [man/fi_efa.7.md] */
static void await_receive(struct efa_endpoint *endpoint, const struct sim_piece *last)
{
    struct sim_transfer *transfer = last->transfer;

    if (TAILQ_EMPTY(&endpoint->receives) && !(transfer->marks & RETRIES_FOR_EVER)) {
        refuse(transfer, SIM_NO_RECEIVE);
        return;
    }
    struct efa_arrival *arrival = transfer->is_packet
                                      ? line_up(endpoint, last->bytes, last->length)
                                      : line_up(endpoint, NULL, transfer->rma.length);
    arrival->data = transfer->rma.data;
    arrival->unanswered = transfer;
    transfer->references++;
    efa_match_receives(endpoint);
}

static void landed(const struct sim_piece *last)
{
    struct sim_transfer *transfer = last->transfer;
    struct efa_endpoint *endpoint = last->target->owner;
    bool has_data = transfer->marks & HAS_DATA;

    /* One has a wire protocol and the other has none. [prov/efa/docs/efa_fabric_comparison.md] */
    if (endpoint->direct != !!(transfer->marks & IS_DIRECT)) {
        refuse(transfer, SIM_MISMATCH);
        return;
    }
    if (endpoint->direct && (transfer->is_packet || (has_data && !endpoint->options.unsolicited))) {
        await_receive(endpoint, last);
        return;
    }
    if (transfer->is_packet) {
        line_up(endpoint, last->bytes, last->length);
    } else if (has_data) {
        struct efa_op *op = sim_alloc(sizeof(*op));
        op->endpoint = endpoint;
        report_write(op, transfer->rma.data, transfer->rma.length);
    }
    sim_answer(transfer);
}

static void released(struct sim_transfer *transfer, bool failed)
{
    struct efa_op *op = transfer->rma.context;

    if (transfer->is_packet && !op->silent &&
        op->checksum != XXH3_64bits(op->buffer, op->entry.len))
        sim_violate("rank %u changed a send's bytes in flight", transfer->source->rank->number);
    op->peer->has_answered |= !failed || transfer->failure != SIM_UNANSWERED;
    op->peer->has_shaken_hands |= !failed && transfer->marks & SHAKES_HANDS;
    efa_complete_op(op, failed ? (int)efa_error_of(op, transfer->failure) : 0);
}

const struct sim_front efa_front = {
    .taken = taken, .admits = admits, .landed = landed, .released = released};

/*
 * A long emulated write that has failed may end again. efa_rdm_pke_handle_eor_recv reports success
 * if the target read it after all [rdm/efa_rdm_pke_nonreq.c], and before 2.3.1
 * efa_rdm_txe_handle_error reports each packet that fails [rdm/efa_rdm_ope.c]. Here that comes at
 * the worst time, when a later post may have the same context.
 */
static void end_again(struct efa_endpoint *endpoint)
{
    for (struct efa_op *op; endpoint->tx_count && (op = TAILQ_FIRST(&endpoint->given_up));) {
        TAILQ_REMOVE(&endpoint->given_up, op, in_queue);
        if (!efa_is_before(endpoint->domain, 2, 4))
            op->error = 0;
        efa_push_completion(endpoint->tx_cq, op);
    }
}

/* efa_cq_readfrom passes on what the device says, and writes no event for it. [efa_cq.c] */
static void flush_receives(struct efa_endpoint *endpoint)
{
    for (struct efa_op *op; (op = TAILQ_FIRST(&endpoint->receives));) {
        TAILQ_REMOVE(&endpoint->receives, op, in_queue);
        endpoint->rx_count--;
        efa_complete_op(op, EFA_INTERNAL_ERROR);
    }
}

/* The port's own queue holds only the packets that a test has injected. */
void efa_progress(struct efa_endpoint *endpoint)
{
    struct ir_event event;

    while (sim_poll(&endpoint->port->base, &event, 1))
        line_up(endpoint, event.bytes, event.length);
    efa_match_receives(endpoint);
    end_again(endpoint);
    if (endpoint->direct && endpoint->port->base.health == IR_PORT_BROKEN)
        flush_receives(endpoint);
}
