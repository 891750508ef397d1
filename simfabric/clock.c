/* SPDX-License-Identifier: Apache-2.0 */
/* Virtual time, and the one source of chance. Appointments at the same time keep their order. */
#include <stdlib.h>

#include "simfabric/world.h"

struct sim_appointment {
    uint64_t time, ticket;
    sim_action *action;
    void *argument;
};

static bool is_earlier(const struct sim_appointment *a, const struct sim_appointment *b)
{
    return a->time != b->time ? a->time < b->time : a->ticket < b->ticket;
}

void sim_at(uint64_t time, sim_action *action, void *argument)
{
    struct sim_appointment added = {ir_max(time, sim.now), ++sim.last_ticket, action, argument};

    if (sim.appointments == sim.agenda_room) {
        sim.agenda_room = ir_max(64, 2 * sim.agenda_room);
        sim.agenda = sim_resize(sim.agenda, sim.agenda_room, sizeof(*sim.agenda));
    }
    size_t place = sim.appointments++;
    for (; place && is_earlier(&added, &sim.agenda[(place - 1) / 2]); place = (place - 1) / 2)
        sim.agenda[place] = sim.agenda[(place - 1) / 2];
    sim.agenda[place] = added;
}

static void keep_next_appointment(void)
{
    struct sim_appointment next = sim.agenda[0];
    struct sim_appointment last = sim.agenda[--sim.appointments];
    size_t place = 0;

    for (size_t child; (child = 2 * place + 1) < sim.appointments; place = child) {
        if (child + 1 < sim.appointments && is_earlier(&sim.agenda[child + 1], &sim.agenda[child]))
            child++;
        if (!is_earlier(&sim.agenda[child], &last))
            break;
        sim.agenda[place] = sim.agenda[child];
    }
    sim.agenda[place] = last;
    sim.now = next.time;
    next.action(next.argument);
}

bool sim_keep_appointment(uint64_t limit)
{
    if (!sim.appointments || sim.agenda[0].time > limit)
        return false;
    keep_next_appointment();
    return true;
}

void sim_advance(uint64_t nanoseconds)
{
    uint64_t until = sim.now + nanoseconds;

    while (sim_keep_appointment(until))
        continue;
    sim.now = until;
}

void sim_finish_agenda(void)
{
    while (sim.appointments)
        keep_next_appointment();
    free(sim.agenda);
}

uint64_t sim_now(void)
{
    return sim.now;
}

uint64_t sim_random(void)
{
    uint64_t draw = ++sim.draws;

    return XXH3_64bits_withSeed(&draw, sizeof(draw), sim.seed);
}

bool sim_chance(unsigned per_thousand)
{
    return per_thousand && sim_random() % 1000 < per_thousand;
}
