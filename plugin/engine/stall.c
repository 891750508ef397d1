/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Writes that do not land although their lane answers probes: a lost write, or a connection that is
 * stuck. A link watches its oldest transfer, and each probe asks which of its stripes have landed.
 *
 * There are two deadlines. The short one runs only while another lane could take over and nothing
 * else explains the wait: a port that is busy, at either end, is congested and not dead.
 */
#include "plugin/engine/transfer.h"

static void restart(struct ir_stall *stall)
{
    stall->short_watch.owed = stall->long_watch.owed = 0;
}

void ir_stall_progress(struct ir_link *link)
{
    struct ir_stall *stall = &link->stall;

    stall->age = stall->futile = stall->last_loss = 0;
    stall->attempts = 0;
    ir_watch_progress(&stall->short_watch, link->device->now);
    ir_watch_progress(&stall->long_watch, link->device->now);
}

/* An attempt may fail between two ticks. The wait for an NCCL call after it counts for little. */
void ir_stall_on_loss(struct ir_link *link)
{
    struct ir_stall *stall = &link->stall;
    uint64_t now = link->device->now;

    if (stall->last_loss)
        stall->futile += ir_min(now - stall->last_loss, link->device->policy->probe_period);
    stall->last_loss = now;
}

void ir_stall_forget(const struct ir_outbound *outbound)
{
    struct ir_stall *stall = &outbound->link->stall;

    if (stall->watched != outbound)
        return;
    stall->watched = NULL;
    restart(stall);
}

static struct ir_outbound *oldest_admitted(const struct ir_link *link)
{
    struct ir_outbound *outbound;

    TAILQ_FOREACH(outbound, &link->outbounds, in_link)
        if (outbound->admitted)
            break;
    return outbound;
}

/* The age outlasts a transfer's wait for an NCCL call, or one that fails each time would hang. */
uint64_t ir_stall_tick(struct ir_link *link)
{
    struct ir_stall *stall = &link->stall;
    uint64_t now = link->device->now;
    bool deaf = ir_link_is_deaf(link, link->device->policy->stuck_after);

    if (TAILQ_EMPTY(&link->outbounds))
        stall->age = stall->futile = stall->last_loss = 0;
    if (stall->watched && !deaf) /* a silent peer has a timer of its own */
        stall->age += now - stall->last_tick;
    if (!stall->watched && link->flying)
        stall->watched = oldest_admitted(link);
    stall->last_tick = now;
    return ir_max(stall->watched ? stall->age : 0, stall->futile);
}

/* The longest that one has lately taken to land. Until any has, the rails may be slow. */
uint64_t ir_stall_stripe_time(const struct ir_link *link)
{
    const struct ir_stall *stall = &link->stall;

    return ir_max(stall->long_watch.recent,
                  link->flying && !stall->overtaker ? link->device->policy->stall_after : 0);
}

uint64_t ir_stall_question(const struct ir_link *link)
{
    return link->stall.watched ? link->stall.watched->target->slot : 0;
}

struct ir_landings ir_stall_read_answer(struct ir_link *link, const struct ir_hello *answer)
{
    struct ir_outbound *watched = link->stall.watched;
    struct ir_landings landings = {0};

    for (unsigned rail = 0; rail < link->peer_rails; rail++) {
        struct ir_tally *known = &link->far[rail].landed;
        landings.ours |= (answer->landed[rail].yours != known->yours) << rail;
        landings.anybody_s |= (answer->landed[rail].all != known->all) << rail;
        *known = answer->landed[rail];
    }
    if (!watched)
        return landings;

    uint64_t fresh =
        answer->slot == watched->target->slot ? answer->stripes & ir_outbound_in_doubt(watched) : 0;
    watched->landed |= fresh;
    ir_lanes_clear_blemishes(link, ir_outbound_lanes(watched, fresh));
    /* Until a later transfer has overtaken it, it may just be waiting its turn. */
    if (fresh || (landings.ours && watched->last_post >= link->stall.overtaker))
        ir_stall_progress(link);
    return landings;
}

