/* SPDX-License-Identifier: Apache-2.0 */
/* The input is a fault script. If it parses, it must survive being written out, and be playable. */
#include <string.h>

#include "conformance/fuzz/fuzz.h"
#include "plugin/faults/script.h"

enum {
    CHANGES = 8, /* that are followed; a flap may have no last one */
};

static bool is_same_fault(const struct ir_fault *a, const struct ir_fault *b)
{
    return a->kind == b->kind && a->at == b->at && a->duration == b->duration &&
           a->time == b->time && a->rank == b->rank && a->rail == b->rail &&
           a->direction == b->direction && a->chance == b->chance && a->factor == b->factor &&
           a->new_address == b->new_address;
}

static void check_round_trip(const struct ir_fault *fault)
{
    struct ir_fault_text line = ir_fault_format(fault);
    struct ir_script again;
    struct ir_cause why;

    require(!ir_script_parse(line.text, strlen(line.text), &again, &why), "'%s': %s", line.text,
            why.text);
    require(again.count == 1 && is_same_fault(fault, again.faults), "'%s' is another fault",
            line.text);
    ir_script_free(&again);
}

static bool is_same_way(const struct ir_way *a, const struct ir_way *b)
{
    return a->blocked == b->blocked && a->loss == b->loss && a->reorder == b->reorder &&
           a->duplicate == b->duplicate && a->slowness == b->slowness && a->delay == b->delay;
}

static bool is_same_condition(struct ir_condition a, struct ir_condition b)
{
    return a.down == b.down && a.addresses == b.addresses &&
           is_same_way(&a.ways[IR_OUTGOING], &b.ways[IR_OUTGOING]) &&
           is_same_way(&a.ways[IR_INCOMING], &b.ways[IR_INCOMING]);
}

/* A player sleeps until the next change, so nothing may change before it. */
static void check_changes(const struct ir_script *script, unsigned rank, unsigned rail)
{
    uint64_t time = 0;

    for (int change = 0; change < CHANGES && time != IR_NEVER; change++) {
        uint64_t next = ir_script_next_change(script, rank, time);

        require(next > time, "the next change is not in the future");
        require(ir_script_fate(script, rank, time) == ir_script_fate(script, rank, next - 1) &&
                    is_same_condition(ir_script_condition(script, rank, rail, time),
                                      ir_script_condition(script, rank, rail, next - 1)),
                "something changes before the next change");
        time = next;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ir_script script;
    struct ir_cause why = {""};

    if (ir_script_parse((const char *)data, size, &script, &why)) {
        require(strstr(why.text, "expected "), "'%s' does not say what was expected", why.text);
        return 0;
    }
    for (size_t i = 0; i < script.count; i++) {
        const struct ir_fault *fault = &script.faults[i];

        require(fault->rank >= IR_EVERY && fault->rail >= IR_EVERY && fault->rail < IR_MAX_RAILS &&
                    fault->chance <= IR_CERTAIN,
                "line %u is out of range", fault->line);
        check_round_trip(fault);
    }
    if (script.count)
        check_changes(&script, script.faults->rank == IR_EVERY ? 0 : (unsigned)script.faults->rank,
                      script.faults->rail == IR_EVERY ? 0 : (unsigned)script.faults->rail);
    ir_script_free(&script);
    return 0;
}
