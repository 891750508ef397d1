/* SPDX-License-Identifier: Apache-2.0 */
/* The encore: large messages keep coming until every rail that ends up sound has carried some. */
#include "conformance/campaign/job.h"
#include "conformance/campaign/reach.h"

#define LONGEST_REJOIN (5 * IR_SECOND)
#define ENCORE_PERIOD (100 * IR_MS)

/* Only rails that are paired with a sound one by position have a lane that must be used. */
void rejoin_prepare(struct stream *stream)
{
    const struct scenario *scenario = job.scenario;
    unsigned from = stream_rank(stream->plan, SENDER), to = stream_rank(stream->plan, RECEIVER);
    unsigned local = scenario->ranks[from].rails, remote = scenario->ranks[to].rails;
    uint64_t small = scenario->settings.small_bytes;

    stream->calm_at = ir_max(reach_calm_at(scenario, from), reach_calm_at(scenario, to));
    if (!stream->plan->encore || stream->plan->most <= (small ? small : sim_policy(0)->small_bytes))
        return;
    stream->has_encore = true;
    if (scenario->sabotage.count > 1) /* calls that keep failing may keep a rail out */
        return;
    for (unsigned lane = 0; lane < ir_max(local, remote); lane++)
        if (reach_ends_sound(scenario, from, lane % local) &&
            reach_ends_sound(scenario, to, lane % remote)) {
            stream->unused_nics[SENDER] |= IR_BIT(lane % local);
            stream->unused_nics[RECEIVER] |= IR_BIT(lane % remote);
        }
}

/* Streams between the same ranks share their lanes, so a write counts for all. */
void rejoin_note_write(const struct end *receiver, const struct sim_event *placed)
{
    if (sim_now() < receiver->stream->calm_at)
        return;
    for (const struct end *end = receiver->rank->ends; end; end = end->next)
        if (end->side == RECEIVER && end->stream->plan->from == placed->there.rank) {
            end->stream->unused_nics[SENDER] &= ~IR_BIT(placed->there.nic);
            end->stream->unused_nics[RECEIVER] &= ~IR_BIT(placed->here.nic);
        }
}

static void expect_rejoin_in_time(const struct stream *stream)
{
    uint64_t since = ir_max(ir_max(stream->calm_at, stream->encore_since), stream->disturbed_at);
    enum side side = stream->unused_nics[SENDER] ? SENDER : RECEIVER;

    if (sim_now() > since + LONGEST_REJOIN)
        job_fail(ORACLE_REJOIN,
                 "rail %d of %s has been sound since %.6f s, and has carried no data",
                 __builtin_ctzll(stream->unused_nics[side]), end_name(&stream->ends[side]).text,
                 (double)since / IR_SECOND);
}

uint64_t rejoin_extend(struct stream *stream)
{
    const struct end *sender = &stream->ends[SENDER], *receiver = &stream->ends[RECEIVER];
    uint64_t now = sim_now();
    bool owed = stream->unused_nics[SENDER] || stream->unused_nics[RECEIVER];

    if (!stream->has_encore || end_is_over(receiver) || (!owed && now > stream->calm_at)) {
        stream->sealed = true;
        job_nudge(receiver->rank);
        return IR_NEVER;
    }
    if (sender->done < sender->posted)
        return IR_NEVER;
    if (now < stream->encore_due)
        return stream->encore_due;
    if (!stream->encore_since)
        stream->encore_since = now;
    if (owed)
        expect_rejoin_in_time(stream);
    stream->total +=
        ir_divide_up(ir_max(sender->rank->plan->rails, receiver->rank->plan->rails), 2);
    /* The further off the calm, the sparser the traffic. */
    stream->encore_due = now + ir_max(ENCORE_PERIOD, (ir_max(stream->calm_at, now) - now) / 8);
    return IR_NEVER;
}
