/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/unit/efa.h"

void pair_open(struct pair *pair, size_t size)
{
    end_open(&pair->out, IR_OUT, size);
    end_open(&pair->in, IR_IN, size);
    fill_pattern(pair->out.buffer, size);
    end_insert(&pair->in, &pair->out);
    pair->rma = rma_between(&pair->out, end_insert(&pair->out, &pair->in), &pair->in, 0);
}

void pair_post(struct pair *pair)
{
    struct ir_cause why;

    for (ir_status status; (status = fabric->ops->write(pair->out.port, &pair->rma, &why));) {
        require(status == IR_AGAIN, "%s", why.text);
        seam_turn(&pair->out, &pair->in);
    }
}

void pair_write(struct pair *pair)
{
    pair_post(pair);
    while (!pair->in.events[IR_EVENT_LANDED] || !pair->out.events[IR_EVENT_RELEASED]) {
        require(!pair->out.events[IR_EVENT_FAILED], "%s", pair->out.last.error);
        seam_turn(&pair->out, &pair->in);
    }
}

void pair_close(struct pair *pair)
{
    end_free(&pair->out);
    end_free(&pair->in);
    seam_close();
}

void send_packet(struct end *from, struct ir_peer *peer, struct end *to)
{
    struct ir_cause why;

    fill_pattern(from->buffer, from->size);
    for (ir_status status;
         (status = fabric->ops->send(from->port, peer, from->buffer, from->size, &why));) {
        require(status == IR_AGAIN, "%s", why.text);
        seam_turn(from, to);
    }
}

void deliver_packet(struct end *from, struct ir_peer *peer, struct end *to)
{
    for (unsigned before = to->events[IR_EVENT_PACKET]; to->events[IR_EVENT_PACKET] == before;) {
        send_packet(from, peer, to);
        seam_idle(from, to, 10);
    }
    ck_assert(has_pattern(to->buffer, from->size));
}
