/* SPDX-License-Identifier: Apache-2.0 */
/* Each rank is a process. Its thread 0 has the log and the streams, and thread N + 1 is rail N. */
#include "conformance/campaign/trace.h"

#include <inttypes.h>

#include "conformance/campaign/job.h"
#include "conformance/campaign/reach.h"
#include "conformance/cli/cli.h"

FILE *trace_open(const char *path)
{
    FILE *trace = fopen(path, "we");

    if (trace) {
        setlinebuf(trace);
        fputs("{\"traceEvents\":[{\"ph\":\"M\",\"name\":\"process_sort_index\",\"pid\":0,"
              "\"args\":{\"sort_index\":0}}\n",
              trace);
    }
    return trace;
}

bool trace_close(FILE *trace)
{
    bool written = fputs("]}\n", trace) != EOF && !ferror(trace);

    return !fclose(trace) && written;
}

/* Takes over `event`, which has the members that depend on the phase. */
static void emit(const char *phase, const char *category, const char *name, unsigned rank,
                 unsigned thread, uint64_t time, json_t *event)
{
    FILE *trace = job.witness->trace;

    json_object_update_new(event, json_pack("{ss ss so si si sf}", "ph", phase, "cat", category,
                                            "name", cli_json_text(name), "pid", rank, "tid", thread,
                                            "ts", (double)time / IR_US));
    fputc(',', trace);
    json_dumpf(event, trace, JSON_COMPACT | JSON_REAL_PRECISION(15));
    fputc('\n', trace);
    json_decref(event);
}

static void name_track(const char *kind, unsigned rank, unsigned thread, json_t *name)
{
    emit("M", "track", kind, rank, thread, 0, json_pack("{s{so}}", "args", "name", name));
}

static void trace_fault(const struct ir_fault *fault, size_t index, unsigned rank)
{
    struct ir_fault_text name = ir_fault_format(fault);
    json_t *id = json_pack("{so}", "id", json_sprintf("fault %zu of %u", index, rank));

    emit("b", "fault", name.text, rank, 0, fault->at, json_copy(id));
    if (fault->duration != IR_NEVER)
        emit("e", "fault", name.text, rank, 0, fault->at + fault->duration, json_copy(id));
    json_decref(id);
}

void trace_scenario(const struct scenario *scenario)
{
    const struct ir_script *script = &scenario->script;

    for (unsigned rank = 0; job.witness->trace && rank < scenario->rank_count; rank++) {
        name_track("process_name", rank, 0, json_sprintf("rank %u", rank));
        name_track("thread_name", rank, 0, json_string("log"));
        for (unsigned rail = 0; rail < scenario->ranks[rank].rails; rail++)
            name_track("thread_name", rank, rail + 1, json_sprintf("rail %u", rail));
        for (size_t i = 0; i < script->count; i++)
            if (fault_hits_rank(&script->faults[i], rank))
                trace_fault(&script->faults[i], i, rank);
    }
}

static void say(unsigned rank, const char *kind, const char *text)
{
    if (job.witness->verbose)
        fprintf(stderr, "%12.6f rank %u %s: %s\n", (double)sim_now() / IR_SECOND, rank, kind, text);
}

static void trace_port(const struct sim_event *event)
{
    static const char *const roles[IR_ROLES] = {"control", "in", "out"};
    bool fence = event->kind == SIM_CLOSED && event->role == IR_IN &&
                 job.ranks[event->here.rank].leaving_at == IR_NEVER;
    char text[64];

    snprintf(text, sizeof(text), "%s the %s port of rail %u",
             event->kind == SIM_OPENED ? "opens" : "closes", roles[event->role], event->here.nic);
    say(event->here.rank, fence ? "fence" : "port", text);
    if (job.witness->trace)
        emit("i", fence ? "fence" : "port", fence ? "fence" : text, event->here.rank,
             event->here.nic + 1, sim_now(), json_object());
}

void trace_event(const struct sim_event *event)
{
    static const char *const names[SIM_EVENT_KINDS] = {[SIM_SENT] = "packet",
                                                       [SIM_WROTE] = "write",
                                                       [SIM_STALLED] = "stalled",
                                                       [SIM_RESUMED] = "resumed",
                                                       [SIM_PLACED] = "lands"};

    if (!job.witness->trace && !job.witness->verbose)
        return;
    if (event->kind == SIM_OPENED || event->kind == SIM_CLOSED)
        trace_port(event);
    else if (job.witness->trace && names[event->kind])
        emit("i", "wire", names[event->kind], event->here.rank, event->here.nic + 1, sim_now(),
             json_pack("{s{sI si si}}", "args", "bytes", (json_int_t)event->length, "peer",
                       event->there.rank, "peer rail", event->there.nic));
}

void trace_note(unsigned rank, const char *kind, const char *text)
{
    say(rank, kind, text);
    if (job.witness->trace)
        emit("i", kind, text, rank, 0, sim_now(), json_object());
}

void trace_phase(const struct end *end, const char *phase)
{
    if (job.witness->trace || job.witness->verbose)
        trace_note(end->rank->number, phase, end_name(end).text);
}

void trace_request(const struct end *end, uint64_t number, const char *edge)
{
    char name[48];

    if (!job.witness->trace)
        return;
    snprintf(name, sizeof(name), "stream %td %s", end->stream - job.streams,
             end->side == SENDER ? "send" : "receive");
    emit(edge, "request", name, end->rank->number, 0, sim_now(),
         json_pack("{so}", "id", json_sprintf("%s %" PRIu64, name, number)));
}
