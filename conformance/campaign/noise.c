/* SPDX-License-Identifier: Apache-2.0 */
/* The plugin's log, and the oracles that keep warnings and fences in proportion to their causes. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "conformance/campaign/job.h"
#include "conformance/campaign/reach.h"
#include "conformance/campaign/trace.h"

static bool rails_were_sound(unsigned rank)
{
    const struct sabotage *sabotage = &job.scenario->sabotage;

    return sim_now() < reach_first_rail_fault(job.scenario, rank) &&
           !(sabotage->count && sabotage->rank == rank);
}

static void judge_rail_warning(const struct job_rank *rank, const char *text)
{
    static const char naming[] = "peer rank";
    const char *peer = strstr(text, naming);

    if (!peer || !names_a_nic(rank, text))
        job_fail(ORACLE_WARNINGS, "rank %u names no peer or no NIC in '%s'", rank->number, text);
    if (rails_were_sound(rank->number) &&
        rails_were_sound((unsigned)strtoul(peer + strlen(naming), NULL, 10)))
        job_fail(ORACLE_FALSE_ALARM,
                 "no rail of either rank has had a fault, yet rank %u says '%s'", rank->number,
                 text);
}

static bool reports_failed_call(const char *text)
{
    const char *word = text + strcspn(text, " ");

    return !strncmp(word, " failed: ", strlen(" failed: "));
}

void noise_log(int level, unsigned long subsystems, const char *file, int line, const char *format,
               ...)
{
    struct job_rank *rank = &job.ranks[sim_entered()];
    char whole[sizeof(rank->last_failure.text)];
    va_list arguments;

    (void)subsystems, (void)file, (void)line;
    va_start(arguments, format);
    vsnprintf(whole, sizeof(whole), format, arguments);
    va_end(arguments);

    const char *text = whole + strcspn(whole, " ");
    text += *text == ' '; /* past the plugin's name */
    trace_note(rank->number, level == NCCL_LOG_WARN ? "warning" : "info", text);
    if (level != NCCL_LOG_WARN)
        return;
    job.verdict->warnings++;
    if (reports_failed_call(text))
        ir_cause_set(&rank->last_failure, "%s", text);
    else
        rank->warnings++;
    if (strstr(text, "rail down") || strstr(text, "rail up"))
        judge_rail_warning(rank, text);
}

/* An outage is one event. A fault that lets some traffic through can strike again and again. */
static uint64_t strikes_of(const struct ir_fault *fault, uint64_t period)
{
    uint64_t length = ir_min(fault->duration, sim_now() - ir_min(sim_now(), fault->at));
    bool once =
        fault->kind == IR_FAULT_DOWN || fault->kind == IR_FAULT_DROP || ir_fault_is_of_rank(fault);

    return fault->at > sim_now() ? 0 : 1 + (once ? 0 : length / period);
}

/* How often, counting each rail, something struck a rank: at most once a period for each fault. */
static uint64_t strikes_on(const struct job_rank *rank, uint64_t period)
{
    const struct ir_script *script = &job.scenario->script;
    const struct sabotage *sabotage = &job.scenario->sabotage;
    uint64_t strikes = 0;

    for (size_t i = 0; i < script->count; i++)
        if (fault_hits_rank(&script->faults[i], rank->number))
            strikes += strikes_of(&script->faults[i], period) *
                       (script->faults[i].rail == IR_EVERY ? rank->plan->rails : 1);
    if (sabotage->count && sabotage->rank == rank->number)
        strikes += rank->plan->rails * (sabotage->count == 1 ? 1 : 1 + sim_now() / period);
    return strikes;
}

static void expect_few_warnings(const struct job_rank *rank)
{
    uint64_t limit = 0, own = strikes_on(rank, IR_SECOND);

    for (const struct end *end = rank->ends; end; end = end->next) {
        const struct job_rank *peer = other_end(end)->rank;
        uint64_t lanes = ir_max(rank->plan->rails, peer->plan->rails);
        limit += 1 + (2 + 2 * lanes) * (own + strikes_on(peer, IR_SECOND));
    }
    if (rank->warnings > limit)
        job_fail(ORACLE_WARNINGS, "rank %u gave %" PRIu64 " warnings, where %" PRIu64 " would do",
                 rank->number, rank->warnings, limit);
}

/* Each strike may cost each stream that it touches a few fences, and each abort one a rail. */
static uint64_t fences_allowed_for(const struct stream *stream)
{
    uint64_t allowed = 0;
    uint64_t lanes =
        ir_max(stream->ends[SENDER].rank->plan->rails, stream->ends[RECEIVER].rank->plan->rails);

    for (int side = 0; side < SIDES; side++) {
        const struct end *end = &stream->ends[side];
        allowed += (2 + lanes) * strikes_on(end->rank, 100 * IR_MS);
        if (end->phase != FINISHED)
            allowed += lanes * end->rank->degree;
    }
    return allowed;
}

void noise_expect_bounded(void)
{
    uint64_t allowed = 0;

    for (size_t i = 0; i < job.scenario->rank_count; i++)
        expect_few_warnings(&job.ranks[i]);
    for (size_t i = 0; i < job.scenario->stream_count; i++)
        allowed += fences_allowed_for(&job.streams[i]);
    if (job.verdict->fences > allowed)
        job_fail(ORACLE_FENCES, "there were %" PRIu64 " fences, where %" PRIu64 " would do",
                 job.verdict->fences, allowed);
}
