/* SPDX-License-Identifier: Apache-2.0 */
/* What the tests on the simulated EFA provider share. */
#ifndef CONFORMANCE_UNIT_EFA_H
#define CONFORMANCE_UNIT_EFA_H

#include "conformance/unit/seam.h"

enum {
    MESSAGE = 100000,
};

/* An out port that is ready to write its whole buffer to an in port. */
struct pair {
    struct end out, in;
    struct ir_rma rma;
};

void pair_open(struct pair *pair, size_t size);
void pair_post(struct pair *pair);
void pair_write(struct pair *pair); /* and waits for both ends' events */
void pair_close(struct pair *pair); /* the fabric too */

void send_packet(struct end *from, struct ir_peer *peer, struct end *to);
/* Sends until one arrives. */
void deliver_packet(struct end *from, struct ir_peer *peer, struct end *to);

void add_oldest_efa_tests(TCase *tests);
void add_efa_installation_tests(TCase *tests);
void add_efa_gpu_tests(TCase *tests);
void add_efa_port_tests(TCase *tests);
void add_efa_misuse_tests(TCase *tests);
void add_efa_baseline_tests(TCase *tests);

#endif
