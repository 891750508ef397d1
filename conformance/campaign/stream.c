/* SPDX-License-Identifier: Apache-2.0 */
/* The life of a stream's ends: connect, register, carry, and close or abort. */
#include "conformance/campaign/job.h"
#include "conformance/campaign/trace.h"

#define LONGEST_CLOSE (10 * IR_MS)

void stream_prepare(struct stream *stream, const struct stream_plan *plan)
{
    stream->plan = plan;
    stream->total = planned_receives(stream);
    for (int side = 0; side < SIDES; side++) {
        struct job_rank *rank = &job.ranks[stream_rank(plan, side)];
        struct end *end = &stream->ends[side];

        *end = (struct end){.stream = stream, .rank = rank, .next = rank->ends, .side = side};
        end->room = plan->depth * (side == SENDER ? plan->group : 1);
        end->requests = campaign_alloc(end->room, sizeof(*end->requests));
        rank->ends = end;
        rank->degree++;
        rank->open_ends++;
        job.open_ends++;
    }
    rejoin_prepare(stream);
    job.busy_until = ir_max(job.busy_until, stream->calm_at);
}

struct end_name end_name(const struct end *end)
{
    struct end_name name;

    snprintf(name.text, sizeof(name.text), "the %s of stream %td (rank %u to %u)",
             end->side == SENDER ? "sender" : "receiver", end->stream - job.streams,
             stream_rank(end->stream->plan, SENDER), stream_rank(end->stream->plan, RECEIVER));
    return name;
}

static void note_progress(struct end *end)
{
    end->stream->moved_at = end->waiting_since = sim_now();
    job_nudge(end->rank);
    job_nudge(other_end(end)->rank);
}

static void enter_phase(struct end *end, enum phase phase)
{
    static const char *const names[] = {[OPENING] = "opening",
                                        [OPEN] = "open",
                                        [FINISHED] = "finished",
                                        [ABORTED] = "aborted",
                                        [FAILED] = "failed"};

    end->phase = phase;
    sim_digest_add(phase);
    trace_phase(end, names[phase]);
    note_progress(end);
}

static uint64_t close_when_due(struct end *end)
{
    struct proxy *proxy = &end->rank->proxy;
    uint64_t since = sim_now();

    if (since < end->close_due)
        return end->close_due;
    if (end->listener)
        proxy_close_listen(proxy, end->listener);
    if (end->comm)
        (end->side == SENDER ? proxy_close_send : proxy_close_recv)(proxy, end->comm);
    oracles_time_teardown(end->rank, "closing", since, LONGEST_CLOSE);
    end->rank->open_ends--;
    job.open_ends--;
    return end->close_due = IR_NEVER;
}

/* In NCCL's order: the memory is reused before the comm closes, and a half-made comm is left. */
static void conclude(struct end *end, enum phase phase)
{
    uint64_t since = sim_now();

    enter_phase(end, phase);
    if (end->memory)
        proxy_deregister(&end->rank->proxy, end->comm, end->memory);
    oracles_time_teardown(end->rank, "deregistering", since, LONGEST_CLOSE);
    traffic_abandon(end);
    end->close_due = since + (phase == FINISHED ? 0 : job.scenario->settings.close_delay);
}

static bool succeeded(struct end *end, const char *call, nccl_result result)
{
    if (result == NCCL_SUCCESS)
        return true;
    oracles_judge_error(end, call);
    job.verdict->errors++;
    conclude(end, FAILED);
    return false;
}

static bool awaits_predecessor(const struct stream *stream)
{
    return stream->plan->chained && stream != job.streams &&
           !(end_is_over(&stream[-1].ends[SENDER]) && end_is_over(&stream[-1].ends[RECEIVER]));
}

static void begin(struct end *end)
{
    struct stream *stream = end->stream;

    if (end->side == SENDER) {
        if (stream->listened)
            enter_phase(end, OPENING);
    } else if (!awaits_predecessor(stream)) {
        stream->born_at = sim_now();
        if (!succeeded(end, "listen",
                       proxy_listen(&end->rank->proxy, stream->handle, &end->listener)))
            return;
        stream->listened = true;
        enter_phase(end, OPENING);
    }
}

