/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A large message into a larger buffer from malloc. It is sent undefined, so that the simulator's
 * copy leaves the buffer as a NIC would: written, and undefined for all that memcheck can see.
 */
#include <stdlib.h>

#include "conformance/memcheck/mistakes.h"
#include "conformance/nccl/proxy.h"
#include "simfabric/sim.h"

enum {
    SIZE = 300001,
    ROOM = 400000,
    OWN = 16, /* the last bytes of the buffer, which its owner has written */
};

static struct proxy proxy;

static void breach(const char *call, const char *what)
{
    (void)call;
    insist(false, what);
}

static void ignore(int level, unsigned long subsystems, const char *file, int line,
                   const char *format, ...)
{
    (void)level, (void)subsystems, (void)file, (void)line, (void)format;
}

static void step(nccl_result result)
{
    insist(!result && sim_now() < 60 * IR_SECOND, "a call failed, or nothing came of it");
    sim_advance(10 * IR_US);
}

static void connect_to_self(void **sender, void **receiver)
{
    char handle[NCCL_HANDLE_BYTES];
    void *listener;

    step(proxy_listen(&proxy, handle, &listener));
    while (!*sender || !*receiver) {
        if (!*sender)
            step(proxy_connect(&proxy, handle, sender));
        if (!*receiver)
            step(proxy_accept(&proxy, &listener, receiver));
    }
}

static void finish(void *request)
{
    for (bool done = false; !done;)
        step(proxy_test(&proxy, request, 0, &done, NULL));
}

static void carry(void *sender, void *receiver, void *source, void *buffer)
{
    struct proxy_group group = {.count = 1, .data = {buffer}, .rooms = {ROOM}};
    void *memory, *send = NULL, *receive = NULL;

    step(proxy_register(&proxy, sender, source, SIZE, NCCL_PTR_HOST, &memory));
    step(proxy_register(&proxy, receiver, buffer, ROOM, NCCL_PTR_HOST, group.memories));
    while (!receive)
        step(proxy_irecv(&proxy, receiver, &group, &receive));
    while (!send)
        step(proxy_isend(&proxy, sender, source, SIZE, 0, memory, &send));
    finish(receive);
    finish(send);
    proxy_deregister(&proxy, sender, memory);
    proxy_deregister(&proxy, receiver, group.memories[0]);
}

void pass_a_message(void)
{
    char *source = malloc(SIZE), *buffer = malloc(ROOM);
    void *sender = NULL, *receiver = NULL;

    if (!source || !buffer || !sim_start("efa", 1, 1, 1))
        abort();
    sim_enter(0);
    proxy = (struct proxy){.net = {.version = NET_NEWEST, .table = sim_table(NET_NEWEST)},
                           .breach = breach};
    step(proxy_init(&proxy, 1, ignore));
    connect_to_self(&sender, &receiver);

    memset(buffer + ROOM - OWN, 1, OWN);
    carry(sender, receiver, source, buffer);
    look_at(buffer, SIZE + is_planted("unreceived"));
    look_at(buffer + ROOM - OWN, OWN);

    proxy_close_send(&proxy, sender);
    proxy_close_recv(&proxy, receiver);
    step(proxy_finalize(&proxy, proxy.context));
    sim_stop();
    free(source);
    free(buffer);
}
