/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/engine/policy.h"

#include "plugin/base/containers.h"
#include "plugin/engine/wire.h"

struct ir_policy ir_default_policy(void)
{
    return (struct ir_policy){
        .peer_timeout = IR_NEVER,
        .small_bytes = 8192,
        .small_streak = 8,
        .write_credits = 128,
        .sweep_period = 250 * IR_US,
        .warm_period = 2 * IR_MS,
        .tick_period = IR_MS,
        .clock_step = 100 * IR_MS,
        .retry_period = IR_MS,
        .ack_delay = IR_MS,
        .gather_wait = 200 * IR_US,
        .gather_reserve = 4,
        .probe_after = 4 * IR_MS,
        .probe_gap = IR_MS,
        .probe_period = IR_SECOND,
        .mute_after = 18 * IR_MS,
        .stall_after = 60 * IR_MS,
        .patience = IR_SECOND,
        .longest_watch = 4 * IR_SECOND,
        .scout_after = 30 * IR_MS,
        .stuck_after = 500 * IR_MS,
        .longest_dial = 3 * IR_SECOND,
        .search_after = 50 * IR_MS,
        .search_period = 1500 * IR_MS,
        .hold = 100 * IR_MS,
        .longest_hold = 2 * IR_SECOND,
        .mute_grace = 250 * IR_MS,
        .warn_after = 5 * IR_SECOND,
        .lane_rest = 10 * IR_MS,
        .rate_memory = 100 * IR_MS,
        .reopen_period = IR_SECOND,
        .refusal = 250 * IR_MS,
        .release_wait = IR_MS,
        .drain_wait = 100 * IR_MS,
        .flush_wait = 20 * IR_MS,
        .idle_link = IR_SECOND,
        .linger = IR_SECOND,
        .farewell = 50 * IR_MS,
        .keeper_busy = 50 * IR_US,
        .keeper_watch = 4 * IR_MS,
        .keeper_idle = 20 * IR_MS,
        .doze_after = 2 * IR_SECOND, /* longer than a waiting peer leaves between probes */
        .keeper_doze = 250 * IR_MS,
        .wire_version = IR_WIRE_VERSION,
    };
}

void ir_policy_set_timeout(struct ir_policy *policy, uint64_t peer_timeout)
{
    policy->peer_timeout = peer_timeout;
    policy->clock_step = ir_min(policy->clock_step, peer_timeout / 4);
    policy->patience = ir_min(policy->patience, peer_timeout / 4);
    policy->longest_watch = ir_min(policy->longest_watch, peer_timeout / 4);
    policy->stall_after = ir_min(policy->stall_after, peer_timeout / 4);
    policy->scout_after = ir_min(policy->scout_after, peer_timeout / 8);
    policy->stuck_after = ir_min(policy->stuck_after, peer_timeout / 8);
    policy->longest_dial = ir_min(policy->longest_dial, peer_timeout / 8);
    policy->warn_after = ir_min(policy->warn_after, peer_timeout / 2);
    policy->reopen_period = ir_min(policy->reopen_period, peer_timeout / 4);
    policy->drain_wait = ir_min(policy->drain_wait, peer_timeout / 8);
    policy->flush_wait = ir_min(policy->flush_wait, peer_timeout / 8);
    policy->probe_period = ir_min(policy->probe_period, peer_timeout / 16);
    policy->probe_after = ir_min(policy->probe_after, policy->probe_period);
    policy->keeper_idle = ir_min(policy->keeper_idle, peer_timeout / 8);
    policy->keeper_doze = ir_min(policy->keeper_doze, peer_timeout / 8);
    policy->keeper_watch = ir_min(policy->keeper_watch, policy->keeper_idle / 2);
}
