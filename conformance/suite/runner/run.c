/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/runner/run.h"

#include <assert.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "conformance/suite/cases/cases.h"
#include "conformance/suite/harness/warnings.h"
#include "plugin/fabric/fabric.h"

/* In seconds. */
#define OWN_LIMIT 60.0
#define OWN_LONG_LIMIT 180.0
#define FOREIGN_LIMIT 15.0
#define FOREIGN_BUDGET 110.0 /* for a whole run, however many cases hang */
#define FOREIGN_RESERVE 70.0 /* the part of that which is shared out evenly beforehand */

enum {
    NAME_BYTES = 128,
    CASES_MAX = 512,
};

struct selection {
    size_t count;
    struct selected {
        const struct test_case *test;
        char name[NAME_BYTES];
    } cases[CASES_MAX];
};

struct progress {
    uint64_t started;
    uint64_t done, total;
};

static bool matches(const char *patterns, const char *name)
{
    char pattern[NAME_BYTES];

    while (*patterns) {
        int length = (int)strcspn(patterns, ",");
        snprintf(pattern, sizeof(pattern), "*%.*s*", length, patterns);
        if (length > 0 && fnmatch(pattern, name, 0) == 0)
            return true;
        patterns += length + (patterns[length] == ',');
    }
    return false;
}

/* Another's plugin that is too old for a case gets a skip. For ours the case is not there. */
static bool belongs_to(const struct target *target, const struct test_case *test)
{
    bool too_old = target->version != NET_ANY_VERSION && target->version < test->since;

    if (target->foreign ? !(test->traits & ANY_PLUGIN) : too_old)
        return false;
    if (test->traits & target->unmet)
        return false;
    if (test->traits & (target->gpu ? HOST : GPU))
        return false;
    if (target->profile)
        return !(test->traits & REAL);
    return !(test->traits & SIMULATED) && !(target->one_process && (test->traits & APART));
}

static void select_cases(const struct run *run, const struct target *target, bool with_long_ones,
                         struct selection *selection)
{
    selection->count = 0;
    for (const struct case_group *const *group = case_groups; *group; group++) {
        for (size_t i = 0; i < (*group)->count; i++) {
            struct selected next = {.test = &(*group)->cases[i]};
            snprintf(next.name, sizeof(next.name), "%s/%s", (*group)->name, next.test->name);
            if (!belongs_to(target, next.test) || (run->only && !matches(run->only, next.name)))
                continue;
            assert(selection->count < CASES_MAX);
            if (with_long_ones || !(next.test->traits & LONG))
                selection->cases[selection->count++] = next;
        }
    }
}

bool run_is_empty(const struct run *run)
{
    struct selection selection;

    select_cases(run, &run->target, true, &selection);
    return selection.count == 0;
}

json_t *run_case_names(const struct run *run)
{
    json_t *names = json_array();
    struct selection selection;

    select_cases(run, &run->target, true, &selection);
    for (size_t i = 0; i < selection.count; i++)
        json_array_append_new(names, json_string(selection.cases[i].name));
    return names;
}

/* A case of another's plugin may have what is left of the budget, less the later ones' shares. */
static double time_limit(const struct run *run, const struct test_case *test,
                         const struct progress *progress)
{
    if (run->limit > 0)
        return run->limit;
    if (!run->target.foreign)
        return test->traits & LONG ? OWN_LONG_LIMIT : OWN_LIMIT;

    double share = FOREIGN_RESERVE / (double)progress->total;
    double spent = (double)(real_now() - progress->started) / IR_SECOND;
    double spare = FOREIGN_BUDGET - spent - share * (double)(progress->total - progress->done - 1);
    if (spare > FOREIGN_LIMIT)
        return FOREIGN_LIMIT;
    return spare > share / 2 ? spare : share / 2;
}

