/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A link's timers. Three waits can each run out the peer timeout: for any sign of life, for an
 * answer to what was sent, and for writes to land. Waiting for the peer's NCCL to make a call is
 * none of these, since its keeper answers probes.
 */
#include "plugin/engine/link.h"
#include "plugin/engine/transfer.h"

/* Only what shows that the peer also hears us counts. */
void ir_link_heard(struct ir_link *link)
{
    link->silent_since = 0;
}

/* Patience stays above three times the recent wait, or a slow lane would be restarted for ever. */
void ir_link_writes_advanced(struct ir_link *link)
{
    link->patience =
        ir_max(link->device->policy->patience, ir_max(3 * link->stalled, link->patience / 2));
    link->stalled = 0;
    link->suspect_at = 0;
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
    ir_link_fail(link, IR_REMOTE, "%s for %g s (IRONRAIL_PEER_TIMEOUT)", symptom,
                 (double)link->device->policy->peer_timeout / IR_SECOND);
}

static unsigned lanes_under_suspicion(const struct ir_link *link)
{
    return link->straggler ? ir_outbound_live_lanes(link->straggler)
                           : (unsigned)ir_first_bits(link->lane_count);
}

/* A timer alone would blame the lane for a stopped peer, so it must have answered since. */
static void watch_writes(struct ir_link *link, uint64_t elapsed)
{
    uint64_t now = link->device->now;

    if (!link->flying) {
        link->suspect_at = 0;
        if (TAILQ_EMPTY(&link->outbounds))
            link->stalled = 0;
    } else if (!link->suspect_at) {
        link->suspect_at = now + link->patience;
    } else {
        link->stalled += elapsed;
        if (link->last_pong >= link->suspect_at) {
            ir_outbounds_doubt(link, lanes_under_suspicion(link), true);
            link->patience = ir_min(2 * link->patience, 3600 * IR_SECOND);
            link->suspect_at = now + link->patience;
        }
    }
}

/* Probes back off as an answer grows later. A link that is merely silent gets the fewest. */
static bool probe_is_due(const struct ir_link *link, uint64_t late, uint64_t silent)
{
    const struct ir_policy *policy = link->device->policy;
    uint64_t since_probe = link->device->now - link->last_probe;

    if (late >= policy->probe_after)
        return since_probe >= ir_min(ir_max(late / 4, policy->probe_after), policy->probe_period);
    return silent >= policy->probe_period && since_probe >= policy->probe_period;
}

static void check_deadlines(struct ir_link *link, uint64_t unanswered, uint64_t silent)
{
    const struct ir_policy *policy = link->device->policy;

    if (link->peer_version != policy->wire_version &&
        unanswered >= ir_min(policy->refusal, deadline(policy)))
        ir_link_fail(link, IR_REMOTE, IR_OTHER_VERSION, link->peer_version, policy->wire_version);
    else if (silent >= deadline(policy))
        time_out(link, "is dead, stopped or cut off: it has not answered on any rail");
    else if (unanswered >= deadline(policy))
        time_out(link, "has not acknowledged what was sent to it");
    else if (link->stalled >= deadline(policy))
        time_out(link, "answers, but no write has reached it");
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

    watch_writes(link, now - link->last_tick);
    link->last_tick = now;
    check_deadlines(link, unanswered, silent);
    if (waiting && probe_is_due(link, ir_max(unanswered, link->flying ? link->stalled : 0), silent))
        ir_link_probe(link);
    if (channel->receipt_due && channel->receipt_due <= now)
        ir_link_dirty(link);

    if (run_timer(&link->idle_since, unused, now) >= device->policy->idle_link)
        ir_link_fail(link, IR_REMOTE, "is no longer in use");
    else if (!waiting && !unused && !channel->receipt_due)
        IR_DELIST(&device->timed_links, link, in_timed);
}
