/* SPDX-License-Identifier: Apache-2.0 */
/* When a call may fail, when it must, and how long it may wait: promises 3, 4 and 5. */
#include "conformance/campaign/job.h"
#include "conformance/campaign/reach.h"

/* The 5 s that a mended rail may take, and a second for the transfer. */
#define LONGEST_STALL (6 * IR_SECOND)
/* An end that went this long without a call was paused or stopped, and its wait starts anew. */
#define INATTENTION (2 * SLOWEST_POLL)

static double seconds(uint64_t time)
{
    return (double)time / IR_SECOND;
}

static uint64_t ago(uint64_t time, uint64_t length)
{
    return time - ir_min(time, length);
}

/* A connection that was open before this stream began, and still is, shows that a link exists. */
static bool has_older_sibling(const struct end *end)
{
    for (const struct end *own = end->rank->ends; own; own = own->next)
        if (other_end(own)->rank == other_end(end)->rank && own->phase == OPEN &&
            other_end(own)->phase == OPEN && own->opened_at < end->stream->born_at &&
            other_end(own)->opened_at < end->stream->born_at)
            return true;
    return false;
}

static struct route route_of(const struct end *end)
{
    const struct stream *stream = end->stream;
    bool by_handle = stream->listened && !stream->connected && !has_older_sibling(end);

    return (struct route){job.scenario,
                          {stream_rank(stream->plan, SENDER), stream_rank(stream->plan, RECEIVER)},
                          stream->born_at,
                          by_handle,
                          sim_now()};
}

/* A send or a write that fails once must be made good. */
static bool sabotage_excuses(const struct end *end)
{
    const struct sabotage *sabotage = &job.scenario->sabotage;
    bool is_post = sabotage->call == SIM_SEND || sabotage->call == SIM_WRITE ||
                   sabotage->call == SIM_WRITE_EVENT;

    return sabotage->count > (is_post ? 1 : 0) &&
           (sabotage->rank == end->rank->number || sabotage->rank == other_end(end)->rank->number);
}

/* Whether the peer has done its part, so that only the plugin stands between this end and done. */
static bool is_owed_progress(const struct end *end)
{
    const struct end *other = other_end(end);

    if (end->phase == OPENING)
        return end->side == SENDER || end->stream->connected;
    return end_has_concluded(other) ||
           other->receives > end->requests[end->done % end->room].receive;
}

static bool is_waiting(const struct end *end)
{
    return end->phase == OPENING ? is_owed_progress(end) : end->done < end->posted;
}

static void expect_progress(struct end *end)
{
    struct stream *stream = end->stream;
    const struct end *other = other_end(end);
    uint64_t timeout = job.scenario->settings.peer_timeout, now = sim_now();
    bool may_time_out = sabotage_excuses(end) || other->phase == FAILED;
    uint64_t limit = LONGEST_STALL + (may_time_out && timeout != IR_NEVER ? timeout : 0);

    if (!is_owed_progress(end) || other->rank->leaving_at != IR_NEVER ||
        (!end_has_concluded(other) && other->phase != UNBORN &&
         now - other->stepped_at > INATTENTION))
        end->owed_since = now;
    end->owed_since = ir_max(end->owed_since, stream->moved_at);
    if (now - end->owed_since <= limit)
        return;

    struct route route = route_of(end);
    end->owed_since = route_spell(&route, route_is_troubled, end->owed_since, now).last;
    if (now - end->owed_since > limit)
        job_fail(ORACLE_DEADLINE, "%s has waited since %.6f s %s, though a rail joins the two",
                 end_name(end).text, seconds(end->owed_since),
                 end->phase == OPENING ? "for its comm" : "for a request");
}

static void expect_timely_error(struct end *end)
{
    uint64_t timeout = job.scenario->settings.peer_timeout, now = sim_now();

    if (now - end->waiting_since <= timeout)
        return;

    struct route route = route_of(end);
    uint64_t left_at = ir_min(other_end(end)->rank->left_at, now);
    end->waiting_since = route_spell(&route, route_is_passable, end->waiting_since, left_at).last;
    if (now - end->waiting_since > timeout + INATTENTION + reach_longest_delay(job.scenario))
        job_fail(ORACLE_TIMEOUT,
                 "%s has waited since %.6f s for a peer that is gone or cut off, with a peer "
                 "timeout of %g s",
                 end_name(end).text, seconds(end->waiting_since), seconds(timeout));
}

