/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/job/stand_in.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conformance/nccl/net.h"
#include "conformance/nccl/tuner.h"

_Static_assert(sizeof(struct job_id) == NCCL_HANDLE_BYTES, "the id is rank 0's handle");

#define TRY(call)                                                                                  \
    do {                                                                                           \
        if (call)                                                                                  \
            return NCCL_SYSTEM_ERROR;                                                              \
    } while (0)

static struct {
    enum stand_in_fault fault;
    struct net net;
    struct tuner tuner;
    void *context, *listener, *sender, *receiver;
    int rank;
    const void *in; /* of the open group */
    void *out;
    size_t bytes;
} self;

IR_PRINTF(5)
static void print(int level, unsigned long subsystems, const char *file, int line,
                  const char *format, ...)
{
    char text[1024];
    va_list arguments;

    (void)level, (void)subsystems, (void)file, (void)line;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    printf("%s\n", text);
}

/* Either buffer may be NULL. */
static int exchange(const void *in, void *out, size_t bytes)
{
    void *send = NULL, *receive = NULL, *in_memory = NULL, *out_memory = NULL;
    int sent = !in, received = !out, tag = 0, size;
    const struct net *net = &self.net;

    TRY(in && net_register(net, self.sender, (void *)in, bytes, NCCL_PTR_HOST, &in_memory));
    TRY(out && net_register(net, self.receiver, out, bytes, NCCL_PTR_HOST, &out_memory));
    for (; !sent || !received; sched_yield()) {
        if (!received)
            TRY(receive
                    ? net_test(net, receive, &received, &size)
                    : net_irecv(net, self.receiver, 1, &out, &bytes, &tag, &out_memory, &receive));
        if (!sent)
            TRY(send ? net_test(net, send, &sent, &size)
                     : net_isend(net, self.sender, (void *)in, bytes, tag, in_memory, &send));
    }
    TRY(in && net_deregister(net, self.sender, in_memory));
    return out && net_deregister(net, self.receiver, out_memory);
}

static int listen_on(struct job_id *handle)
{
    struct ir_cause why;

    TRY(net_load(getenv("NCCL_NET_PLUGIN"), NET_ANY_VERSION, &self.net, &why));
    TRY(net_init(&self.net, 1, print, &self.context));
    return net_listen(&self.net, self.context, 0, handle, &self.listener);
}

static int connect_to(struct job_id *handle)
{
    for (; !self.sender; sched_yield())
        TRY(net_connect(&self.net, self.context, 0, handle, &self.sender, NULL));
    return 0;
}

static int accept_peer(void)
{
    for (; !self.receiver; sched_yield())
        TRY(net_accept(&self.net, self.listener, &self.receiver, NULL));
    return net_close_listen(&self.net, self.listener);
}

static int init_rank(void **comm, int ranks, struct job_id id, int rank)
{
    static struct job_id second;

    *comm = &self;
    self.rank = rank;
    if (rank == 0)
        TRY(accept_peer() || exchange(NULL, &second, sizeof(second)) || connect_to(&second));
    else
        TRY(listen_on(&second) || connect_to(&id) || exchange(&second, NULL, sizeof(second)) ||
            accept_peer());
    const char *name = self.fault == STAND_IN_OTHER_NETWORK ? "Socket" : net_name(&self.net);
    printf("[send] via NET/%s/0\n[receive] via NET/%s/0\n", name, name);
    self.tuner = tuner_find(self.net.library, TUNER_NEWEST);
    return self.fault != STAND_IN_NO_TUNER && tuner_init(&self.tuner, ranks, ranks, print);
}

static int destroy(void *comm)
{
    (void)comm;
    TRY(self.tuner.context && tuner_finalize(&self.tuner));
    TRY(net_close_send(&self.net, self.sender) || net_close_recv(&self.net, self.receiver));
    TRY(net_finalize(&self.net, self.context));
    net_unload(&self.net);
    return 0;
}

static int all_reduce(const void *in, void *out, size_t count, int type, int op, void *comm,
                      void *stream)
{
    uint32_t *sums = out;

    (void)type, (void)op, (void)comm, (void)stream;
    TRY(exchange(in, out, count * sizeof(*sums)));
    for (size_t i = 0; i < count; i++)
        sums[i] += ((const uint32_t *)in)[i];
    sums[count / 2] ^= self.fault == STAND_IN_WRONG_SUM && self.rank == 1;
    return 0;
}

static int all_gather(const void *in, void *out, size_t count, int type, void *comm, void *stream)
{
    size_t bytes = count * sizeof(uint32_t);

    (void)type, (void)comm, (void)stream;
    memcpy((char *)out + self.rank * bytes, in, bytes - (self.fault == STAND_IN_SHORT_GATHER));
    return exchange(in, (char *)out + !self.rank * bytes, bytes);
}

static int send_later(const void *in, size_t count, int type, int peer, void *comm, void *stream)
{
    (void)type, (void)comm, (void)stream;
    self.in = in;
    self.bytes = count * sizeof(uint32_t);
    return peer == self.rank;
}

static int receive_later(void *out, size_t count, int type, int peer, void *comm, void *stream)
{
    (void)type, (void)comm, (void)stream;
    self.out = out;
    ((uint32_t *)out)[count] ^= self.fault == STAND_IN_LONG_RECEIVE;
    return peer == self.rank;
}

static int end_group(void)
{
    return exchange(self.in, self.out, self.bytes);
}

static int get_version(int *version)
{
    *version = 23007;
    return 0;
}

static int get_error(void *comm, int *error)
{
    (void)comm;
    *error = self.fault == STAND_IN_PROXY_ERROR ? NCCL_REMOTE_ERROR : 0;
    return 0;
}

static int query(void *stream)
{
    static unsigned calls;

    (void)stream;
    return calls++ % 2 == 0 ? JOB_CUDA_NOT_READY : 0;
}

static int allocate(void **address, size_t bytes)
{
    *address = malloc(bytes);
    return !*address;
}

static int copy(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
    return 0;
}

static int succeed(void)
{
    return 0;
}

static int start_cuda(unsigned flags)
{
    return flags != 0;
}

static int get_device(int *device, int ordinal)
{
    *device = ordinal;
    return 0;
}

static int retain_context(void **context, int device)
{
    *context = &self;
    return device;
}

static int set_context(void *context)
{
    return context != &self;
}

static int create_stream(void **stream, unsigned flags)
{
    *stream = &self;
    return flags != 0;
}

struct job stand_in_job(enum stand_in_fault fault)
{
    self.fault = fault;
    return (struct job){
        .nccl = {get_version, listen_on, init_rank, get_error, destroy, all_reduce, all_gather,
                 send_later, receive_later, succeed, end_group},
        .cuda = {start_cuda, get_device, NULL, retain_context, set_context, succeed, create_stream,
                 query, allocate, copy, copy},
    };
}
