/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/abi/metrics.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name, *help;
} figures[IR_FIGURES] = {
    [IR_SENT_BYTES] = {"sent_bytes_total", "Bytes sent, with headers and resends"},
    [IR_RECEIVED_BYTES] = {"received_bytes_total", "Bytes received, with headers"},
    [IR_SENT_MESSAGES] = {"sent_messages_total", "NCCL's messages, or a rail's packets and writes"},
    [IR_RECEIVED_MESSAGES] = {"received_messages_total",
                              "NCCL's messages, or a rail's packets and writes"},
    [IR_RESENDS] = {"resends_total", "Packets and writes that had to be sent again"},
    [IR_FENCES] = {"fences_total", "Fences asked of a peer, for writes in doubt"},
    [IR_FAILOVERS] = {"failovers_total", "Times that a lane went down"},
    [IR_STALL_TIME] = {"stall_seconds_total", "Time that traffic stood still"},
    [IR_LAST_FAILOVER] = {"last_failover_timestamp_seconds", "When a lane last went down, or 0"},
    [IR_LANES_UP] = {"lanes_up", "Lanes that work"},
    [IR_LANES_DOWN] = {"lanes_down", "Lanes that have failed"},
    [IR_LANES_SILENT] = {"lanes_silent", "Lanes to a peer that answers on none"},
    [IR_UP] = {"up", "0 for a rail with lanes down and none up, or a link to a silent peer"},
};

static const char *const waits[IR_WAITS] = {
    [IR_WAIT_CONNECT] = "connect",   [IR_WAIT_SEND] = "send",   [IR_WAIT_RECEIVE] = "receive",
    [IR_WAIT_DELIVERY] = "delivery", [IR_WAIT_FLUSH] = "flush",
};

/* The length of the printable UTF-8 character that begins there, or 0. */
static size_t printable_length(const unsigned char *text, size_t left)
{
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    size_t length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
    uint32_t code = *text & 0x7fU >> length;

    if (*text < 0xc0 || *text > 0xf4 || length > left)
        return *text >= ' ' && *text <= '~';
    for (size_t i = 1; i < length; i++) {
        if (text[i] >> 6 != 2)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code < least[length] || code > 0x10ffff || code >> 11 == 0xd800 >> 11 ? 0 : length;
}

/* One bad byte would make node_exporter drop the whole file, so it is spelt out as \xff. */
static void print_text(FILE *out, const char *text, size_t most)
{
    for (size_t left = strnlen(text, most), length; left; text += length, left -= length) {
        length = printable_length((const unsigned char *)text, left);
        if (*text == '"' || *text == '\\')
            fputc('\\', out);
        if (length)
            fwrite(text, 1, length, out);
        else
            fprintf(out, "\\\\x%02x", (unsigned char)text[length++]);
    }
}

static void print_identity(FILE *out, const char *label, const struct ir_identity *identity)
{
    fprintf(out, "%s=\"", label);
    print_text(out, identity->host, sizeof(identity->host));
    fprintf(out, ":%" PRIu32 "\"", identity->pid);
}

static void print_heading(FILE *out, const char *kind, const char *name, const char *help)
{
    fprintf(out, "# HELP ironrail_%s_%s %s.\n# TYPE ironrail_%s_%s %s\n", kind, name, help, kind,
            name, strstr(name, "_total") ? "counter" : "gauge");
}

/* Leaves the list of labels open. */
static void begin_series(FILE *out, const char *kind, const char *name,
                         const struct ir_metrics_source *source, const struct ir_reading *reading)
{
    fprintf(out, "ironrail_%s_%s{", kind, name);
    print_identity(out, "process", &source->identity);
    fprintf(out, ",run=\"%08" PRIx32 "\"", source->run);
    if (!reading)
        return;
    fprintf(out, ",device=\"%d\",%s=\"%" PRIu64 "\",", reading->device, kind, reading->number);
    if (reading->nic) {
        fputs("nic=\"", out);
        print_text(out, reading->nic, strlen(reading->nic));
        fputc('"', out);
    } else {
        print_identity(out, "peer", &reading->peer);
    }
}

/* Not by %f, which follows the host's locale. */
static void end_with_time(FILE *out, uint64_t time)
{
    fprintf(out, "} %llu.%03llu\n", time / IR_SECOND, time % IR_SECOND / IR_MS);
}

static void print_figure(FILE *out, const struct ir_metrics_source *source,
                         const struct ir_snapshot *snapshot, bool of_rails, enum ir_figure figure,
                         uint64_t clock_to_date)
{
    const char *kind = of_rails ? "rail" : "link";

    print_heading(out, kind, figures[figure].name, figures[figure].help);
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct ir_reading *reading = &snapshot->readings[i];
        uint64_t value = reading->figures[figure];

        if (of_rails != (reading->nic != NULL))
            continue;
        begin_series(out, kind, figures[figure].name, source, reading);
        if (figure == IR_LAST_FAILOVER && value)
            end_with_time(out, value + clock_to_date);
        else if (figure == IR_STALL_TIME)
            end_with_time(out, value);
        else
            fprintf(out, "} %" PRIu64 "\n", value);
    }
}

void ir_metrics_print(FILE *out, const struct ir_metrics_source *source,
                      const struct ir_snapshot *snapshot, uint64_t now, uint64_t date)
{
    print_heading(out, "process", "updated_timestamp_seconds", "When this file was written");
    begin_series(out, "process", "updated_timestamp_seconds", source, NULL);
    fputs(",version=\"" IRONRAIL_VERSION "\",rank=\"", out);
    print_text(out, source->rank, sizeof(source->rank));
    fputc('"', out);
    end_with_time(out, date);

    for (int figure = 0; figure < IR_FIGURES; figure++) {
        print_figure(out, source, snapshot, true, figure, date - now);
        print_figure(out, source, snapshot, false, figure, date - now);
    }
    print_heading(out, "link", "wait_seconds", "How long a call has waited with no message moving");
    for (size_t i = 0; i < snapshot->count; i++)
        for (int wait = 0; wait < IR_WAITS; wait++)
            if (snapshot->readings[i].waits[wait]) {
                begin_series(out, "link", "wait_seconds", source, &snapshot->readings[i]);
                fprintf(out, ",awaits=\"%s\"", waits[wait]);
                end_with_time(out, snapshot->readings[i].waits[wait]);
            }
}
