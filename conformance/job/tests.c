/* SPDX-License-Identifier: Apache-2.0 */
/* The group "real" needs NCCL and a GPU. "rehearsal" shows, on a stand-in, what the job catches. */
#include <dlfcn.h>
#include <stdlib.h>

#include "conformance/guest/guest.h"
#include "conformance/job/stand_in.h"

enum {
    TIMEOUT_SECONDS = 300,
    PATIENCE_SECONDS = 120,
};

#define DRILL "at 500ms rail 0 down"

static struct job real_job(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    struct job job = {0};
    struct ir_cause why;

    if (!driver)
        skip("there is no GPU: CUDA's driver, libcuda.so.1, is not installed");
    ck_assert_msg(!job_find_cuda(driver, &job.cuda, &why), "%s", why.text);
    if (job_probe_gpu(&job.cuda, &why))
        skip(why.text);
    ck_assert_msg(!job_find_nccl(open_nccl(), &job.nccl, &why), "%s", why.text);
    return job;
}

static void expect_success(struct job job, const char *drill)
{
    struct ir_cause why;

    job.drill = drill;
    job.patience = PATIENCE_SECONDS;
    if (job_run(&job, &why))
        ck_abort_msg("%s", why.text);
}

START_TEST(real_nccl_gets_right_results)
{
    expect_success(real_job(), NULL);
}
END_TEST

START_TEST(real_nccl_gets_right_results_with_a_rail_cut)
{
    expect_success(real_job(), DRILL);
}
END_TEST

/* With no other choice the tuner lets LL stay, and the plugin places those messages itself. */
START_TEST(real_nccl_gets_right_results_with_ll_forced)
{
    setenv("NCCL_PROTO", "LL", 1);
    expect_success(real_job(), NULL);
}
END_TEST

START_TEST(the_installed_nccl_has_each_call)
{
    struct job_nccl nccl;
    struct ir_cause why;
    int version = 0;

    ck_assert_msg(!job_find_nccl(open_nccl(), &nccl, &why), "%s", why.text);
    ck_assert_int_eq(nccl.ncclGetVersion(&version), 0);
    ck_assert_int_ge(version, 21300);
}
END_TEST

START_TEST(the_job_passes_on_a_sound_stand_in)
{
    expect_success(stand_in_job(STAND_IN_SOUND), _i ? DRILL : NULL);
}
END_TEST

static const struct {
    enum stand_in_fault fault;
    const char *drill, *verdict;
} faults[] = {
    {STAND_IN_WRONG_SUM, NULL, "rank 1 FAILED: all-reduce of 1 words: word 0"},
    {STAND_IN_SHORT_GATHER, NULL, "all-gather of 1 words"},
    {STAND_IN_LONG_RECEIVE, NULL, "send and receive of 1 words: word 1"},
    {STAND_IN_PROXY_ERROR, NULL, "NCCL's proxy gave 6"},
    {STAND_IN_OTHER_NETWORK, NULL, "did not use the plugin"},
    {STAND_IN_NO_TUNER, NULL, "did not use the tuner"},
    {STAND_IN_SOUND, "at 1h rail 0 down", "drew no 'rail down'"},
};

START_TEST(the_job_catches_a_planted_fault)
{
    struct job job = stand_in_job(faults[_i].fault);
    struct ir_cause why;

    job.drill = faults[_i].drill;
    capture_output();
    ck_assert_int_ne(job_run(&job, &why), IR_OK);
    assert_contains(why.text, faults[_i].verdict);
}
END_TEST

static void add_real_tests(TCase *tests)
{
    tcase_add_test(tests, real_nccl_gets_right_results);
    tcase_add_test(tests, real_nccl_gets_right_results_with_a_rail_cut);
    tcase_add_test(tests, real_nccl_gets_right_results_with_ll_forced);
}

static void add_rehearsal_tests(TCase *tests)
{
    tcase_add_test(tests, the_installed_nccl_has_each_call);
    tcase_add_loop_test(tests, the_job_passes_on_a_sound_stand_in, 0, 2);
    tcase_add_loop_test(tests, the_job_catches_a_planted_fault, 0, IR_COUNT(faults));
}

int main(void)
{
    static const struct test_group groups[] = {{"rehearsal", add_rehearsal_tests},
                                               {"real", add_real_tests}};

    isolate_environment();
    return run_test_groups("job", groups, IR_COUNT(groups), TIMEOUT_SECONDS);
}