static void open_comm(struct end *end)
{
    struct proxy *proxy = &end->rank->proxy;
    bool called =
        end->side == SENDER
            ? succeeded(end, "connect", proxy_connect(proxy, end->stream->handle, &end->comm))
            : succeeded(end, "accept", proxy_accept(proxy, &end->listener, &end->comm));

    if (!called || !end->comm)
        return;
    end->stream->connected |= end->side == SENDER;
    end->opened_at = sim_now();
    enter_phase(end, OPEN);
    succeeded(end, "regMr", buffers_register(end));
}

static uint64_t beat_of_next_post(const struct end *end)
{
    const struct stream_plan *plan = end->stream->plan;

    if (end->receives >= planned_receives(end->stream) || (end->side == RECEIVER && plan->eager))
        return 0;
    return end->stream->born_at + end->receives / plan->burst * plan->period;
}

static bool may_post(const struct end *end)
{
    return end->receives < end->stream->total && end->posted - end->done < end->room &&
           beat_of_next_post(end) <= sim_now();
}

static uint64_t carry(struct end *end)
{
    struct stream *stream = end->stream;
    uint64_t before = end->posted + end->done, due = IR_NEVER;

    for (bool moved = true; moved && end->done < end->posted;) {
        const char *call;
        nccl_result result = traffic_test(end, &moved, &call);
        if (!succeeded(end, call, result))
            return IR_NEVER;
    }
    if (end->side == SENDER && end->receives == stream->total && !stream->sealed)
        due = rejoin_extend(stream);
    for (bool moved = true; moved && may_post(end);)
        if (!succeeded(end, end->side == SENDER ? "isend" : "irecv", traffic_post(end, &moved)))
            return IR_NEVER;
    if (end->posted + end->done != before)
        note_progress(end);

    bool last = stream->sealed || end_is_over(other_end(end));
    if (last && end->receives == stream->total && end->done == end->posted)
        conclude(end, FINISHED);
    return beat_of_next_post(end) > sim_now() ? beat_of_next_post(end) : due;
}

/* No call can tell that a peer will never connect, or has left off. NCCL learns it out of band. */
static bool is_stood_up(const struct end *end)
{
    const struct end *other = other_end(end);

    if (end->side == SENDER)
        return !end->stream->listened && end_is_over(other);
    return !end->stream->connected &&
           (end->phase < OPEN ? end_is_over(other) : other->phase == ABORTED);
}

static uint64_t advance(struct end *end)
{
    uint64_t due = IR_NEVER;

    if (sim_now() < end->stream->plan->start)
        return end->stream->plan->start;
    oracles_note_step(end);
    if (end->phase == UNBORN)
        begin(end);
    if (end->phase == OPENING)
        open_comm(end);
    if (end->phase == OPEN)
        due = carry(end);
    if (!end_has_concluded(end))
        oracles_watch(end);
    return due;
}

static uint64_t step_live_end(struct end *end)
{
    const struct stream_plan *plan = end->stream->plan;
    uint64_t abort_at = plan->aborts & IR_BIT(end->side) ? plan->abort_at : IR_NEVER;
    uint64_t now = sim_now(), resume_at = plan->stop_at + plan->stop_for;

    if (now >= abort_at || is_stood_up(end)) {
        conclude(end, ABORTED);
        return IR_NEVER;
    }
    if (plan->stops & IR_BIT(end->side) && now >= plan->stop_at && now < resume_at)
        return ir_min(resume_at, abort_at);
    return ir_min(advance(end), abort_at);
}

uint64_t end_step(struct end *end)
{
    uint64_t due = end_has_concluded(end) ? IR_NEVER : step_live_end(end);

    return end_has_concluded(end) ? close_when_due(end) : due;
}
