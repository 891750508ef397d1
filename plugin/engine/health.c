/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A link's timers. Three waits can each run out the peer timeout: for any sign of life, for an
 * answer to what was sent, and for writes to land. Waiting for the peer's NCCL to make a call is
 * none of these, since its keeper answers probes.
 */
#include "plugin/engine/transfer.h"

/* Only what shows that the peer also hears us counts: that it heard what was sent at `when`. */
void ir_link_heard(struct ir_link *link, uint64_t when)
{
    if (link->silent_since)
        link->silent_since = ir_max(link->silent_since, when);
}

/* Starts, keeps or stops a timer, and gives its age. */
static uint64_t run_timer(uint64_t *since, bool running, uint64_t now)
{
    if (!running)
        *since = 0;
    else if (!*since)
        *since = now;
    return running ? now - *since : 0;
}

static bool awaits_answer(const struct ir_link *link)
{
    return !link->established || !TAILQ_EMPTY(&link->channel.outgoing) ||
           link->roster_seen != link->device->roster;
}

/* A little early, so that the call that is waiting fails within the timeout and not just after. */
static uint64_t deadline(const struct ir_policy *policy)
{
    return policy->peer_timeout - ir_min(policy->peer_timeout / 32, 50 * IR_MS);
}

static void time_out(struct ir_link *link, const char *symptom)
{
    if (!link->waiters) /* then no call is there to report it */
        ir_link_warn_of_loss(link);
    link->timed_out = true;
    ir_link_fail(link, IR_REMOTE, "%s for %g s (IRONRAIL_PEER_TIMEOUT)", symptom,
                 (double)link->device->policy->peer_timeout / IR_SECOND);
}

static void check_deadlines(struct ir_link *link, uint64_t unanswered, uint64_t silent,
                            uint64_t stalled)
{
    const struct ir_policy *policy = link->device->policy;
    uint64_t limit = deadline(policy);

    if (link->peer_version != policy->wire_version && unanswered >= ir_min(policy->refusal, limit))
        ir_link_fail(link, IR_REMOTE, IR_OTHER_VERSION, link->peer_version, policy->wire_version);
    else if (ir_max(silent, unanswered) >= limit && silent >= limit / 2)
        time_out(link, "is dead, stopped or cut off: it has not answered on any rail");
    else if (unanswered >= limit)
        time_out(link, "has not acknowledged what was sent to it");
    else if (stalled >= limit)
        time_out(link, "answers, but no write has reached it");
    else if (silent < policy->warn_after / 2)
        link->silence_told = false;
    else if (silent >= policy->warn_after && link->waiters)
        ir_report_silence(link, silent);
}

void ir_link_tick(struct ir_link *link)
{
    struct ir_device *device = link->device;
    struct ir_channel *channel = &link->channel;
    uint64_t now = device->now;
    bool waiting = link->waiters || awaits_answer(link);
    bool unused = TAILQ_EMPTY(&link->comms) && (!waiting || !link->established);
    uint64_t unanswered = run_timer(&link->unanswered_since, awaits_answer(link), now);
    uint64_t silent = run_timer(&link->silent_since, waiting, now);

    if (link->established && link->stall.last_tick &&
        now - link->stall.last_tick >= device->policy->doze_after)
        link->roused_at = now;

    uint64_t stalled = ir_stall_tick(link);
    check_deadlines(link, unanswered, silent, stalled);
    bool busy = ir_probes_tick(link, waiting, unanswered);
    busy |= ir_trials_tick(link);
    ir_report_arrears(link);
    ir_count_stall(link, ir_max(unanswered, stalled));
    if (channel->receipt_due && channel->receipt_due <= now)
        ir_link_dirty(link);

    if (run_timer(&link->idle_since, unused, now) >= device->policy->idle_link)
        ir_link_fail(link, IR_REMOTE, "is no longer in use");
    else if (!waiting && !unused && !busy && !channel->receipt_due)
        IR_DELIST(&device->timed_links, link, in_timed);
}
