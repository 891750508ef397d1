/* SPDX-License-Identifier: Apache-2.0 */
/* An alarm only queues its rank, since it may ring while another rank pauses inside a call. */
#include "simfabric/world.h"

void sim_rouse(struct sim_rank *rank)
{
    if (rank->alarm_rang)
        IR_ENLIST(&sim.awake, rank, in_awake);
}

static void ring(void *argument)
{
    struct sim_rank *rank = argument;

    if (rank->alarm != sim.now)
        return;
    rank->alarm = IR_NEVER;
    rank->alarm_rang = true;
    sim_rouse(rank);
}

void sim_set_alarm(unsigned number, uint64_t time)
{
    struct sim_rank *rank = &sim.ranks[number];

    rank->alarm = ir_max(time, sim.now);
    sim_at(rank->alarm, ring, rank);
}

bool sim_await_alarm(uint64_t limit)
{
    for (;;) {
        while (TAILQ_EMPTY(&sim.awake))
            if (!sim_keep_appointment(limit)) {
                sim.now = ir_max(sim.now, limit);
                return false;
            }
        struct sim_rank *rank = TAILQ_FIRST(&sim.awake);
        IR_DELIST(&sim.awake, rank, in_awake);
        if (!rank->killed && !rank->suspended) {
            rank->alarm_rang = false;
            sim.entered = rank;
            return true;
        }
    }
}