/* Those whose fence has been asked for are dealt with. */
static uint64_t lanes_to_blame(const struct ir_link *link, const struct ir_outbound *watched)
{
    uint64_t lanes = ir_outbound_lanes(watched, ir_outbound_in_doubt(watched));

    IR_EACH_BIT(i, lanes) {
        unsigned remote = link->lanes[i].remote;
        if (link->far[remote].fence_asked >= watched->target->windows[remote].epoch)
            lanes &= ~IR_BIT(i);
    }
    return lanes;
}

static bool is_congested(const struct ir_link *link, uint64_t lanes, struct ir_landings landings,
                         uint64_t since)
{
    IR_EACH_BIT(i, lanes)
        if (landings.anybody_s & IR_BIT(link->lanes[i].remote) ||
            link->device->rails[link->lanes[i].local].released_at > since)
            return true;
    return false;
}

static bool short_watch_ends(struct ir_link *link, uint64_t blamed, uint64_t elapsed,
                             struct ir_landings landings)
{
    const struct ir_policy *policy = link->device->policy;
    struct ir_watch *watch = &link->stall.short_watch;
    uint64_t floor = ir_max(policy->stall_after, IR_WATCH_MARGIN * ir_stall_stripe_time(link));
    unsigned attempts = 0;

    if (!(link->sets.trusted & ~blamed) ||
        is_congested(link, blamed, landings, link->device->now - elapsed)) {
        ir_watch_progress(watch, link->device->now);
        return false;
    }
    IR_EACH_BIT(i, blamed)
        attempts = ir_max(attempts, link->lanes[i].attempts);
    return ir_watch_count(watch, elapsed,
                          ir_min(ir_watch_deadline(watch, floor, attempts), policy->longest_watch));
}

static bool long_watch_ends(struct ir_link *link, uint64_t elapsed)
{
    struct ir_stall *stall = &link->stall;
    const struct ir_policy *policy = link->device->policy;
    uint64_t deadline = ir_watch_deadline(&stall->long_watch, policy->patience, stall->attempts);

    if (!ir_watch_count(&stall->long_watch, elapsed, ir_min(deadline, policy->peer_timeout / 4)))
        return false;
    stall->attempts++;
    return true;
}

static void blame(struct ir_link *link, uint64_t lanes, uint64_t grace)
{
    restart(&link->stall);
    IR_EACH_BIT(i, lanes)
        ir_lane_distrust(link, &link->lanes[i], "it answers probes, but its writes do not land",
                         grace);
}

/* Their rails are then free to be paired crosswise. */
static void blame_for_memory(struct ir_link *link)
{
    IR_EACH_BIT(i, link->sets.trusted)
        ir_lane_distrust(link, &link->lanes[i], "memory cannot be registered at one of its ends",
                         link->device->policy->patience);
}

void ir_stall_judge(struct ir_link *link, uint64_t elapsed, struct ir_landings landings)
{
    struct ir_stall *stall = &link->stall;
    uint64_t blamed = stall->watched ? lanes_to_blame(link, stall->watched) : 0;

    elapsed = ir_min(elapsed, stall->age);
    if (!blamed) {
        restart(stall);
        if (stall->watched && ir_outbound_is_stranded(stall->watched))
            blame_for_memory(link);
        else if (stall->watched)
            ir_outbound_rest(stall->watched);
    } else if (short_watch_ends(link, blamed, elapsed, landings)) {
        /* The fence hides whether it would have landed, so expect the next to be as slow. */
        ir_watch_progress(&stall->short_watch, link->device->now);
        blame(link, blamed, link->device->policy->patience); /* time enough for a trial */
    } else if (long_watch_ends(link, elapsed)) {
        bool congested = is_congested(link, blamed, landings, link->device->now - elapsed);
        blame(link, blamed, congested ? link->device->policy->patience : 0);
    }
}
