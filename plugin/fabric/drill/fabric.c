/* SPDX-License-Identifier: Apache-2.0 */
/* The wrapper's life, and the calls that it only passes on. */
#include <stdlib.h>

#include "plugin/fabric/drill/wrapper.h"

static struct ir_fabric *inner(struct ir_fabric *fabric)
{
    return drill_fabric(fabric)->inner;
}

static size_t list_nics(struct ir_fabric *fabric, const struct ir_nic **nics)
{
    return inner(fabric)->ops->list_nics(inner(fabric), nics);
}

static uint64_t read_clock(struct ir_fabric *fabric)
{
    return inner(fabric)->ops->now(inner(fabric));
}

static void pause_for(struct ir_fabric *fabric, uint64_t nanoseconds)
{
    inner(fabric)->ops->pause(inner(fabric), nanoseconds);
}

static uint64_t draw(struct ir_fabric *fabric)
{
    return inner(fabric)->ops->random(inner(fabric));
}

static ir_status start_keeper(struct ir_fabric *fabric, ir_keeper_turn *turn, void *argument,
                              struct ir_cause *why)
{
    return inner(fabric)->ops->start_keeper(inner(fabric), turn, argument, why);
}

static void wake_keeper(struct ir_fabric *fabric)
{
    inner(fabric)->ops->wake_keeper(inner(fabric));
}

static void stop_keeper(struct ir_fabric *fabric)
{
    inner(fabric)->ops->stop_keeper(inner(fabric));
}

static void abandon(struct ir_fabric *fabric)
{
    inner(fabric)->ops->abandon(inner(fabric));
}

static void close_fabric(struct ir_fabric *base)
{
    struct drill_fabric *fabric = drill_fabric(base);

    ir_drill_conclude(fabric);
    fabric->inner->ops->close(fabric->inner);
    ir_script_free(&fabric->drill.script);
    free(fabric);
}

static const struct ir_fabric_ops ops = {
    .list_nics = list_nics,
    .open_port = ir_drill_open_port,
    .close_port = ir_drill_close_port,
    .insert_address = ir_drill_insert,
    .remove_address = ir_drill_remove,
    .register_memory = ir_drill_register,
    .deregister_memory = ir_drill_deregister,
    .send = ir_drill_send,
    .write = ir_drill_write,
    .read = ir_drill_read_rma,
    .poll = ir_drill_poll,
    .now = read_clock,
    .pause = pause_for,
    .random = draw,
    .start_keeper = start_keeper,
    .wake_keeper = wake_keeper,
    .stop_keeper = stop_keeper,
    .abandon = abandon,
    .close = close_fabric,
};

ir_status ir_drill_wrap(struct ir_drill *drill, const struct ir_log *log, struct ir_fabric **fabric,
                        struct ir_cause *why)
{
    struct drill_fabric *wrapper = malloc(sizeof(*wrapper));

    if (!wrapper) {
        ir_script_free(&drill->script);
        return ir_no_memory(why);
    }
    *wrapper = (struct drill_fabric){.base = {&ops, (*fabric)->caps},
                                     .inner = *fabric,
                                     .log = log,
                                     .drill = *drill,
                                     .began = IR_NEVER};
    *fabric = &wrapper->base;
    return IR_OK;
}
