/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An engine on the seam's fabric, with a comm from one of its devices to another. Each job makes
 * the same calls, and so has the same ids, counters and slots. Its use of the seam is watched.
 */
#ifndef CONFORMANCE_UNIT_TINY_JOB_H
#define CONFORMANCE_UNIT_TINY_JOB_H

#include "conformance/unit/seam.h"
#include "plugin/engine/engine.h"

enum {
    JOB_MESSAGE_MAX = 20000,
    JOB_PORTS = 16,
    JOB_PACKETS = 64,
};

struct job_end {
    struct ir_device *device;
    struct ir_listener *idle; /* calling accept on it drives the device */
    struct ir_comm *comm;
    struct ir_memory *memory;
    struct ir_request *request;
    unsigned char buffer[JOB_MESSAGE_MAX];
};

struct tiny_job {
    struct ir_engine *engine;
    struct job_end sender, receiver;

    struct job_port {
        struct ir_port *port; /* NULL once closed */
        enum ir_role role;
    } ports[JOB_PORTS];
    struct ir_port *in_port;
    struct ir_region window; /* of the receiver's buffer */
    struct job_packet {
        size_t length;
        unsigned char bytes[1024];
    } sent[JOB_PACKETS]; /* the first ones */
    size_t port_count, sent_count;
    struct ir_rma written; /* the last */
    unsigned landings;

    const struct tiny_job *earlier; /* or NULL */
    uint64_t heard;                 /* the earlier job's packets that this one has been given */
    uint64_t token;                 /* if not 0, what the first device draws in place of chance */
};

/* There is one at a time. It has no keeper, so nothing happens between these calls. */
void job_start(struct tiny_job *job);
void job_stop(struct tiny_job *job);
void job_turn(struct tiny_job *job);

void job_post_receive(struct tiny_job *job);
/* IR_AGAIN while it is open. */
ir_status job_test(struct job_end *end);
/* Fills the open receive with bytes of one value, and requires that they arrive. */
void job_send(struct tiny_job *job, size_t size, unsigned char value);

#endif
