/* SPDX-License-Identifier: Apache-2.0 */
/* The record of what happened: a digest, and an observer. */
#include "simfabric/world.h"

uint64_t sim_digest(void)
{
    return sim.digest;
}

void sim_digest_add(uint64_t detail)
{
    const uint64_t event[] = {sim.now, detail};

    sim.digest = XXH3_64bits_withSeed(event, sizeof(event), sim.digest);
}

void sim_observe(sim_observer *observer)
{
    sim.observer = observer;
}

static struct sim_place place_of(const struct sim_port *port)
{
    return (struct sim_place){port->rank->number, (unsigned)port->nic};
}

void sim_record(enum sim_event_kind kind, const struct sim_port *port, const struct sim_port *other,
                size_t length, const void *memory)
{
    sim_digest_add(((uint64_t)port->serial * SIM_EVENT_KINDS + kind) << 32 | length);
    if (sim.observer)
        sim.observer(&(struct sim_event){.kind = kind,
                                         .role = port->role,
                                         .here = place_of(port),
                                         .there = place_of(other ? other : port),
                                         .length = length,
                                         .memory = memory});
}
