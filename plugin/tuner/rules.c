/* SPDX-License-Identifier: Apache-2.0 */
/* What the tuner may do to NCCL's costs: remove what is unsafe, and promote one that is left. */
#include "plugin/tuner/tuner.h"

/*
 * NCCL multiplies by 1,024 the cost of a ring that would lose precision on 8-bit floats, and does
 * not tell a tuner the type. So a cell that is this far behind its best is never promoted.
 */
#define SHUNNED 100.0F

static int count_cells(const struct ir_costs *costs)
{
    return costs->algorithms * costs->protocols;
}

static bool polls_flags(const struct ir_costs *costs, int cell)
{
    return cell % costs->protocols == IR_LL || cell % costs->protocols == IR_LL128;
}

int ir_cheapest(const struct ir_costs *costs)
{
    int best = -1;

    for (int cell = 0; cell < count_cells(costs); cell++)
        if (costs->cells[cell] >= 0 && (best < 0 || costs->cells[cell] < costs->cells[best]))
            best = cell;
    return best;
}

static bool rule_out_flags(const struct ir_costs *costs)
{
    bool has_other = false;

    for (int cell = 0; cell < count_cells(costs); cell++)
        has_other |= costs->cells[cell] >= 0 && !polls_flags(costs, cell);
    if (!has_other)
        return ir_cheapest(costs) < 0;
    for (int cell = 0; cell < count_cells(costs); cell++)
        if (polls_flags(costs, cell))
            costs->cells[cell] = IR_RULED_OUT;
    return true;
}

static double model_cell(const struct ir_tuner *tuner, const struct ir_operation *operation,
                         const struct ir_costs *costs, int cell)
{
    return ir_model_time(tuner, operation, cell / costs->protocols, cell % costs->protocols);
}

/* NCCL's choice stands where the model has no time for it, as for CollNet. */
static void promote_fastest(const struct ir_tuner *tuner, const struct ir_operation *operation,
                            const struct ir_costs *costs)
{
    int own = ir_cheapest(costs), fastest = own;
    double least = own < 0 ? -1 : model_cell(tuner, operation, costs, own);

    for (int cell = 0; cell < count_cells(costs) && least >= 0; cell++) {
        if (!(costs->cells[cell] >= 0 && costs->cells[cell] <= SHUNNED * costs->cells[own]))
            continue;
        double time = model_cell(tuner, operation, costs, cell);
        if (time >= 0 && time < least) {
            least = time;
            fastest = cell;
        }
    }
    /* Not 0, since NCCL also gives the least cost to its user as an estimate. */
    if (fastest != own)
        costs->cells[fastest] = costs->cells[own] * 0.99F;
}

bool ir_tune(const struct ir_tuner *tuner, const struct ir_operation *operation,
             const struct ir_costs *costs)
{
    if (tuner->nodes < 2)
        return true;
    bool safe = !tuner->guards || rule_out_flags(costs);
    if (tuner->models)
        promote_fastest(tuner, operation, costs);
    return safe;
}
