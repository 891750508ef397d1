/* SPDX-License-Identifier: Apache-2.0 */
/* Writes a fault in the language's plainest words. */
#include <inttypes.h>

#include "plugin/base/quantity.h"
#include "plugin/base/text.h"
#include "plugin/faults/script.h"

#define add(line, ...) ir_append((line)->text, sizeof((line)->text), __VA_ARGS__)

const char *ir_fault_name(enum ir_fault_kind kind)
{
    static const char *const names[IR_FAULT_KINDS] = {
        [IR_FAULT_DOWN] = "down",           [IR_FAULT_DROP] = "drop",
        [IR_FAULT_LOSS] = "loss",           [IR_FAULT_REORDER] = "reorder",
        [IR_FAULT_DUPLICATE] = "duplicate", [IR_FAULT_DELAY] = "delay",
        [IR_FAULT_SLOW] = "slow",           [IR_FAULT_FLAP] = "flap",
        [IR_FAULT_PAUSE] = "pause",         [IR_FAULT_DIE] = "die",
    };

    return names[kind];
}

/* The unit is a power of ten, unless it divides the value. */
static void add_decimal(struct ir_fault_text *line, uint64_t value, uint64_t unit, const char *name)
{
    add(line, "%" PRIu64 "%s", value / unit, value % unit ? "." : "");
    for (value %= unit; value; value %= unit) {
        unit /= 10;
        add(line, "%" PRIu64, value / unit);
    }
    add(line, "%s", name);
}

static void add_time(struct ir_fault_text *line, const char *before, uint64_t time)
{
    add(line, "%s", before);
    if (time && time % IR_HOUR == 0)
        add_decimal(line, time, IR_HOUR, "h");
    else if (!time || time >= IR_SECOND)
        add_decimal(line, time, IR_SECOND, "s");
    else if (time >= IR_MS)
        add_decimal(line, time, IR_MS, "ms");
    else
        add_decimal(line, time, IR_US, "us");
}

static void add_amount(struct ir_fault_text *line, const struct ir_fault *fault)
{
    switch (fault->kind) {
    case IR_FAULT_LOSS:
    case IR_FAULT_REORDER:
    case IR_FAULT_DUPLICATE:
        add(line, " ");
        add_decimal(line, fault->chance, IR_CERTAIN / 100, "%");
        break;
    case IR_FAULT_DELAY:
        add_time(line, " ", fault->time);
        break;
    case IR_FAULT_SLOW:
        add(line, " %" PRIu32 "x", fault->factor);
        break;
    case IR_FAULT_FLAP:
        add_time(line, " every ", fault->time);
        break;
    default:
        break;
    }
}

struct ir_fault_text ir_fault_format(const struct ir_fault *fault)
{
    struct ir_fault_text line = {""};

    add_time(&line, "at ", fault->at);
    if (fault->rank != IR_EVERY)
        add(&line, " rank %d", fault->rank);
    if (ir_fault_is_of_rank(fault))
        add(&line, "%s", fault->rank == IR_EVERY ? " all ranks" : "");
    else if (fault->rail == IR_EVERY)
        add(&line, " all rails");
    else
        add(&line, " rail %d", fault->rail);
    add(&line, " %s", ir_fault_name(fault->kind));
    add_amount(&line, fault);
    if (fault->direction != IR_DIRECTIONS && ir_fault_has_direction(fault))
        add(&line, "%s", fault->direction == IR_INCOMING ? " incoming" : " outgoing");
    if (fault->duration != IR_NEVER && fault->kind != IR_FAULT_DIE)
        add_time(&line, " for ", fault->duration);
    if (fault->new_address)
        add(&line, " with new address");
    return line;
}
