/* SPDX-License-Identifier: Apache-2.0 */
/* CK_RUN_CASE=name runs one group, and CK_VERBOSITY=verbose lists every test. */
#include <stdio.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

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
    static const struct {
        const char *name;
        void (*add_tests)(TCase *tests);
    } groups[] = {
        {"ids", add_ids_tests},           {"match", add_match_tests},
        {"schedule", add_schedule_tests}, {"wire", add_wire_tests},
        {"settings", add_settings_tests}, {"plan", add_plan_tests},
        {"seam", add_seam_tests},         {"shm", add_shm_tests},
    };
    Suite *suite = suite_create("unit");

    unsetenv("FI_PROVIDER");
    for (size_t i = 0; i < IR_COUNT(groups); i++) {
        TCase *tests = tcase_create(groups[i].name);
        tcase_set_timeout(tests, TIMEOUT_SECONDS);
        groups[i].add_tests(tests);
        suite_add_tcase(suite, tests);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int run = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    printf("%d passed, %d failed, 0 skipped\n", run - failed, failed);
    return failed || !run ? EXIT_FAILURE : EXIT_SUCCESS;
}
