/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Telling users that a rail has gone down or come up. Two quotas keep that from flooding the log:
 * one for each lane, and one for each rail, which may have thousands of peers. A failure that goes
 * untold is told later if it lasts, and counted in the lane's next warning if it does not.
 *
 * The engine acts on a guess within milliseconds, since a wrong one costs little. A wrong warning
 * costs somebody's attention, so it waits out a grace in which the lane may prove merely slow.
 */
#include <stdio.h>

#include "plugin/base/text.h"
#include "plugin/engine/link.h"
#include "plugin/engine/trace.h"

enum {
    LANE_BURST = 8,
    RAIL_BURST = 64,
    TOO_MANY_HOLDS = 8, /* a hold has grown to this many by the fourth failure in a row */
    FLAP_COST = 3,      /* of a failure that follows hard on a return */
};
#define LANE_PERIOD (10 * IR_SECOND)
#define RAIL_PERIOD IR_SECOND
#define FLAP_TIME (IR_SECOND / 2)

/* A quota is the time until which it has been spent, at one warning a period. */
static bool quota_allows(uint64_t quota, uint64_t now, uint64_t period, unsigned burst)
{
    return quota <= now + (burst - 1) * period;
}

static bool spend_on_rail(struct ir_device *device, unsigned rail)
{
    uint64_t *quota = &device->rails[rail].quota;

    if (!quota_allows(*quota, device->now, RAIL_PERIOD, RAIL_BURST))
        return false;
    *quota = ir_max(*quota, device->now) + RAIL_PERIOD;
    return true;
}

static bool spend_on_lane(struct ir_device *device, struct ir_lane *lane)
{
    struct ir_report *report = &lane->report;

    if (!quota_allows(report->quota, device->now, LANE_PERIOD, LANE_BURST) ||
        !spend_on_rail(device, lane->local))
        return false;
    report->quota =
        ir_max(report->quota, device->now) + (report->flapping ? FLAP_COST : 1) * LANE_PERIOD;
    return true;
}

struct phrase {
    char text[200];
};

static struct phrase name_lane(const struct ir_link *link, const struct ir_lane *lane)
{
    struct phrase name;

    snprintf(name.text, sizeof(name.text), "rail %u (%s) to peer %s rail %u", lane->local,
             ir_rail_name(link->device, lane->local), ir_name_peer(&link->peer).text, lane->remote);
    return name;
}

static struct phrase name_time(uint64_t time)
{
    struct phrase name;

    if (time < 10 * IR_SECOND)
        snprintf(name.text, sizeof(name.text), "%u ms", (unsigned)ir_divide_up(time, IR_MS));
    else
        snprintf(name.text, sizeof(name.text), "%u s", (unsigned)(time / IR_SECOND));
    return name;
}

static void tell_down(struct ir_link *link, struct ir_lane *lane)
{
    struct ir_report *report = &lane->report;
    char more[sizeof(link->cause.text) + 100] = "";

    ir_count_failover(link, lane);
    if (!report->reason || report->told || link->device->now < report->due ||
        !spend_on_lane(link->device, lane))
        return;
    if (report->untold)
        ir_append(more, sizeof(more), "; it is flapping, and %u earlier failures drew no warning",
                  report->untold);
    if (link->complainant == lane)
        ir_append(more, sizeof(more), "; the last error was %s", link->cause.text);
    ir_warn(link->device->engine->log, "rail down: %s: %s; stalled for %s%s",
            name_lane(link, lane).text, report->reason, name_time(report->stall).text, more);
    report->told = true;
    report->untold = 0;
}

static uint64_t age(uint64_t since, uint64_t now)
{
    return since ? now - since : 0;
}

void ir_report_down(struct ir_link *link, struct ir_lane *lane, const char *reason, uint64_t grace)
{
    struct ir_report *report = &lane->report;
    uint64_t now = link->device->now;

    report->flapping = report->changed_at && now - report->changed_at < FLAP_TIME;
    IR_TRACE(ir_trace_lane(link, lane, IR_TRACE_failover));
    report->reason = reason;
    report->due =
        lane->trial.hold < TOO_MANY_HOLDS * link->device->policy->hold ? now + grace : now;
    report->doubted = false;
    report->connecting = ir_lane_is_cold(lane);
    report->changed_at = now;
    report->stall =
        ir_max(ir_max(link->stall.age, age(link->unanswered_since, now)), age(lane->asked_at, now));
    link->device->rails[lane->local].counts[IR_STALL_TIME] += report->stall;
    tell_down(link, lane);
}

void ir_report_up(struct ir_link *link, struct ir_lane *lane, const char *reason)
{
    struct ir_report *report = &lane->report;
    const struct ir_log *log = link->device->engine->log;
    uint64_t now = link->device->now;

    if (report->told)
        ir_warn(log, "rail up: %s: %s; out of use for %s, after a stall of %s",
                name_lane(link, lane).text, reason, name_time(now - report->changed_at).text,
                name_time(report->stall).text);
    else if (report->reason && now >= report->due)
        report->untold++;
    else if (report->reason)
        ir_info(log, "%s was slow, and was rested for %s after a stall of %s",
                name_lane(link, lane).text, name_time(now - report->changed_at).text,
                name_time(report->stall).text);
    else
        ir_info(log, "pairing %s, since their own lanes are down", name_lane(link, lane).text);
    IR_TRACE(ir_trace_lane(link, lane, IR_TRACE_rejoin));
    report->reason = NULL;
    report->told = report->counted = false;
    report->changed_at = now;
}

/* If a later ping is the first to be answered, the earlier ones were lost and not just delayed. */
bool ir_report_answer(struct ir_link *link, struct ir_lane *lane, uint64_t pong)
{
    struct ir_report *report = &lane->report;
    uint64_t now = link->device->now;

    if (!report->reason || report->doubted || now >= report->due)
        return false;
    report->doubted = pong <= report->changed_at || report->connecting;
    report->due = now + (report->doubted ? lane->trial.hold + link->device->policy->patience : 0);
    tell_down(link, lane);
    return report->doubted;
}

void ir_report_arrears(struct ir_link *link)
{
    IR_EACH_BIT(i, link->sets.playing & ~link->sets.trusted)
        tell_down(link, &link->lanes[i]);
}

void ir_report_last(struct ir_link *link)
{
    IR_EACH_BIT(i, link->sets.playing & link->sets.mute)
        if (!link->lanes[i].report.doubted)
            link->lanes[i].report.due = 0;
    ir_report_arrears(link);
}

void ir_report_silence(struct ir_link *link, uint64_t silent)
{
    if (link->silence_told || !spend_on_rail(link->device, 0))
        return;
    link->silence_told = true;
    ir_warn(link->device->engine->log,
            "peer %s has not answered on any rail for %s; it may only be stopped, so calls wait",
            ir_name_peer(&link->peer).text, name_time(silent).text);
}
