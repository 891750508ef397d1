/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/campaign/scenario.h"

#include <stdlib.h>

#include "conformance/cli/cli.h"
#include "simfabric/sim.h"

static void *or_exit(void *memory)
{
    if (memory)
        return memory;
    cli_error("out of memory");
    exit(CLI_FAILED);
}

void *campaign_alloc(size_t count, size_t each)
{
    return or_exit(calloc(ir_max(count, 1), each));
}

#define APPEND(array, count, item)                                                                 \
    do {                                                                                           \
        (array) = or_exit(reallocarray(array, (count) + 1, sizeof(item)));                         \
        (array)[(count)++] = (item);                                                               \
    } while (0)

void scenario_add_rank(struct scenario *scenario, struct rank_plan rank)
{
    APPEND(scenario->ranks, scenario->rank_count, rank);
}

void scenario_add_stream(struct scenario *scenario, struct stream_plan stream)
{
    APPEND(scenario->streams, scenario->stream_count, stream);
}

void scenario_add_fault(struct scenario *scenario, struct ir_fault fault)
{
    APPEND(scenario->script.faults, scenario->script.count, fault);
}

void scenario_set_script(struct scenario *scenario, const struct ir_script *script)
{
    scenario->script.count = 0;
    for (size_t i = 0; i < script->count; i++)
        scenario_add_fault(scenario, script->faults[i]);
}

struct scenario scenario_copy(const struct scenario *scenario)
{
    struct scenario copy = {.settings = scenario->settings, .sabotage = scenario->sabotage};

    for (size_t i = 0; i < scenario->rank_count; i++)
        scenario_add_rank(&copy, scenario->ranks[i]);
    for (size_t i = 0; i < scenario->stream_count; i++)
        scenario_add_stream(&copy, scenario->streams[i]);
    scenario_set_script(&copy, &scenario->script);
    return copy;
}

void scenario_free(struct scenario *scenario)
{
    free(scenario->ranks);
    free(scenario->streams);
    free(scenario->script.faults);
    *scenario = (struct scenario){0};
}

bool scenario_has_gpus(const struct scenario *scenario)
{
    return sim_find_profile(sim_profile_names[scenario->settings.profile])->caps.gpu_memory;
}
