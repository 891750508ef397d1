/* SPDX-License-Identifier: Apache-2.0 */
/* A v12 plugin that passes each call on to another, but for the one fault it is asked to plant. */
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "conformance/nccl/net.h"
#include "conformance/suite/planted/faults.h"

#define AS_CONSTANT(name, test, words) name,
#define AS_TEXT(name, test, words) #name,

static enum {
    PLANTED_FAULTS(AS_CONSTANT) NO_FAULT
} fault;

/* The header declares this symbol constant, and here it is filled in when the library loads. */
__attribute__((visibility("default"))) struct nccl_net_v12
    planted_table __asm__("ncclNetPlugin_v12");

static void *library;
static const struct nccl_net_v12 *inner;

struct request {
    void *inner; /* NULL for a send that is being kept back */
    bool sends;
    void *comm, *memory;
    uint8_t *data; /* of the first buffer */
    size_t size;
    int tag;
    uint8_t former_byte;
};

static struct request *kept_back;
static uint8_t *last_receive_buffer;
static void *unfinished_sends[NCCL_MAX_REQUESTS]; /* reported as done */
static size_t unfinished_count;

static nccl_result get_properties(int device, struct nccl_properties_v12 *properties)
{
    int16_t former = properties->plane_id;
    nccl_result result = inner->get_properties(device, properties);

    if (fault == PROPERTY_UNWRITTEN)
        properties->plane_id = former;
    return result;
}

static nccl_result listen_on(void *context, int device, void *handle, void **listener)
{
    if (fault == HANDLE_OVERRUN)
        ((uint8_t *)handle)[NCCL_HANDLE_BYTES] = 0;
    return inner->listen(context, device, handle, listener);
}

static nccl_result connect_to(void *context, int device, void *handle, void **comm,
                              void **device_comm)
{
    nccl_result result;

    do
        result = inner->connect(context, device, handle, comm, device_comm);
    while (fault == BLOCKING_CONNECT && result == NCCL_SUCCESS && !*comm && !usleep(100));
    return result;
}

static nccl_result accept_from(void *listener, void **comm, void **device_comm)
{
    nccl_result result;

    do
        result = inner->accept(listener, comm, device_comm);
    while (fault == BLOCKING_ACCEPT && result == NCCL_SUCCESS && !*comm && !usleep(100));
    return fault == RESULT_IN_PROGRESS && !*comm ? NCCL_IN_PROGRESS : result;
}

static int planted_tag(int tag)
{
    return fault == TAG_CUT_TO_16_BITS ? tag & 0xffff : tag;
}

static nccl_result pass_send_on(struct request *send)
{
    return inner->isend(send->comm, send->data, send->size, send->tag, send->memory, NULL,
                        &send->inner);
}

static nccl_result pass_on_what_was_kept_back(void)
{
    struct request *send = kept_back;

    kept_back = NULL;
    return send ? pass_send_on(send) : NCCL_SUCCESS;
}

static struct request *copy_of(const struct request *request)
{
    struct request *copy = malloc(sizeof(*copy));

    if (!copy)
        abort();
    *copy = *request;
    return copy;
}

static nccl_result isend(void *comm, void *data, size_t size, int tag, void *memory, void *phandle,
                         void **request)
{
    struct request send = {NULL, true, comm, memory, data, size, planted_tag(tag), 0};

    (void)phandle;
    if (fault == CRASH)
        raise(SIGSEGV);
    if (fault == EXIT)
        _exit(EXIT_SUCCESS);
    while (fault == HANG)
        pause();
    if (fault == REQUEST_UNWRITTEN)
        return NCCL_SUCCESS;
    if (fault == ZERO_BYTE_SEND_DROPPED && size == 0) {
        *request = copy_of(&send);
        return NCCL_SUCCESS;
    }
    if (fault == SWAPPED_ORDER && !kept_back) {
        *request = kept_back = copy_of(&send);
        return NCCL_SUCCESS;
    }
    nccl_result result = pass_send_on(&send);
    *request = send.inner ? copy_of(&send) : NULL;
    return result == NCCL_SUCCESS && fault == SWAPPED_ORDER ? pass_on_what_was_kept_back() : result;
}

