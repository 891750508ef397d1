/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/netns/commands.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "conformance/cli/cli.h"
#include "conformance/netns/holdings.h"
#include "conformance/netns/host.h"
#include "conformance/netns/stream.h"
#include "plugin/base/containers.h"

static struct stream streams[64];
static size_t stream_count;

static uint64_t parse_number(const char *text, long most)
{
    long number;

    if (!cli_parse_count("argument", text, 0, most, &number))
        host_abandon();
    return (uint64_t)number;
}

static void answer(uint64_t number)
{
    printf("%" PRIu64, number);
}

static void set_size(struct stream *stream, const char *bytes)
{
    stream->fixed_size = parse_number(bytes, MESSAGE_MAX);
}

static void start_receiving(struct stream *stream)
{
    stream_listen(stream);
    for (size_t i = 0; i < sizeof(stream->handle); i++)
        printf("%02x", stream->handle[i]);
}

static void start_sending(struct stream *stream, const char *handle)
{
    for (size_t i = 0; i < sizeof(stream->handle); i++)
        if (strlen(handle) != 2 * sizeof(stream->handle) ||
            sscanf(handle + 2 * i, "%2hhx", &stream->handle[i]) != 1)
            host_fail("'%s' is not a handle", handle);
    stream_connect(stream);
}

static void hold(struct stream *stream)
{
    stream->limit = stream->begun;
    answer(stream->begun);
}

static void end_at(struct stream *stream, const char *steps)
{
    stream->limit = parse_number(steps, LONG_MAX);
    stream->ending = true;
}

static void allow_failure(struct stream *stream)
{
    stream->may_fail = true;
}

static void tell_state(struct stream *stream)
{
    static const char *const names[] = {
        [STREAM_CONNECTING] = "connecting",
        [STREAM_OPEN] = "open",
        [STREAM_CLOSED] = "closed",
        [STREAM_FAILED] = "failed",
    };

    fputs(names[stream->state], stdout);
}

static void tell_progress(struct stream *stream)
{
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64, stream->finished, stream->bytes,
           stream->last_finish);
}

static void tell_stall(struct stream *stream)
{
    answer(stream_take_stall(stream));
}

static void audit(struct stream *stream)
{
    if (stream->ring.base)
        ring_audit(&stream->ring);
    answer(stream->ring.bad_bytes);
}

/* The ring stays, so a write that is late for the old comm is still found. */
static void renew(struct stream *stream, const char *name)
{
    if (stream->state != STREAM_CLOSED && stream->state != STREAM_FAILED)
        host_fail("%s is still in use", stream->name);
    *stream = (struct stream){.ring = stream->ring, .limit = UINT64_MAX, .state = STREAM_CLOSED};
    snprintf(stream->name, sizeof(stream->name), "%s", name);
}

static void tell_holdings(struct stream *stream)
{
    struct holdings held = holdings_now();

    (void)stream;
    printf("%zu %zu %zu %zu %zu", held.heap_kib, held.resident_kib, held.descriptors,
           held.closed_ports, held.open_ports);
}

static const struct command {
    const char *name, *help;
    void (*run)(struct stream *stream);
    void (*run_with)(struct stream *stream, const char *argument);
} commands[] = {
    {"size", "BYTES: carry messages of this size, not a mix", .run_with = set_size},
    {"listen", "be the receiver; answers with the handle", .run = start_receiving},
    {"connect", "HANDLE: be the sender", .run_with = start_sending},
    {"hold", "begin no more steps; answers with how many were begun", .run = hold},
    {"end", "STEPS: go on until so many are done, then close", .run_with = end_at},
    {"abort", "close now", .run = stream_close},
    {"may-fail", "let an error end this stream, not the process", .run = allow_failure},
    {"state", "connecting, open, closed or failed", .run = tell_state},
    {"progress", "steps and bytes done, and the microsecond of the last", .run = tell_progress},
    {"stall", "the longest wait for a step since last asked, in microseconds", .run = tell_stall},
    {"audit", "how many bytes were wrong, missing or late", .run = audit},
    {"renew", "NAME: once it has ended, be a new stream in the same direction", .run_with = renew},
    {"holdings", "of the process: KiB of heap, KiB resident, descriptors, ports closed and open",
     .run = tell_holdings},
};

void commands_describe(void)
{
    for (size_t i = 0; i < IR_COUNT(commands); i++)
        printf("  %-9s %s\n", commands[i].name, commands[i].help);
}

/* A stream exists from its first mention. */
static struct stream *stream_named(const char *name)
{
    for (size_t i = 0; i < stream_count; i++)
        if (!strcmp(streams[i].name, name))
            return &streams[i];
    if (stream_count == IR_COUNT(streams))
        host_fail("past the limit of %zu streams", stream_count);

    struct stream *stream = &streams[stream_count++];
    snprintf(stream->name, sizeof(stream->name), "%s", name);
    stream->limit = UINT64_MAX;
    return stream;
}

void command_run(const char *line)
{
    char name[32], verb[32], argument[512];
    int words = sscanf(line, "%31s %31s %511s", name, verb, argument);

    for (const struct command *known = commands; known < commands + IR_COUNT(commands); known++) {
        if (words != (known->run ? 2 : 3) || strcmp(known->name, verb) != 0)
            continue;
        if (known->run)
            known->run(stream_named(name));
        else
            known->run_with(stream_named(name), argument);
        putchar('\n');
        fflush(stdout);
        return;
    }
    host_fail("no such command: %s", line);
}

bool streams_advance(void)
{
    bool advanced = false;

    for (size_t i = 0; i < stream_count; i++)
        advanced |= streams[i].ring.base && stream_advance(&streams[i]);
    return advanced;
}

void streams_close(void)
{
    for (size_t i = 0; i < stream_count; i++)
        stream_close(&streams[i]);
}
