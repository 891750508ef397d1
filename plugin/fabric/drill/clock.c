/* SPDX-License-Identifier: Apache-2.0 */
/* The script's time: what holds for a port now, and what is logged as it passes. */
#include <inttypes.h>

#include "plugin/base/text.h"
#include "plugin/fabric/drill/wrapper.h"

/* Reports thin out as the drill goes on: there are about a thousand in an hour. */
#define SHORTEST_REPORT_PERIOD (20 * IR_MS)
#define REPORT_PERIOD(now) ir_max((now) / 128, SHORTEST_REPORT_PERIOD)

void ir_drill_begin(struct drill_fabric *fabric)
{
    uint64_t never = IR_NEVER;

    if (fabric->began == IR_NEVER)
        atomic_compare_exchange_strong(&fabric->began, &never,
                                       fabric->inner->ops->now(fabric->inner));
}

/* IR_NEVER until it has begun. */
static uint64_t script_time(struct drill_fabric *fabric)
{
    uint64_t began = fabric->began; /* first, or another thread could begin after the clock read */

    return began == IR_NEVER ? IR_NEVER : fabric->inner->ops->now(fabric->inner) - began;
}

void ir_drill_observe(struct drill_port *port)
{
    const struct ir_drill *drill = &port->owner->drill;
    unsigned rank = (unsigned)drill->rank;
    uint64_t now = script_time(port->owner);

    port->base.health = port->inner->health;
    if (now == IR_NEVER)
        return;
    port->now = now;
    if (now >= port->condition_until) {
        port->condition = ir_script_condition(&drill->script, rank, port->rail, now);
        port->condition_until = ir_script_next_change(&drill->script, rank, now);
    }
    if (port->condition.addresses > port->addresses) {
        port->base.health = IR_PORT_BROKEN;
        port->condition.ways[IR_OUTGOING].blocked = true;
        port->condition.ways[IR_INCOMING].blocked = true;
    }
}

static void log_received(struct drill_fabric *fabric, uint64_t now)
{
    char totals[IR_MAX_RAILS * 24] = "";

    for (unsigned rail = 0; fabric->rails >> rail; rail++)
        ir_append(totals, sizeof(totals), " %" PRIu64, (uint64_t)fabric->received[rail]);
    ir_info(fabric->log, "drill at %" PRIu64 " us: bytes received on each rail:%s",
            (uint64_t)(now / IR_US), totals);
}

void ir_drill_report(struct drill_fabric *fabric, uint64_t now)
{
    uint64_t due = fabric->next_report;

    if (now >= due &&
        atomic_compare_exchange_strong(&fabric->next_report, &due, now + REPORT_PERIOD(now)))
        log_received(fabric, now);
}

/* A drill that passes because its fault never came must not pass in silence. */
void ir_drill_conclude(struct drill_fabric *fabric)
{
    const struct ir_script *script = &fabric->drill.script;
    uint64_t now = script_time(fabric);

    if (now != IR_NEVER)
        log_received(fabric, now);
    for (size_t i = 0; i < script->count; i++) {
        const struct ir_fault *fault = &script->faults[i];
        bool early = now == IR_NEVER || now < fault->at;

        if (early || (fault->rail != IR_EVERY && !(fabric->rails & IR_BIT(fault->rail)))) {
            ir_warn(fabric->log, "IRONRAIL_FAULTS: line %u (%s) never happened: %s", fault->line,
                    ir_fault_format(fault).text,
                    early ? "the plugin was finalized first" : "no device in use had that rail");
            return;
        }
    }
}
