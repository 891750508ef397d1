/* SPDX-License-Identifier: Apache-2.0 */
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "conformance/program.h"
#include "conformance/unit/unit.h"

enum {
    TIMEOUT_SECONDS = 120
};

static uint64_t seed, draws;

void seed_draws(int number)
{
    seed = (uint64_t)number;
    draws = 0;
}

uint64_t draw(void)
{
    draws++;
    return XXH3_64bits_withSeed(&draws, sizeof(draws), seed);
}

uint64_t draw_below(uint64_t bound)
{
    return draw() % bound;
}

int main(void)
{
    static const struct test_group groups[] = {
        {"ids", add_ids_tests},           {"lock", add_lock_tests},
        {"match", add_match_tests},       {"schedule", add_schedule_tests},
        {"wire", add_wire_tests},         {"settings", add_settings_tests},
        {"plan", add_plan_tests},         {"seam", add_seam_tests},
        {"shm", add_shm_tests},           {"assumptions", add_assumption_tests},
        {"keys", add_key_tests},          {"sockets", add_socket_tests},
        {"stranger", add_stranger_tests}, {"script", add_script_tests},
        {"drill", add_drill_tests},       {"outage", add_outage_tests},
        {"campaign", add_campaign_tests}, {"tuner", add_tuner_tests},
        {"topology", add_topology_tests}, {"aws", add_aws_settings_tests},
        {"signal", add_signal_tests},
    };

    unsetenv("FI_PROVIDER");
    return run_test_groups("unit", groups, IR_COUNT(groups), TIMEOUT_SECONDS);
}
