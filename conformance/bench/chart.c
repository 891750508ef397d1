/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/chart.h"

#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    ALL_RAILS = -1,
    HEIGHT = 5,
    EIGHTHS = 8,
    TICK_STEPS = 10,
    MOST_LISTED = 12, /* events */
};

struct pen {
    const char *fills[EIGHTHS + 1];
    const char *side, *corner, *base, *tick;
};

/* Only the character set is asked for: the rest of the report stays in the C locale. */
static const struct pen *choose_pen(void)
{
    static const struct pen ascii = {
        {" ", "_", "_", ".", ".", ":", ":", "#", "#"}, "|", "+", "-", "+"};
    static const struct pen blocks = {
        {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}, "│", "└", "─", "┬"};
    locale_t users = newlocale(LC_CTYPE_MASK, "", NULL);

    if (!users)
        return &ascii;
    bool unicode = !strcmp(nl_langinfo_l(CODESET, users), "UTF-8");
    freelocale(users);
    return unicode ? &blocks : &ascii;
}

static double rate_at(const struct timeline *timeline, int chosen, int step)
{
    double sum = 0;

    for (int rail = 0; rail < timeline->rails; rail++)
        if (chosen == rail || chosen == ALL_RAILS)
            sum += timeline_rate(timeline, rail, step);
    return sum;
}

/* All charts share one scale. */
static double peak_rate(const struct timeline *timeline)
{
    double peak = 1e-3;

    for (int step = 0; step < TIMELINE_STEPS; step++)
        peak = fmax(peak, rate_at(timeline, ALL_RAILS, step));
    return peak;
}

static void print_bars(const struct timeline *timeline, int rail, const struct pen *pen)
{
    double peak = peak_rate(timeline);

    for (int row = HEIGHT - 1; row >= 0; row--) {
        if (row == HEIGHT - 1)
            printf("# %6.3g %s", peak, pen->side);
        else
            printf("# %6s %s", "", pen->side);
        for (int step = 0; step < TIMELINE_STEPS; step++) {
            double fill = rate_at(timeline, rail, step) / peak * HEIGHT - row;

            fputs(pen->fills[lround(fmin(fmax(fill, 0), 1) * EIGHTHS)], stdout);
        }
        putchar('\n');
    }
}

static const char *mark_at(const struct timeline *timeline, int rail, int step)
{
    bool down = false, up = false;

    for (int i = 0; i < timeline->event_count; i++) {
        const struct rail_event *event = &timeline->events[i];

        if (event->rail == rail && floor(event->time / timeline_step(timeline)) == step)
            *(event->up ? &up : &down) = true;
    }
    return down && up ? "X" : down ? "D" : up ? "U" : NULL;
}

static void print_axis(const struct timeline *timeline, int rail, const struct pen *pen)
{
    printf("# %6d %s", 0, pen->corner);
    for (int step = 0; step < TIMELINE_STEPS; step++) {
        const char *mark = mark_at(timeline, rail, step);

        fputs(mark ? mark : step % TICK_STEPS ? pen->base : pen->tick, stdout);
    }
    printf("\n# %8s", "");
    for (int step = 0; step < TIMELINE_STEPS; step += TICK_STEPS)
        printf("%-*.4g", TICK_STEPS, step * timeline_step(timeline));
    printf("%.6g s\n", timeline->seconds);
}

/* Every rank warns of each change, for each of its peers. */
static bool repeats_last_of_its_rail(const struct timeline *timeline, int index)
{
    const struct rail_event *event = &timeline->events[index];

    while (index--)
        if (timeline->events[index].rail == event->rail)
            return timeline->events[index].up == event->up;
    return false;
}

static void print_events(const struct timeline *timeline)
{
    if (!timeline->event_count)
        return;
    printf("#\n# Warnings of a rail down (D), up (U) or both (X): %d. The first of each change:\n",
           timeline->event_count + timeline->events_left_out);
    for (int i = 0, listed = 0; i < timeline->event_count; i++) {
        const struct rail_event *event = &timeline->events[i];

        if (repeats_last_of_its_rail(timeline, i))
            continue;
        if (listed++ == MOST_LISTED) {
            puts("#   ...");
            break;
        }
        printf("# %7.3f s  rank %d  %s\n", event->time, event->rank, event->text);
    }
}

void chart_print(const struct timeline *timeline)
{
    const struct pen *pen = choose_pen();

    if (!timeline->rails)
        puts("# The plugin reported nothing about its rails; only Ironrail does.");
    for (int rail = 0; rail < timeline->rails; rail++) {
        printf("#\n# rail %d\n", rail);
        print_bars(timeline, rail, pen);
        print_axis(timeline, rail, pen);
    }
    if (timeline->rails > 1) {
        puts("#\n# all rails");
        print_bars(timeline, ALL_RAILS, pen);
        print_axis(timeline, ALL_RAILS, pen);
    }
    print_events(timeline);
}
