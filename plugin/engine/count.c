/* SPDX-License-Identifier: Apache-2.0 */
/* Counting what is rare, and working out what would cost too much to count. */
#include "plugin/engine/comm.h"

void ir_count(struct ir_link *link, unsigned lane, enum ir_figure counter)
{
    link->counts[counter]++;
    link->device->rails[link->lanes[lane].local].counts[counter]++;
}

/* Like a warning, it waits out the lane's grace. Unlike one, it has no quota. */
void ir_count_failover(struct ir_link *link, struct ir_lane *lane)
{
    struct ir_device *device = link->device;
    struct ir_report *report = &lane->report;

    if (!report->reason || report->counted || device->now < report->due)
        return;
    report->counted = true;
    ir_count(link, lane->number, IR_FAILOVERS);
    link->counts[IR_LAST_FAILOVER] = device->rails[lane->local].counts[IR_LAST_FAILOVER] =
        device->clock_read - (device->now - report->changed_at);
}

uint64_t ir_link_silence(const struct ir_link *link)
{
    if (!link->deaf_since || !link->silent_since)
        return 0;
    return link->device->now - ir_max(link->deaf_since, link->silent_since);
}

void ir_count_stall(struct ir_link *link, uint64_t age)
{
    age = ir_max(age, ir_link_silence(link));
    if (age < link->device->policy->mute_after)
        age = 0;
    link->counts[IR_STALL_TIME] += age - ir_min(age, link->stall_counted);
    link->stall_counted = age;
}

static uint64_t length_of(const struct ir_match_queue *queue)
{
    const struct ir_match *match;
    uint64_t length = 0;

    TAILQ_FOREACH(match, queue, in_queue)
        length++;
    return length;
}

/* Matching numbers every buffer and every blind message already. */
uint64_t ir_comm_messages(const struct ir_comm *comm)
{
    uint64_t first = comm->device->policy->first_count;

    if (!comm->peer_id)
        return 0;
    if (comm->role == IR_OUT)
        return comm->sender.blind_sent - first + comm->grants_used;
    return comm->receiver.next_index - first - length_of(&comm->receiver.unfilled) +
           length_of(&comm->receiver.early);
}

void ir_count_messages(const struct ir_comm *comm, uint64_t *counts)
{
    counts[comm->role == IR_OUT ? IR_SENT_MESSAGES : IR_RECEIVED_MESSAGES] +=
        ir_comm_messages(comm);
}
