/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/cases/cases.h"

extern const struct case_group provider_cases, devices_cases, settings_cases, connecting_cases,
    handshake_cases, transfers_cases, groups_cases, limits_cases, memory_cases, rails_cases,
    teardown_cases, lifecycle_cases, process_cases, liveness_cases, faults_cases, recovery_cases,
    packets_cases, drills_cases, random_cases, failover_cases, rejoin_cases, slowness_cases,
    standby_cases, first_contact_cases, economy_cases;
extern const struct case_group gpu_memory_cases, gpu_flush_cases, gpu_small_cases, gpu_lines_cases;

const struct case_group *const case_groups[] = {
    &provider_cases,      &devices_cases,   &settings_cases,  &connecting_cases, &handshake_cases,
    &transfers_cases,     &groups_cases,    &limits_cases,    &memory_cases,     &rails_cases,
    &teardown_cases,      &lifecycle_cases, &process_cases,   &liveness_cases,   &faults_cases,
    &recovery_cases,      &failover_cases,  &rejoin_cases,    &slowness_cases,   &standby_cases,
    &first_contact_cases, &economy_cases,   &packets_cases,   &drills_cases,     &gpu_memory_cases,
    &gpu_flush_cases,     &gpu_small_cases, &gpu_lines_cases, &random_cases,     NULL,
};

const struct plan endless_stream = {SIZES(256 * KIB, 100 * KIB + 3), .receives = ENDLESS};

unsigned need_groups(void)
{
    int most = rank_properties(0).max_recvs;

    if (most < 2)
        case_not_offered("the plugin does not group receives: maxRecvs is 1");
    return most < NET_MAX_GROUP ? (unsigned)most : NET_MAX_GROUP;
}

void warm_up(struct channel *channel)
{
    carry(channel, &(struct plan){SIZES(MIB)});
}

struct flow *flow_open_and_fill(const struct plan *plan)
{
    struct flow *flow = flow_open(SENDER, RECEIVER, plan);

    if (rank_id() == RECEIVER)
        flow_fill(flow);
    rank_barrier();
    return flow;
}

void connect_to_self(struct channel *ends[2])
{
    ends[1] = channel_listen(rank_id());
    ends[0] = channel_dial(rank_id());
    channels_connect(ends, 2);
}

void expect_within_timeout(uint64_t since)
{
    /* In real time the margin only has to tell this timeout from the default one. */
    uint64_t margin = on_simulator() ? SHORT_TIMEOUT / 20 : 10 * IR_SECOND;
    uint64_t taken = rank_now() - since;

    expect(taken <= SHORT_TIMEOUT + margin, "the error took %.3f s, with a peer timeout of %s",
           (double)taken / IR_SECOND, SHORT_TIMEOUT_TEXT);
}

void start_afresh(void)
{
    rank_unload();
    warnings_forget();
    rank_start();
}
