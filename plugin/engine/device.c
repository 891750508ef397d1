/* SPDX-License-Identifier: Apache-2.0 */
/* A device's life. */
#include <inttypes.h>
#include <stdlib.h>

#include "plugin/engine/comm.h"

ir_status ir_open_port(struct ir_device *device, unsigned rail, enum ir_role role,
                       struct ir_port **port, struct ir_cause *why)
{
    ir_status status =
        device->ops->open_port(device->fabric, device->rails[rail].nic, rail, role, port, why);

    if (status)
        ir_cause_prefix(why, "cannot open a port on rail %u (%s)", rail,
                        ir_rail_name(device, rail));
    return status;
}

void ir_note_opening(struct ir_device *device, unsigned rail, enum ir_role role, ir_status status,
                     const struct ir_cause *why)
{
    bool *told = &device->rails[rail].shut_told[role];

    if (status && !*told)
        ir_warn(device->engine->log, "%s; trying again from time to time", why->text);
    *told = status;
}

static void init_pools(struct ir_device *device)
{
    const size_t sizes[IR_POOLS] = {
        [IR_POOL_PACKETS] = offsetof(struct ir_packet, header) + device->fabric->caps.max_packet,
        [IR_POOL_SENDS] = sizeof(struct ir_send),
        [IR_POOL_RECEIVES] = sizeof(struct ir_receive),
        [IR_POOL_GRANTS] = sizeof(struct ir_grant),
        [IR_POOL_EARLY] = sizeof(struct ir_early) + device->policy->small_bytes,
        [IR_POOL_WRITES] = sizeof(struct ir_write),
        [IR_POOL_FLUSHES] = sizeof(struct ir_flush),
        [IR_POOL_READS] = sizeof(struct ir_read),
    };

    for (int kind = 0; kind < IR_POOLS; kind++)
        ir_pool_init(&device->pools[kind], sizes[kind]);
}

static void init_tables(struct ir_device *device)
{
    uint32_t generation = (uint32_t)device->policy->first_count;

    ir_ids_init(&device->link_ids, "peers on a device", IR_MAX_PEERS, generation);
    ir_ids_init(&device->comm_ids, "comms on a device", IR_MAX_COMMS, generation);
    ir_ids_init(&device->listener_ids, "listeners on a device", IR_MAX_COMMS, generation);
    ir_ids_init(&device->slots, "granted buffers on a device", IR_MAX_SLOTS, generation);
    TAILQ_INIT(&device->links);
    TAILQ_INIT(&device->dirty_links);
    TAILQ_INIT(&device->timed_links);
    TAILQ_INIT(&device->inbounds);
}

static void free_device(struct ir_device *device)
{
    for (unsigned rail = 0; rail < device->rail_count; rail++)
        for (int port = 0; port < IR_PORTS; port++)
            if (device->rails[rail].ports[port])
                device->ops->close_port(device->rails[rail].ports[port]);
    ir_flushers_free(device);
    free(device->scratch);
    for (int kind = 0; kind < IR_POOLS; kind++)
        ir_pool_destroy(&device->pools[kind]);
    ir_ids_destroy(&device->link_ids);
    ir_ids_destroy(&device->comm_ids);
    ir_ids_destroy(&device->listener_ids);
    ir_ids_destroy(&device->slots);
    free(device);
}

/* A NIC that has failed since init is a rail that is down, as long as another is not. */
static ir_status open_rails(struct ir_device *device, const size_t *nics, unsigned count,
                            struct ir_cause *why)
{
    unsigned opened = 0;

    while (device->rail_count < count) {
        unsigned index = device->rail_count++;
        struct ir_rail *rail = &device->rails[index];
        *rail = (struct ir_rail){.nic = nics[index], .epochs = {1, 1, 1}};
        TAILQ_INIT(&rail->writes);

        ir_status status = ir_open_port(device, index, IR_CONTROL, &rail->ports[IR_CONTROL], why);
        if (status && status != IR_FABRIC)
            return status;
        opened += !status;
    }
    return opened ? IR_OK : IR_FABRIC;
}

ir_status ir_device_open(struct ir_engine *engine, int number, struct ir_rails rails,
                         struct ir_device **out, struct ir_cause *why)
{
    struct ir_fabric *fabric = engine->fabric;
    struct ir_device *device = malloc(sizeof(*device));

    if (!device)
        return ir_no_memory(why);
    *device = (struct ir_device){
        .lock = IR_LOCK_INITIALIZER,
        .memory_lock = IR_LOCK_INITIALIZER,
        .engine = engine,
        .fabric = fabric,
        .ops = fabric->ops,
        .policy = &engine->policy,
        .number = number,
        .token = fabric->ops->random(fabric),
        .all_rails = (unsigned)ir_first_bits(rails.count),
        .standbys = rails.standbys,
        .roster = 1,
        .usual = IR_BIT(0),
        .now = 1,
        .clock_read = fabric->ops->now(fabric),
    };
    init_pools(device);
    init_tables(device);

    ir_status status = open_rails(device, rails.nics, rails.count, why);
    if (status) {
        free_device(device);
        return status;
    }
    engine->devices[engine->device_count] = device;
    engine->device_count++; /* shows it to the keeper */
    fabric->ops->wake_keeper(fabric);
    *out = device;
    return IR_OK;
}

void ir_device_close(struct ir_device *device)
{
    struct ir_link *link, *next;

    /*
     * A peer that has been answered may already count the link as established. A farewell may be
     * lost, and then the peer finds out by its timeout.
     */
    TAILQ_FOREACH(link, &device->links, in_all)
        if (link->peer_id && !link->failure)
            ir_channel_say_farewell(link);
    TAILQ_FOREACH_SAFE(link, &device->links, in_all, next)
        ir_link_free(link);

    for (unsigned rail = 0; rail < device->rail_count; rail++)
        ir_info(device->engine->log,
                "device %d rail %u (%s) sent %" PRIu64 " bytes, received %" PRIu64 " bytes",
                device->number, rail, ir_rail_name(device, rail), device->rails[rail].bytes_sent,
                device->rails[rail].bytes_received);
    free_device(device);
}
