/* SPDX-License-Identifier: Apache-2.0 */
/* Tests below NCCL's tables: the engine's parts, and the seam on both back ends. */
#ifndef CONFORMANCE_UNIT_UNIT_H
#define CONFORMANCE_UNIT_UNIT_H

#include <check.h>
#include <stdint.h>

#include "plugin/base/containers.h"

/* A property test runs once for each seed, which libcheck reports as the loop index. */
enum {
    SEEDS = 16
};

void seed_draws(int seed);
uint64_t draw(void);
uint64_t draw_below(uint64_t bound);

/* As ck_assert_msg, which costs a system call even when it passes. */
#define require(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg(__VA_ARGS__);                                                             \
    } while (0)

void add_ids_tests(TCase *tests);
void add_lock_tests(TCase *tests);
void add_signal_tests(TCase *tests);
void add_match_tests(TCase *tests);
void add_schedule_tests(TCase *tests);
void add_tuner_tests(TCase *tests);
void add_aws_settings_tests(TCase *tests);
void add_wire_tests(TCase *tests);
void add_settings_tests(TCase *tests);
void add_script_tests(TCase *tests);
void add_plan_tests(TCase *tests);
void add_topology_tests(TCase *tests);
void add_seam_tests(TCase *tests);
void add_assumption_tests(TCase *tests);
void add_key_tests(TCase *tests);
void add_socket_tests(TCase *tests);
void add_stranger_tests(TCase *tests);
void add_shm_tests(TCase *tests);
void add_drill_tests(TCase *tests);
void add_outage_tests(TCase *tests);
void add_campaign_tests(TCase *tests);

#endif
