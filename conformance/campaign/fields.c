/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/campaign/fields.h"

#include "conformance/nccl/proxy.h"
#include "plugin/base/quantity.h"
#include "simfabric/sim.h"

#define MOST_BYTES (16 << 20)
#define MOST_MEMORY (4ULL << 30) /* of all buffers together */

#define NAMED(field) .name = #field, .offset = offsetof(struct RECORD, field)
#define COUNT(field, from, to) NAMED(field), .least = (from), .most = (to), .plain = (from)
#define FLAG(field) NAMED(field), .kind = FIELD_FLAG, .most = 1
#define TIME(field) NAMED(field), .kind = FIELD_TIME, .most = IR_HOUR
#define WORD(field, list) NAMED(field), .kind = FIELD_WORD, .words = (list)

static const char *const side_sets[] = {"neither", "sender", "receiver", "both", NULL};
static const char *const gpu_accesses[] = {"either", "dmabuf", "peer_memory", NULL};

const char *const sabotage_calls[SIM_CALLS + 1] = {
    [SIM_OPEN_PORT] = "open_port",
    [SIM_INSERT] = "insert",
    [SIM_REGISTER] = "register",
    [SIM_SEND] = "send",
    [SIM_WRITE] = "write",
    [SIM_WRITE_EVENT] = "write_event",
    [SIM_ALLOCATE] = "allocate",
    [SIM_START_KEEPER] = "start_keeper",
    [SIM_GPU_ALLOCATE] = "gpu_allocate",
};

#define RECORD settings
const struct field settings_fields[] = {
    {WORD(profile, sim_profile_names), .fixed = true},
    {COUNT(seed, 0, INT64_MAX), .fixed = true},
    {NAMED(peer_timeout), .kind = FIELD_TIME, .least = IR_SECOND, .most = IR_NEVER,
     .plain = 30 * IR_SECOND, .fixed = true},
    {NAMED(poll), .kind = FIELD_TIME, .least = IR_US, .most = 10 * IR_MS, .plain = 20 * IR_US},
    {NAMED(close_delay), .kind = FIELD_TIME, .most = IR_SECOND},
    {COUNT(small_bytes, 0, 8192), .fixed = true},
    {COUNT(stripe_bytes, 0, MOST_BYTES), .fixed = true},
    {COUNT(split_bytes, 0, MOST_BYTES), .fixed = true},
    {COUNT(write_credits, 0, 4096)},
    {COUNT(small_streak, 0, 1000)},
    {COUNT(mtu, 0, MOST_BYTES)},
    {COUNT(mbps, 0, 10000000)},
    {COUNT(write_queue, 0, 65536)},
    {FLAG(late_release)},
    {WORD(gpu_access, gpu_accesses)},
    {0},
};

#undef RECORD
#define RECORD sabotage
const struct field sabotage_fields[] = {
    {COUNT(rank, 0, SCENARIO_MAX_RANKS - 1), .fixed = true},
    {WORD(call, sabotage_calls), .fixed = true},
    {COUNT(skip, 0, SIM_ALL), .fixed = true},
    {COUNT(count, 0, SIM_ALL)},
    {0},
};

#undef RECORD
#define RECORD rank_plan
const struct field rank_fields[] = {
    {COUNT(rails, 1, IR_MAX_RAILS)},
    {FLAG(fused)},
    {NAMED(version), .least = NET_OLDEST, .most = NET_NEWEST, .plain = NET_NEWEST},
    {COUNT(first_count, 0, UINT64_MAX)},
    {FLAG(leaves_early)},
    {0},
};

#undef RECORD
#define RECORD stream_plan
const struct field stream_fields[] = {
    {COUNT(from, 0, SCENARIO_MAX_RANKS - 1), .fixed = true},
    {COUNT(to, 0, SCENARIO_MAX_RANKS - 1), .fixed = true},
    {TIME(start)},
    {FLAG(chained)},
    {COUNT(beats, 1, 1000000)},
    {COUNT(burst, 1, 1000000)},
    {TIME(period)},
    {COUNT(depth, 1, NCCL_MAX_REQUESTS)},
    {COUNT(group, 1, NET_MAX_GROUP)},
    {COUNT(least, 0, MOST_BYTES)},
    {COUNT(most, 0, MOST_BYTES)},
    {COUNT(salt, 0, SCENARIO_MAX_STREAMS)},
    {FLAG(eager)},
    {FLAG(shared)},
    {FLAG(encore)},
    {WORD(on_gpu, side_sets)},
    {WORD(aborts, side_sets)},
    {TIME(abort_at)},
    {WORD(stops, side_sets)},
    {TIME(stop_at)},
    {TIME(stop_for)},
    {0},
};

static ir_status check_streams(const struct scenario *scenario, struct ir_cause *why)
{
    uint64_t buffers = 0, largest = 0;

    for (size_t i = 0; i < scenario->stream_count; i++) {
        const struct stream_plan *plan = &scenario->streams[i];
        if (ir_max(plan->from, plan->to) >= scenario->rank_count || plan->from == plan->to)
            return ir_fail(why, IR_INVALID, "stream %zu: expected two different ranks below %zu", i,
                           scenario->rank_count);
        if (plan->least > plan->most)
            return ir_fail(why, IR_INVALID, "stream %zu: `least` is more than `most`", i);
        if (plan->on_gpu && !scenario_has_gpus(scenario))
            return ir_fail(why, IR_INVALID, "stream %zu: profile %s takes no GPU memory", i,
                           sim_profile_names[scenario->settings.profile]);
        buffers += SIDES * plan->depth * plan->group;
        largest = ir_max(largest, plan->most);
    }
    if (buffers * largest > MOST_MEMORY)
        return ir_fail(why, IR_INVALID, "the streams' buffers would take more than 4 GiB");
    return IR_OK;
}

ir_status scenario_check(const struct scenario *scenario, struct ir_cause *why)
{
    if (!scenario->stream_count)
        return ir_fail(why, IR_INVALID, "there is no stream");
    if (scenario->settings.stripe_bytes % 128)
        return ir_fail(why, IR_INVALID, "settings: `stripe_bytes` is no multiple of 128");
    if (scenario->sabotage.rank >= scenario->rank_count)
        return ir_fail(why, IR_INVALID, "sabotage: expected a rank below %zu",
                       scenario->rank_count);
    for (size_t i = 0; i < scenario->rank_count; i++) {
        const struct rank_plan *rank = &scenario->ranks[i];
        if (rank->fused && rank->version < (rank->rails > 4 ? 12 : 9))
            return ir_fail(why, IR_INVALID, "rank %zu: its net version cannot fuse its rails", i);
    }
    return check_streams(scenario, why);
}
