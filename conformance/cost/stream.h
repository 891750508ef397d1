/* SPDX-License-Identifier: Apache-2.0 */
/* Messages from one device to another in the simulated world, with the calls that NCCL makes. */
#ifndef CONFORMANCE_COST_STREAM_H
#define CONFORMANCE_COST_STREAM_H

#include "conformance/nccl/proxy.h"

/* A rank's plugin, and one of its devices. Any failure ends the program. */
struct site {
    unsigned rank;
    struct proxy proxy;
};

struct end {
    struct site *site;
    void *comm, *memory;
    char *slots;
    struct proxy_queue queue;
};

struct stream {
    struct end sender, receiver;
    size_t size, room;
    unsigned depth;
    char *expected;
};

_Noreturn void give_up(const char *what, const char *why);

void site_open(struct site *site, unsigned rank);
/* The same plugin, on a device that is made of these. */
struct site site_fuse(const struct site *site, const int *members, int count);

/* A stream with no buffers. */
struct stream stream_connect(struct site *from, struct site *to);
/* Gives it `depth` slots for messages of this size, as NCCL's are. */
void stream_equip(struct stream *stream, size_t size, unsigned depth);
void stream_close(struct stream *stream);

/* Each posts the next request, unless every slot is in use. */
bool stream_send(struct stream *stream);
bool stream_receive(struct stream *stream);
/* Each tests the oldest request, if there is one, and returns whether that was done. */
bool stream_sent(struct stream *stream);
bool stream_received(struct stream *stream); /* also checks the stamp on each page */

#endif