static void run_one(const struct run *run, const struct target *target,
                    const struct selected *selected, struct progress *progress,
                    struct report *report)
{
    struct outcome outcome = {.verdict = VERDICT_SKIPPED};

    cli_progress("[%zu/%zu] %s", (size_t)progress->done + 1, (size_t)progress->total,
                 selected->name);
    if (target->version < selected->test->since)
        snprintf(outcome.reason, sizeof(outcome.reason), "needs net v%d or later",
                 selected->test->since);
    else
        outcome = trial_run(target, selected->test, time_limit(run, selected->test, progress));
    report_add(report, target, selected->name, &outcome);
    progress->done++;
}

/* Goes through the run, newest version first. Without a report it only adds up the total. */
static void walk(const struct run *run, unsigned versions, struct progress *progress,
                 struct report *report)
{
    struct target target = run->target;
    struct selection selection;
    bool newest = true;

    for (target.version = NET_NEWEST; target.version >= NET_OLDEST; target.version--) {
        if (!(versions & 1U << target.version))
            continue;
        select_cases(run, &target, newest, &selection);
        newest = false;
        if (!report)
            progress->total += selection.count * (run->last_seed - run->target.seed + 1);
        for (target.seed = run->target.seed; report && target.seed <= run->last_seed; target.seed++)
            for (size_t i = 0; i < selection.count; i++)
                run_one(run, &target, &selection.cases[i], progress, report);
    }
}

/* A bit for each version to run. None, and a failure in the report, if the library will not load.
 */
static unsigned choose_versions(const struct run *run, struct report *report)
{
    unsigned exported = (2U << NET_NEWEST) - (1U << NET_OLDEST);

    if (run->target.library) {
        double limit = run->limit > 0 ? run->limit : FOREIGN_LIMIT;
        struct outcome outcome = trial_find_versions(&run->target, limit, &exported);
        if (outcome.verdict != VERDICT_PASSED) {
            report_add(report, &run->target, "library/loads", &outcome);
            return 0;
        }
    }
    if (run->every_version)
        return exported;
    if (run->target.version != NET_ANY_VERSION)
        return 1U << run->target.version;
    while (exported & (exported - 1))
        exported &= exported - 1;
    return exported;
}

/*
 * libfabric can take a third of a second to load. Our plugin keeps it, and so each fork has it. But
 * it opens any RDMA device and GPU as it loads, and a child cannot use those.
 */
static void preload_libfabric(const char *library)
{
    struct ir_cause why;
    struct net net;
    void *context;

    if (!access("/dev/infiniband", F_OK) || !access("/dev/nvidiactl", F_OK))
        return;
    if (net_load(library, NET_ANY_VERSION, &net, &why) != IR_OK)
        return;
    if (net_init(&net, 0, warnings_logger, &context) == NCCL_SUCCESS)
        net_finalize(&net, context);
    net_unload(&net);
    warnings_forget();
}

/* If not, every case would fail for the same reason. */
static bool takes_gpu_memory(const struct run *run, unsigned versions, struct report *report)
{
    struct target target = run->target;

    target.version = 31 - __builtin_clz(versions);
    struct outcome outcome =
        trial_run(&target, &gpu_is_usable, run->limit > 0 ? run->limit : OWN_LIMIT);
    if (outcome.verdict != VERDICT_PASSED)
        report_add(report, &target, "library/takes_gpu_memory", &outcome);
    return outcome.verdict == VERDICT_PASSED;
}

void run_cases(const struct run *run, struct report *report)
{
    struct progress progress = {.started = real_now()};
    unsigned versions = choose_versions(run, report);

    if (versions && run->target.gpu && !takes_gpu_memory(run, versions, report))
        return;
    /* CUDA does not work in a child of a process that has started it. */
    if (versions && run->target.library && !run->target.foreign && !run->target.gpu)
        preload_libfabric(run->target.library);
    walk(run, versions, &progress, NULL);
    walk(run, versions, &progress, report);
}
