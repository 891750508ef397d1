/* SPDX-License-Identifier: Apache-2.0 */
/* A link's life. */
#include "plugin/engine/link.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/base/text.h"
#include "plugin/engine/transfer.h"

struct ir_peer_name ir_name_peer(const struct ir_identity *peer)
{
    struct ir_peer_name name;

    snprintf(name.text, sizeof(name.text), "%.*s:%u", (int)sizeof(peer->host), peer->host,
             peer->pid);
    return name;
}

struct ir_link *ir_link_find(struct ir_device *device, uint64_t peer_token)
{
    struct ir_link *link;

    HASH_FIND(hh, device->links_by_token, &peer_token, sizeof(peer_token), link);
    return link;
}

static ir_status enter_tables(struct ir_link *link, struct ir_cause *why)
{
    struct ir_device *device = link->device;
    ir_status status = ir_ids_add(&device->link_ids, link, &link->id, why);

    if (status)
        return status;
    HASH_ADD(hh, device->links_by_token, peer_token, sizeof(link->peer_token), link);
    if (!IR_HASH_ADDED(link)) {
        ir_ids_remove(&device->link_ids, link->id);
        return ir_no_memory(why);
    }
    TAILQ_INSERT_TAIL(&device->links, link, in_all);
    ir_link_time(link);
    return IR_OK;
}

ir_status ir_link_create(struct ir_device *device, uint64_t peer_token, unsigned peer_rails,
                         struct ir_link **out, struct ir_cause *why)
{
    unsigned lanes = device->rail_count * peer_rails;
    struct ir_link *link =
        calloc(1, sizeof(*link) + lanes * (sizeof(*link->lanes) + sizeof(*link->schedule.load)));

    if (!link)
        return ir_no_memory(why);
    link->device = device;
    link->serial = ++device->last_serial;
    link->peer_token = peer_token;
    link->peer_rails = peer_rails;
    link->peer_version = device->policy->wire_version;
    /* Until the peer has said what it takes: any peer takes a hello. */
    link->max_packet = sizeof(struct ir_hello);
    link->lane_count = lanes;
    link->lanes_to_first = ir_first_bits(lanes) / ir_first_bits(peer_rails);
    link->schedule.load = (struct ir_lane_load *)&link->lanes[lanes];
    link->schedule.memory = device->policy->rate_memory;
    link->schedule.tiny_bytes = device->policy->small_bytes;
    ir_lanes_init(link);
    ir_channel_init(&link->channel, device->policy->first_count);
    TAILQ_INIT(&link->comms);
    TAILQ_INIT(&link->outbounds);
    TAILQ_INIT(&link->unsent);

    ir_status status = enter_tables(link, why);
    if (status) {
        free(link);
        return status;
    }
    *out = link;
    return IR_OK;
}

static void name_nics(const struct ir_link *link, char *text, size_t size)
{
    for (unsigned rail = 0; rail < link->device->rail_count; rail++)
        ir_append(text, size, "%s%s", rail ? ", " : "", ir_rail_name(link->device, rail));
}

/* The link lives on until the next flush, so that no caller has it vanish from under it. */
void ir_link_fail(struct ir_link *link, ir_status status, const char *format, ...)
{
    struct ir_cause complaint = link->cause;
    char what[240];
    char nics[160] = "";
    va_list arguments;

    if (link->failure)
        return;
    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);
    name_nics(link, nics, sizeof(nics));
    ir_cause_set(&link->cause, "peer %s (over %s) %s", ir_name_peer(&link->peer).text, nics, what);
    if (*complaint.text)
        ir_append(link->cause.text, sizeof(link->cause.text), "; the last error was %s",
                  complaint.text);

    link->failure = status;
    link->complainant = NULL;
    HASH_DEL(link->device->links_by_token, link);
    ir_link_dirty(link);
}

void ir_link_warn_of_loss(const struct ir_link *link)
{
    if (ir_channel_holds_precious(link))
        ir_warn(link->device->engine->log,
                "peer %s never confirmed the last messages or acknowledgements, which may be lost",
                ir_name_peer(&link->peer).text);
}

void ir_link_free(struct ir_link *link)
{
    struct ir_device *device = link->device;

    ir_report_last(link);
    ir_link_fail(link, IR_REMOTE, "is no longer in use");
    ir_on_link_lost(link);
    ir_writes_forget_link(link);
    ir_channel_clear(link);
    for (unsigned i = 0; i < link->lane_count; i++)
        for (int kind = 0; kind < IR_ROUTES; kind++)
            ir_lane_drop_route(link, &link->lanes[i], kind);
    ir_lanes_leave_spare(link, link->sets.doubled);

    IR_DELIST(&device->dirty_links, link, in_dirty);
    IR_DELIST(&device->timed_links, link, in_timed);
    TAILQ_REMOVE(&device->links, link, in_all);
    ir_ids_remove(&device->link_ids, link->id);
    free(link);
}

static bool owes_hellos(const struct ir_lane_sets *sets)
{
    return sets->pings_owed[IR_VIA_CONTROL] | sets->pings_owed[IR_VIA_SPARE] |
           sets->pongs_owed[IR_VIA_CONTROL] | sets->pongs_owed[IR_VIA_SPARE];
}

/*
 * The link stays dirty while anything that it could post is refused. It then goes last if it has
 * written, so that links take turns at a full port.
 */
void ir_link_flush(struct ir_link *link)
{
    if (link->failure) {
        ir_link_free(link);
        return;
    }
    uint64_t posts = link->posts;
    bool settled = !owes_hellos(&link->sets) || ir_hello_flush(link);
    if (link->established) {
        settled &= ir_channel_flush(link);
        settled &= TAILQ_EMPTY(&link->unsent) || ir_outbounds_flush(link);
    }
    if (settled && !link->failure) {
        IR_DELIST(&link->device->dirty_links, link, in_dirty);
    } else if (link->posts != posts) {
        IR_DELIST(&link->device->dirty_links, link, in_dirty);
        ir_link_dirty(link);
    }
}

static void on_lane_record(struct ir_link *link, const struct ir_record *record)
{
    struct ir_lane *lane = ir_lane_named(link, record->subject);

    if (!lane)
        ir_link_fail(link, IR_REMOTE, "broke the protocol: it named a lane that does not exist");
    else if (record->type == IR_RECORD_OUT_PORT || record->type == IR_RECORD_IN_PORT)
        ir_lane_on_port(link, lane, (const struct ir_port_record *)record);
    else
        ir_trial_on_record(link, lane, record);
}

void ir_link_on_record(struct ir_link *link, const struct ir_record *record)
{
    if (record->type == IR_RECORD_FENCE)
        ir_lane_on_fence(link, (const struct ir_value_record *)record);
    else
        on_lane_record(link, record);
}
