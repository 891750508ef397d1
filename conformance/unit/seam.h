/* SPDX-License-Identifier: Apache-2.0 */
/* A fabric of either back end, and ports on it, for tests of the seam. All traffic is loopback. */
#ifndef CONFORMANCE_UNIT_SEAM_H
#define CONFORMANCE_UNIT_SEAM_H

#include "conformance/unit/unit.h"
#include "plugin/fabric/fabric.h"

enum backend {
    ON_SIM_EFA,
    ON_SIM_TCP,
    ON_SIM_SHM,
    ON_TCP,
    ON_SHM,
    ON_FI_PROVIDER_TCP, /* on libfabric 1.17 this leaves only rxm */
    ON_TCP_IN_A_DRILL,
    BACKENDS,
    /* The simulated efa provider: on p5 with no provider named, on p5's efa fabric, and on p4d. */
    ON_EFA = BACKENDS,
    ON_EFA_RDM,
    ON_EFA_P4D,
    EFA_BACKENDS,
};

extern struct ir_fabric *fabric;
extern char seam_log[]; /* all that the back end has said */
extern size_t seam_nic; /* on which ends are opened */

void add_seam_tests_on(TCase *tests, enum backend first, enum backend end);

void seam_open(enum backend backend);
/* Wraps the open fabric in a drill, as rank 0. */
void seam_drill(const char *script);
/* Also checks that the simulator saw no violation. */
void seam_close(void);

/* A port, with a buffer registered on it and a tally of its events. */
struct end {
    struct ir_port *port;
    unsigned char *buffer;
    size_t size;
    struct ir_region *region;
    struct ir_event last; /* a packet's bytes are copied to the buffer */
    unsigned events[IR_EVENT_FAILED + 1];
};

void end_open(struct end *end, enum ir_role role, size_t size);
void end_open_on(struct end *end, unsigned rail, enum ir_role role, size_t size);
void end_close(struct end *end); /* the buffer stays until end_free */
void end_free(struct end *end);
struct ir_peer *end_insert(struct end *end, const struct end *other);
void end_poll(struct end *end); /* does nothing once it is closed */

bool seam_has_time(void); /* false once the test has run for far too long */
void seam_renew_patience(void);
/* Polls both, and lets a little time pass. Fails the test if it has no time left. */
void seam_turn(struct end *a, struct end *b);
void seam_idle(struct end *a, struct end *b, unsigned turns);

/* Of the whole of `from`'s buffer, to `offset` in `to`'s. */
struct ir_rma rma_between(struct end *from, struct ir_peer *peer, const struct end *to,
                          size_t offset);

void fill_pattern(unsigned char *bytes, size_t length);
bool has_pattern(const unsigned char *bytes, size_t length);
bool is_all(const unsigned char *bytes, size_t length, unsigned char value);

#endif
