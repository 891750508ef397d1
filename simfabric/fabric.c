/* SPDX-License-Identifier: Apache-2.0 */
/* One rank's side of the seam. Its keeper is an appointment that keeps making the next. */
#include <stdlib.h>

#include "simfabric/world.h"

struct sim_fabric {
    struct ir_fabric base;
    struct sim_rank *rank;
};

static struct sim_rank *rank_of(struct ir_fabric *fabric)
{
    return IR_CONTAINER(fabric, struct sim_fabric, base)->rank;
}

static size_t list_nics(struct ir_fabric *fabric, const struct ir_nic **nics)
{
    *nics = rank_of(fabric)->nics;
    return rank_of(fabric)->nic_count;
}

static ir_status open_port(struct ir_fabric *fabric, size_t nic, unsigned rail, enum ir_role role,
                           struct ir_port **port, struct ir_cause *why)
{
    (void)rail;
    return sim_open_port(rank_of(fabric), nic, role, port, why);
}

/* As a back end does, it turns to peer memory where a NIC takes no dmabuf. */
static ir_status register_memory(struct ir_port *port, const struct ir_extent *extent,
                                 struct ir_region **region, struct ir_cause *why)
{
    struct ir_extent usable = *extent;

    usable.has_dmabuf &= sim_gpu_has(SIM_GPU_IMPORT);
    return sim_register(port, &usable, region, why);
}

static uint64_t now(struct ir_fabric *fabric)
{
    (void)fabric;
    return sim.now;
}

static void pause_rank(struct ir_fabric *fabric, uint64_t nanoseconds)
{
    (void)fabric;
    sim_advance(nanoseconds);
}

static uint64_t draw(struct ir_fabric *fabric)
{
    (void)fabric;
    return sim_random();
}

/* An appointment cannot be cancelled, so one that is not for the time now due does nothing. */
static void run_keeper(void *argument)
{
    struct sim_rank *rank = argument;

    if (!rank->keeper || rank->killed || rank->suspended || rank->keeper_due != sim.now)
        return;
    struct sim_rank *entered = sim.entered;
    sim.entered = rank;
    rank->census.keeper_turns++;
    uint64_t sleep = rank->keeper(rank->keeper_argument);
    sim.entered = entered;
    sim_wake_keeper(rank, sleep + 1 + sim_random() % (sleep / 8 + 1));
}

void sim_wake_keeper(struct sim_rank *rank, uint64_t after)
{
    rank->keeper_due = sim.now + after;
    sim_at(rank->keeper_due, run_keeper, rank);
}

static ir_status start_keeper(struct ir_fabric *fabric, ir_keeper_turn *turn, void *argument,
                              struct ir_cause *why)
{
    struct sim_rank *rank = rank_of(fabric);
    ir_status status = sim_call_status(rank, SIM_START_KEEPER, why);

    if (status)
        return status;
    rank->keeper = turn;
    rank->keeper_argument = argument;
    sim_wake_keeper(rank, 0);
    return IR_OK;
}

static void wake_keeper(struct ir_fabric *fabric)
{
    sim_wake_keeper(rank_of(fabric), 0);
}

static void stop_keeper(struct ir_fabric *fabric)
{
    rank_of(fabric)->keeper = NULL;
}

static void abandon(struct ir_fabric *fabric)
{
    (void)fabric; /* nothing here outlives a rank */
}

static void close_fabric(struct ir_fabric *fabric)
{
    struct sim_rank *rank = rank_of(fabric);

    if (rank->keeper || rank->census.ports)
        sim_violate("rank %u closed its fabric with %zu ports open and %s keeper", rank->number,
                    rank->census.ports, rank->keeper ? "a" : "no");
    free(IR_CONTAINER(fabric, struct sim_fabric, base));
}

static const struct ir_fabric_ops ops = {
    .list_nics = list_nics,
    .open_port = open_port,
    .close_port = sim_close_port,
    .insert_address = sim_insert,
    .remove_address = sim_remove,
    .register_memory = register_memory,
    .deregister_memory = sim_deregister,
    .send = sim_send,
    .write = sim_write,
    .read = sim_read,
    .poll = sim_poll,
    .now = now,
    .pause = pause_rank,
    .random = draw,
    .start_keeper = start_keeper,
    .wake_keeper = wake_keeper,
    .stop_keeper = stop_keeper,
    .abandon = abandon,
    .close = close_fabric,
};

ir_status sim_open_fabric(struct ir_fabric **out, struct ir_cause *why)
{
    struct sim_fabric *fabric = malloc(sizeof(*fabric));

    if (!fabric)
        return ir_no_memory(why);
    *fabric = (struct sim_fabric){{.ops = &ops, .caps = sim.profile.caps}, sim.entered};
    *out = &fabric->base;
    return IR_OK;
}
