/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "conformance/bench/common.h"
#include "conformance/cli/cli.h"
#include "plugin/abi/nccl_net.h"

struct warnings {
    char lines[4096];
};

static struct {
    pthread_mutex_t lock; /* a plugin may log from its own threads */
    int rank;
    bool verbose;
    bool holding;
    struct warnings held;
    struct rail_tally tally;
    struct timeline *timeline;
} logged = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void tally_add(struct rail_tally *tally, const struct rail_bytes *more)
{
    for (int i = 0; i < tally->count; i++) {
        struct rail_bytes *known = &tally->rails[i];

        if (known->device == more->device && known->rail == more->rail) {
            known->sent += more->sent;
            known->received += more->received;
            return;
        }
    }
    if (tally->count < MOST_RAILS)
        tally->rails[tally->count++] = *more;
}

static void tally_if_about_rail(const char *text)
{
    struct rail_bytes rail = {0};

    if (sscanf(text,
               "NET/ironrail: device %d rail %d (%63[^)]) sent %" SCNu64
               " bytes, received %" SCNu64,
               &rail.device, &rail.rail, rail.nic, &rail.sent, &rail.received) == 5)
        tally_add(&logged.tally, &rail);
}

static bool hold(const char *text)
{
    size_t used = strlen(logged.held.lines), room = sizeof(logged.held.lines) - used;

    return logged.holding && strlen(text) + 1 < room &&
           snprintf(logged.held.lines + used, room, "%s\n", text) > 0;
}

static void show(const char *text)
{
    cli_error("rank %d: %s", logged.rank, text);
}

void log_message(int level, unsigned long subsystems, const char *file, int line,
                 const char *format, ...)
{
    char text[1024];
    va_list arguments;

    (void)subsystems, (void)file, (void)line;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&logged.lock);
    if (level == NCCL_LOG_INFO)
        tally_if_about_rail(text);
    if (logged.timeline)
        timeline_note(logged.timeline, text);
    if (logged.verbose || (level == NCCL_LOG_WARN && !hold(text)))
        show(text);
    pthread_mutex_unlock(&logged.lock);
}

void log_feed_timeline(struct timeline *timeline)
{
    pthread_mutex_lock(&logged.lock);
    logged.timeline = timeline;
    pthread_mutex_unlock(&logged.lock);
}

void log_hold_warnings(int rank)
{
    const char *debug = getenv("NCCL_DEBUG");

    logged.rank = rank;
    logged.verbose = debug && (!strcasecmp(debug, "INFO") || !strcasecmp(debug, "TRACE"));
    logged.holding = true;
}

ir_status log_show_held_warnings(struct team *team, struct ir_cause *why)
{
    pthread_mutex_lock(&logged.lock);
    logged.holding = false;
    pthread_mutex_unlock(&logged.lock);

    struct warnings first = logged.held;
    ir_status status = team_broadcast(team, &first, sizeof(first), why);
    if (status || team->rank == 0 || strncmp(first.lines, logged.held.lines, sizeof(first)) != 0)
        for (char *rest = logged.held.lines; rest && *rest;)
            show(strsep(&rest, "\n"));
    return status;
}

ir_status log_sum_rails(struct team *team, struct rail_tally *sums, struct ir_cause *why)
{
    pthread_mutex_lock(&logged.lock);
    *sums = logged.tally;
    pthread_mutex_unlock(&logged.lock);

    if (team->rank != 0)
        return team_send(team, 0, sums, sizeof(*sums), why);
    for (int rank = 1; rank < team->size; rank++) {
        struct rail_tally theirs;

        TRY(team_receive(team, rank, &theirs, sizeof(theirs), why));
        for (int i = 0; i < theirs.count && i < MOST_RAILS; i++)
            tally_add(sums, &theirs.rails[i]);
    }
    return IR_OK;
}