void oracles_note_step(struct end *end)
{
    if (sim_now() - end->stepped_at > INATTENTION)
        end->stream->disturbed_at = end->waiting_since = end->owed_since = sim_now();
    end->stepped_at = sim_now();
}

void oracles_note_late_word(struct job_rank *rank, unsigned peer)
{
    for (struct end *end = rank->ends; end; end = end->next)
        if (other_end(end)->rank->number == peer)
            end->waiting_since = sim_now();
}

void oracles_watch(struct end *end)
{
    if (!is_waiting(end)) {
        end->waiting_since = end->owed_since = sim_now();
        return;
    }
    expect_progress(end);
    expect_timely_error(end);
}

/* Trouble that adds up to less than a third of the peer timeout is "well under" it. */
static bool outage_excuses(const struct end *end)
{
    const struct job_rank *peer = other_end(end)->rank;
    uint64_t timeout = job.scenario->settings.peer_timeout;
    struct route route = route_of(end);

    /* A rank that leaves gives its last words a second, and no more. */
    if (peer->left_at != IR_NEVER &&
        route_spell(&route, route_is_troubled, peer->leaving_at, peer->left_at + 1).total)
        return true;
    return route_spell(&route, route_is_strained, ago(end->stream->born_at, timeout), sim_now())
               .total >= timeout / 3;
}

static void expect_named(const struct end *end, const char *call, const char *what,
                         const char *words)
{
    if (!strstr(end->rank->last_failure.text, words))
        job_fail(ORACLE_CAUSE, "%s failed for %s, and the warning does not name %s: '%s'", call,
                 end_name(end).text, what, end->rank->last_failure.text);
}

bool names_a_nic(const struct job_rank *rank, const char *text)
{
    for (size_t nic = 0; nic < rank->plan->rails; nic++)
        if (strstr(text, sim_nic_name(nic).text))
            return true;
    return false;
}

static void expect_nic_named(const struct end *end, const char *call)
{
    if (!names_a_nic(end->rank, end->rank->last_failure.text))
        expect_named(end, call, "a NIC", sim_nic_name(0).text);
}

void oracles_judge_error(const struct end *end, const char *call)
{
    const struct end *other = other_end(end);
    bool peer_gave_up = other->phase == ABORTED || other->phase == FAILED;
    char peer[32];

    expect_named(end, call, "the call", call);
    if (sabotage_excuses(end))
        return;
    if (end->phase < OPEN && !end->rank->has_opened_port &&
        reach_lacks_address(job.scenario, end->rank->number, sim_now())) {
        expect_nic_named(end, call);
        return;
    }
    if (!peer_gave_up && sim_now() < other->rank->gone_at && !outage_excuses(end))
        job_fail(ORACLE_NO_ERROR, "%s got an error though a rail joins the two: %s",
                 end_name(end).text, end->rank->last_failure.text);
    snprintf(peer, sizeof(peer), "peer rank%u:", other->rank->number);
    expect_named(end, call, "the peer", peer);
    if (!end_has_concluded(other))
        expect_nic_named(end, call);
}

void oracles_time_teardown(const struct job_rank *rank, const char *call, uint64_t since,
                           uint64_t limit)
{
    if (sim_now() - since > limit)
        job_fail(ORACLE_TEARDOWN, "%s took rank %u %.6f s", call, rank->number,
                 seconds(sim_now() - since));
}

void oracles_expect_nothing_left(const struct job_rank *rank)
{
    struct sim_census left = sim_census(rank->number);

    if (left.ports || left.peers || left.regions || left.allocations)
        job_fail(ORACLE_LEAK,
                 "rank %u left %zu ports, %zu addresses, %zu registrations and %ld allocations",
                 rank->number, left.ports, left.peers, left.regions, left.allocations);
}
