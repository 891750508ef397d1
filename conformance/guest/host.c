/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/guest/host.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "conformance/guest/guest.h"

enum {
    BUFFER_BYTES = 1 << 20
};

/* Not ck_assert, which writes to a file even when it passes. */
#define MUST(call)                                                                                 \
    do {                                                                                           \
        nccl_result result = (call);                                                               \
        if (result != NCCL_SUCCESS)                                                                \
            ck_abort_msg("%s gave %d: %s", #call, result, host_warnings());                        \
    } while (0)

static char warnings[16384];

void host_log(int level, unsigned long subsystems, const char *file, int line, const char *format,
              ...)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    va_list arguments;

    (void)subsystems, (void)file, (void)line;
    if (level != NCCL_LOG_WARN)
        return;
    pthread_mutex_lock(&lock);
    size_t used = strlen(warnings);
    va_start(arguments, format);
    vsnprintf(warnings + used, sizeof(warnings) - used, format, arguments);
    va_end(arguments);
    pthread_mutex_unlock(&lock);
}

const char *host_warnings(void)
{
    return warnings;
}

void host_load(struct host *host, int version)
{
    struct ir_cause why;

    *host = (struct host){0};
    if (net_load(cli_sibling(CLI_OWN_PLUGIN), version, &host->net, &why))
        ck_abort_msg("%s", why.text);
}

void host_init(struct host *host)
{
    MUST(net_init(&host->net, 1, host_log, &host->context));
}

static void give_buffer(struct host *host, struct end *end)
{
    end->buffer = malloc(BUFFER_BYTES);
    ck_assert_ptr_nonnull(end->buffer);
    MUST(net_register(&host->net, end->comm, end->buffer, BUFFER_BYTES, NCCL_PTR_HOST,
                      &end->memory));
}

void host_connect(struct host *host)
{
    _Alignas(max_align_t) char handle[NCCL_HANDLE_BYTES];
    void *listener, *sender = NULL, *receiver = NULL;

    MUST(net_listen(&host->net, host->context, host->device, handle, &listener));
    while (!sender || !receiver) {
        if (!sender)
            MUST(net_connect(&host->net, host->context, host->device, handle, &sender, NULL));
        if (!receiver)
            MUST(net_accept(&host->net, listener, &receiver, NULL));
    }
    MUST(net_close_listen(&host->net, listener));
    host->sender.comm = sender;
    host->receiver.comm = receiver;
    give_buffer(host, &host->sender);
    give_buffer(host, &host->receiver);
}

void *host_post_receive(struct host *host)
{
    struct end *end = &host->receiver;
    void *request = NULL, *data = end->buffer;
    size_t room = BUFFER_BYTES;
    int tag = 0;

    while (!request)
        MUST(net_irecv(&host->net, end->comm, 1, &data, &room, &tag, &end->memory, &request));
    return request;
}

static void transfer(struct host *host, int size, useconds_t pause)
{
    struct end *sender = &host->sender;
    int sent = 0, received = 0, received_size = -1;

    for (int i = 0; i < size; i++) {
        sender->buffer[i] = (unsigned char)random();
        host->receiver.buffer[i] = ~sender->buffer[i];
    }
    void *send = NULL, *receive = host_post_receive(host);
    if (pause)
        usleep(pause);
    while (!sent || !received) {
        if (!send)
            MUST(net_isend(&host->net, sender->comm, sender->buffer, size, 0, sender->memory,
                           &send));
        else if (!sent)
            MUST(net_test(&host->net, send, &sent, NULL));
        if (!received)
            MUST(net_test(&host->net, receive, &received, &received_size));
    }
    ck_assert_int_eq(received_size, size);
    ck_assert_int_eq(memcmp(host->receiver.buffer, sender->buffer, size), 0);
}

void host_transfer(struct host *host)
{
    transfer(host, 8, 0);
    transfer(host, BUFFER_BYTES, 0);
}

void host_send_late(struct host *host, useconds_t pause)
{
    transfer(host, BUFFER_BYTES, pause);
}

static void take_buffer(struct host *host, struct end *end)
{
    MUST(net_deregister(&host->net, end->comm, end->memory));
    free(end->buffer);
}

void host_disconnect(struct host *host)
{
    take_buffer(host, &host->sender);
    take_buffer(host, &host->receiver);
    MUST(net_close_send(&host->net, host->sender.comm));
    MUST(net_close_recv(&host->net, host->receiver.comm));
}

void host_finalize(struct host *host)
{
    MUST(net_finalize(&host->net, host->context));
}

void host_unload(struct host *host)
{
    net_unload(&host->net);
}

void host_start(struct host *host, int version)
{
    host_load(host, version);
    host_init(host);
    host_connect(host);
    host_transfer(host);
}

void host_stop(struct host *host)
{
    host_disconnect(host);
    host_finalize(host);
    host_unload(host);
}

int host_tune(struct tuner *tuner)
{
    float cells[IR_ALGORITHMS][IR_PROTOCOLS];
    int channels = 0, best = IR_LL;

    for (int algorithm = 0; algorithm < IR_ALGORITHMS; algorithm++)
        for (int protocol = 0; protocol < IR_PROTOCOLS; protocol++)
            cells[algorithm][protocol] =
                algorithm == IR_TREE ? (float)(1 + protocol) : IR_RULED_OUT;
    MUST(tuner_init(tuner, 16, 2, host_log));
    MUST(tuner_edit(tuner, &(struct ir_operation){IR_ALL_REDUCE, 8, 1},
                    &(struct ir_costs){(float *)cells, IR_ALGORITHMS, IR_PROTOCOLS}, &channels));
    MUST(tuner_finalize(tuner));
    for (int protocol = 0; protocol < IR_PROTOCOLS; protocol++)
        if (cells[IR_TREE][best] < 0 ||
            (cells[IR_TREE][protocol] >= 0 && cells[IR_TREE][protocol] < cells[IR_TREE][best]))
            best = protocol;
    return best;
}
