/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/timeline.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conformance/bench/common.h"

/* Spreads bytes evenly over the time between the last report and this one. */
static void spread(struct timeline *timeline, int rail, double until, double bytes)
{
    double from = timeline->reported_at, length = timeline_step(timeline);

    for (int step = 0; step < TIMELINE_STEPS; step++) {
        double overlap = fmin(until, (step + 1) * length) - fmax(from, step * length);

        if (overlap > 0)
            timeline->bytes[rail][step] += bytes * overlap / (until - from);
    }
}

static void note_report(struct timeline *timeline, double time, const char *totals)
{
    uint64_t total;

    if (time <= timeline->reported_at) /* another thread's report overtook it */
        return;
    for (int rail = 0, length;
         rail < IR_MAX_RAILS && sscanf(totals, "%" SCNu64 "%n", &total, &length) == 1;
         rail++, totals += length) {
        if (total > timeline->totals[rail]) {
            spread(timeline, rail, time, (double)(total - timeline->totals[rail]));
            timeline->totals[rail] = total;
        }
        if (rail == timeline->rails)
            timeline->rails++;
    }
    timeline->reported_at = time;
    timeline->heard_at = seconds_now();
}

static void add_event(struct timeline *timeline, const struct rail_event *event)
{
    if (timeline->event_count < TIMELINE_EVENTS)
        timeline->events[timeline->event_count++] = *event;
    else
        timeline->events_left_out++;
}

void timeline_note(struct timeline *timeline, const char *text)
{
    struct rail_event event = {0};
    uint64_t us;
    char change[8];
    int length = 0;

    if (sscanf(text, "NET/ironrail: drill at %" SCNu64 " us: bytes received on each rail:%n", &us,
               &length) == 1 &&
        length) {
        note_report(timeline, (double)us / 1e6, text + length);
    } else if (sscanf(text, "NET/ironrail: %nrail %7[a-z]: rail %d", &length, change,
                      &event.rail) == 2) {
        if (timeline->heard_at)
            event.time = timeline->reported_at + seconds_now() - timeline->heard_at;
        event.up = !strcmp(change, "up");
        snprintf(event.text, sizeof(event.text), "%s", text + length);
        add_event(timeline, &event);
    }
}

static void merge(struct timeline *timeline, struct timeline *theirs, int rank)
{
    for (int rail = 0; rail < IR_MAX_RAILS; rail++) {
        for (int step = 0; step < TIMELINE_STEPS; step++)
            timeline->bytes[rail][step] += theirs->bytes[rail][step];
        if (rail == timeline->rails && rail < theirs->rails)
            timeline->rails++;
    }
    for (int i = 0; i < theirs->event_count && i < TIMELINE_EVENTS; i++) {
        struct rail_event *event = &theirs->events[i];

        event->rank = rank;
        event->text[sizeof(event->text) - 1] = '\0';
        add_event(timeline, event);
    }
    timeline->events_left_out += theirs->events_left_out;
}

static int compare_events(const void *a, const void *b)
{
    const struct rail_event *first = a, *second = b;

    return (first->time > second->time) - (first->time < second->time);
}

ir_status timeline_gather(struct timeline *timeline, struct team *team, struct ir_cause *why)
{
    if (team->rank != 0)
        return team_send(team, 0, timeline, sizeof(*timeline), why);
    for (int rank = 1; rank < team->size; rank++) {
        struct timeline theirs;

        TRY(team_receive(team, rank, &theirs, sizeof(theirs), why));
        merge(timeline, &theirs, rank);
    }
    qsort(timeline->events, timeline->event_count, sizeof(*timeline->events), compare_events);
    return IR_OK;
}