static nccl_result irecv(void *comm, int count, void **data, size_t *sizes, int *tags,
                         void **memories, void **phandles, void **request)
{
    struct request receive = {.inner = *request, .data = data[0], .size = sizes[0]};

    if (fault == MISSING_LAST_BYTE)
        receive.former_byte = receive.data[0];
    if (fault == WRITE_AFTER_DEREGISTERING)
        last_receive_buffer = receive.data;
    if (fault == WRONG_BUFFER_IN_GROUP) {
        data[0] = data[count - 1];
        data[count - 1] = receive.data;
    }
    for (int i = 0; i < count; i++)
        tags[i] = planted_tag(tags[i]);
    nccl_result result =
        inner->irecv(comm, count, data, sizes, tags, memories, phandles, &receive.inner);
    *request = result == NCCL_SUCCESS && receive.inner ? copy_of(&receive) : NULL;
    return result;
}

static void spoil_receive(const struct request *receive, int *sizes)
{
    int size = sizes[0];

    if (fault == FLIPPED_BYTE && size > 1000)
        receive->data[size / 2] ^= 1;
    if (fault == MISSING_LAST_BYTE && size > 1000)
        receive->data[size - 1] = receive->former_byte;
    if (fault == OVERRUN_BY_ONE)
        receive->data[size] = 0;
    if (fault == UNDERRUN_BY_ONE)
        receive->data[-1] = 0;
    if (fault == WRONG_RECEIVE_SIZE)
        sizes[0]++;
    if (fault == ROOM_REPORTED_AS_SIZE)
        sizes[0] = (int)receive->size;
}

static nccl_result ask_if_done(struct request *request, int *done, int *sizes)
{
    bool early = fault == (request->sends ? SEND_DONE_EARLY : RECEIVE_DONE_EARLY);

    if (request == kept_back && pass_on_what_was_kept_back() != NCCL_SUCCESS)
        return NCCL_INTERNAL_ERROR;
    if (request->inner && !early)
        return inner->test(request->inner, done, sizes);
    if (fault == SEND_DONE_EARLY && unfinished_count < NCCL_MAX_REQUESTS)
        unfinished_sends[unfinished_count++] = request->inner;
    *done = 1;
    if (sizes)
        sizes[0] = (int)request->size;
    return NCCL_SUCCESS;
}

static nccl_result test(void *opaque, int *done, int *sizes)
{
    struct request *request = opaque;
    int answer = 0;
    nccl_result result = fault == NEVER_DONE ? NCCL_SUCCESS : ask_if_done(request, &answer, sizes);

    if (answer || fault != DONE_UNWRITTEN)
        *done = answer;
    if (result != NCCL_SUCCESS || !answer)
        return result;
    if (sizes && !request->sends)
        spoil_receive(request, sizes);
    if (sizes && request->sends && fault == WRONG_SEND_SIZE)
        sizes[0] = 0;
    if (sizes && fault == EXTRA_SIZE_WRITTEN)
        sizes[1] = 0;
    free(request);
    return NCCL_SUCCESS;
}

/* Otherwise the inner plugin would see an abort, and the early completion would go unpunished. */
static nccl_result dereg_mr(void *comm, void *memory)
{
    for (; unfinished_count > 0; unfinished_count--)
        for (int done = 0; !done;)
            if (inner->test(unfinished_sends[unfinished_count - 1], &done, NULL) != NCCL_SUCCESS)
                break;
    return inner->dereg_mr(comm, memory);
}

static nccl_result close_send(void *comm)
{
    return fault == NULL_CLOSE_REFUSED && !comm ? NCCL_INVALID_ARGUMENT : inner->close_send(comm);
}

static nccl_result close_recv(void *comm)
{
    if (last_receive_buffer)
        *last_receive_buffer = 0;
    return inner->close_recv(comm);
}

__attribute__((constructor)) static void wrap(void)
{
    static const char *const names[] = {PLANTED_FAULTS(AS_TEXT)};
    const char *wanted = getenv(PLANTED_FAULT_VARIABLE);
    const char *path = getenv(PLANTED_LIBRARY_VARIABLE);

    for (fault = 0; fault < NO_FAULT; fault++)
        if (wanted && strcmp(wanted, names[fault]) == 0)
            break;
    library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    inner = library ? dlsym(library, "ncclNetPlugin_v12") : NULL;
    if (!inner)
        abort();

    planted_table = *inner;
    planted_table.get_properties = get_properties;
    planted_table.listen = listen_on;
    planted_table.connect = connect_to;
    planted_table.accept = accept_from;
    planted_table.dereg_mr = dereg_mr;
    planted_table.isend = isend;
    planted_table.irecv = irecv;
    planted_table.test = test;
    planted_table.close_send = close_send;
    planted_table.close_recv = close_recv;
}

__attribute__((destructor)) static void unwrap(void)
{
    dlclose(library);
}
