/* SPDX-License-Identifier: Apache-2.0 */
/* Sharing traffic among rails, when the two ends have as many and when they do not. */
#include "conformance/suite/cases/cases.h"

/* One cursor for all messages would put every small one on one rail and the data on the other. */
static void alternating_sizes_load_the_rails_evenly(void)
{
    unsigned rails = stage.test->rails;
    uint64_t total = 0;
    /* Emulated writes end so unevenly that a rail is now and then taken for a slow one. */
    const double leeway = stage.target.machine ? 0.3 : 0.1;

    connect_and_carry(&(struct plan){SIZES(32, 64 * KIB), .receives = 10000, .depth = 2});
    for (unsigned rail = 0; rail < rails; rail++)
        total += sim_nic_bytes(SENDER, rail);
    for (unsigned rail = 0; rail < rails; rail++) {
        double share = (double)sim_nic_bytes(SENDER, rail) * rails / (double)total;
        expect(share >= 1 - leeway && share <= 1 + leeway,
               "rail %u of %u carried %.2f of an even share", rail, rails, share);
    }
}

static void alternating_sizes_load_two_rails_evenly(void)
{
    alternating_sizes_load_the_rails_evenly();
}

static void alternating_sizes_load_four_rails_evenly(void)
{
    alternating_sizes_load_the_rails_evenly();
}

static void slow_rail_is_given_less(void)
{
    if (rank_id() == SENDER)
        sim_slow_nic(SENDER, 0, 8);
    connect_and_carry(&(struct plan){SIZES(MIB), .receives = 64, .depth = 4});
    expect(2 * sim_nic_bytes(SENDER, 0) < sim_nic_bytes(SENDER, 1),
           "a rail at an eighth of the speed carried %zu KiB against %zu KiB",
           (size_t)sim_nic_bytes(SENDER, 0) / KIB, (size_t)sim_nic_bytes(SENDER, 1) / KIB);
}

static void exchange_with_rails(unsigned rails)
{
    struct channel *channels[2];

    rank_set_rails(rails);
    start_afresh();
    rank_barrier();
    channels[0] = channel_open(0, 1);
    channels[1] = channel_open(1, 0);
    carry_on_all_and_close(channels, 2, &(struct plan){SIZES(8 * MIB, 100), .depth = 1});
    rank_barrier();

    /* Fibers cannot tell whose keeper spoke, so each may hear the other's warning as well. */
    unsigned warnings = warnings_containing("rails");
    expect(warnings == 1 || (on_simulator() && warnings == 2),
           "unequal rail counts drew %u warnings", warnings);
    rank_barrier();
}

static void unequal_rail_counts_work_and_warn_once(void)
{
    const unsigned counts[][2] = {{4, 1}, {4, 3}, {2, 3}, {1, 4}};

    for (size_t i = 0; i < IR_COUNT(counts); i++)
        exchange_with_rails(counts[i][rank_id()]);
}

static const struct test_case cases[] = {
    CASE(alternating_sizes_load_two_rails_evenly, 2, SIMULATED | LONG, .rails = 2),
    CASE(alternating_sizes_load_four_rails_evenly, 2, SIMULATED | LONG, .rails = 4),
    CASE(slow_rail_is_given_less, 2, SIMULATED | LONG, .rails = 2),
    CASE(unequal_rail_counts_work_and_warn_once, 2, APART | UNSTARTED | LONG, .rails = 4),
};
CASE_GROUP(rails, cases);
