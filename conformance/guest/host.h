/* SPDX-License-Identifier: Apache-2.0 */
/* A program that uses the plugin, with a pair of comms to itself. A call that fails ends the test.
 */
#ifndef CONFORMANCE_GUEST_HOST_H
#define CONFORMANCE_GUEST_HOST_H

#include <unistd.h>

#include "conformance/nccl/net.h"
#include "conformance/nccl/tuner.h"

struct end {
    void *comm;
    void *memory;
    unsigned char *buffer;
};

struct host {
    struct net net;
    void *context;
    int device; /* of its comms */
    struct end sender, receiver;
};

/* The stages of a plugin's life, in order. */
void host_load(struct host *host, int version);
void host_init(struct host *host);
void host_connect(struct host *host);
void host_transfer(struct host *host); /* a small message and a large one, both checked */
void host_disconnect(struct host *host);
void host_finalize(struct host *host);
void host_unload(struct host *host);

/* The stages up to and including a transfer, and those after it. */
void host_start(struct host *host, int version);
void host_stop(struct host *host);

/* Gives the request. */
void *host_post_receive(struct host *host);

/* A large message, checked, that is sent so many microseconds after its receive was posted. */
void host_send_late(struct host *host, useconds_t pause);

/* A tuner's whole life, for two nodes. Gives its protocol for an all-reduce where NCCL likes LL. */
int host_tune(struct tuner *tuner);

/* The logger that host_init passes, and the warnings that it has had. */
void host_log(int level, unsigned long subsystems, const char *file, int line, const char *format,
              ...) IR_PRINTF(5);
const char *host_warnings(void);

#endif
