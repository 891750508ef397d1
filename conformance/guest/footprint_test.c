/* SPDX-License-Identifier: Apache-2.0 */
/* What the plugin must leave as it was: signals, threads, descriptors, output, environment. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "conformance/guest/guest.h"
#include "conformance/guest/host.h"

/* Goes through the plugin's whole life, and checks after each stage. */
static void live(void (*check)(const char *stage))
{
    static const struct {
        const char *name;
        void (*run)(struct host *host);
    } stages[] = {
        {"init", host_init},        {"connect", host_connect},   {"a transfer", host_transfer},
        {"close", host_disconnect}, {"finalize", host_finalize}, {"unload", host_unload},
    };
    struct host host;

    host_load(&host, NET_ANY_VERSION);
    check("load");
    for (size_t i = 0; i < IR_COUNT(stages); i++) {
        stages[i].run(&host);
        check(stages[i].name);
    }
}

static struct signal_state {
    struct sigaction actions[NSIG];
    sigset_t mask;
} signals_before;

static void read_signals(struct signal_state *state)
{
    *state = (struct signal_state){0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &state->actions[number]);
    pthread_sigmask(SIG_BLOCK, NULL, &state->mask);
}

static bool same_signals(const sigset_t *a, const sigset_t *b)
{
    for (int number = 1; number < NSIG; number++)
        if (sigismember(a, number) != sigismember(b, number))
            return false;
    return true;
}

static bool same_action(const struct sigaction *a, const struct sigaction *b)
{
    /* libc adds a flag of its own to whatever is set through it. */
    const unsigned flags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_NODEFER | SA_ONSTACK | SA_RESETHAND |
                           SA_RESTART | SA_SIGINFO;

    return a->sa_handler == b->sa_handler && !((a->sa_flags ^ b->sa_flags) & flags) &&
           same_signals(&a->sa_mask, &b->sa_mask);
}

static void check_signals(const char *stage)
{
    struct signal_state now;

    read_signals(&now);
    for (int number = 1; number < NSIG; number++)
        ck_assert_msg(same_action(&now.actions[number], &signals_before.actions[number]),
                      "%s changed the action for signal %d", stage, number);
    ck_assert_msg(same_signals(&now.mask, &signals_before.mask), "%s changed the mask", stage);
}

static void expect_signals_kept(int provider, const struct sigaction *action)
{
    for (int number = 1; number < NSIG; number++)
        sigaction(number, action, NULL);
    pthread_sigmask(SIG_SETMASK, &action->sa_mask, NULL);
    read_signals(&signals_before);
    use_provider(provider);
    live(check_signals);
}

START_TEST(default_signal_actions_stay)
{
    expect_signals_kept(_i, &(struct sigaction){.sa_handler = SIG_DFL});
}
END_TEST

static void own_handler(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    _exit(128 + number);
}

START_TEST(the_hosts_signal_handlers_and_mask_stay)
{
    struct sigaction action = {.sa_sigaction = own_handler, .sa_flags = SA_SIGINFO | SA_RESTART};

    sigaddset(&action.sa_mask, SIGUSR2);
    expect_signals_kept(_i, &action);
}
END_TEST

START_TEST(the_keeper_takes_none_of_the_hosts_signals)
{
    const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1,  SIGUSR2,  SIGPIPE, SIGALRM,
                           SIGTERM, SIGCHLD, SIGPROF, SIGWINCH, SIGRTMIN, SIGRTMAX};
    struct host host;
    glob_t threads;

    use_provider(_i);
    host_start(&host, NET_ANY_VERSION);
    ck_assert_int_eq(glob("/proc/self/task/*/status", 0, NULL, &threads), 0);
    ck_assert_uint_gt(threads.gl_pathc, 1);
    for (size_t t = 0; t < threads.gl_pathc; t++) {
        const char *path = threads.gl_pathv[t];
        if (strtol(path + strlen("/proc/self/task/"), NULL, 10) == getpid())
            continue;
        unsigned long long blocked = read_status(path, "SigBlk:", 16);
        for (size_t s = 0; s < IR_COUNT(signals); s++)
            ck_assert_msg(blocked >> (signals[s] - 1) & 1, "%s takes signal %d", path, signals[s]);
    }
    globfree(&threads);
    host_stop(&host);
}
END_TEST

static size_t count_descriptors(void)
{
    return count_paths("/proc/self/fd/*");
}

/* `release` is the stage after which nothing may be left. */
static void expect_nothing_left(int provider, int version, void (*release)(struct host *host))
{
    size_t descriptors = count_descriptors();
    struct host host;

    use_provider(provider);
    host_start(&host, version);
    ck_assert_uint_gt(count_threads(), 1);
    host_disconnect(&host);
    release(&host);
    /* The kernel lists a joined thread for a moment longer. */
    ck_assert_msg(EVENTUALLY(count_threads() == 1), "a thread is left");
    ck_assert_uint_eq(count_descriptors(), descriptors);
}

START_TEST(finalize_leaves_no_thread_or_descriptor)
{
    expect_nothing_left(_i, NET_NEWEST, host_finalize);
}
END_TEST

START_TEST(unloading_a_v10_table_leaves_no_thread_or_descriptor)
{
    expect_nothing_left(_i, 10, host_unload);
}
END_TEST

static int output;

static void check_silence(const char *stage)
{
    fflush(NULL);
    if (lseek(output, 0, SEEK_END) != 0)
        ck_abort_msg("%s printed: %.1000s", stage, read_scratch(output));
}

START_TEST(even_a_warning_goes_only_to_the_logger)
{
    use_provider(_i);
    setenv("IRONRAIL_MISSPELT", "1", 1);
    output = capture_output();
    live(check_silence);
    assert_contains(host_warnings(), "IRONRAIL_MISSPELT");
}
END_TEST

static char **environment_before;

/* Setting a variable replaces its string, so it is enough to compare pointers. */
static void check_environment(const char *stage)
{
    for (size_t i = 0; environ[i] || environment_before[i]; i++)
        ck_assert_msg(environ[i] == environment_before[i], "%s changed %s", stage,
                      environ[i] ? environ[i] : environment_before[i]);
}

START_TEST(the_environment_stays)
{
    size_t count = 0;

    use_provider(_i);
    while (environ[count])
        count++;
    environment_before = calloc(count + 1, sizeof(*environ));
    ck_assert_ptr_nonnull(environment_before);
    memcpy(environment_before, environ, count * sizeof(*environ));
    live(check_environment);
}
END_TEST

void add_footprint_tests(TCase *tests)
{
    add_on_each_provider(tests, default_signal_actions_stay);
    add_on_each_provider(tests, the_hosts_signal_handlers_and_mask_stay);
    add_on_each_provider(tests, the_keeper_takes_none_of_the_hosts_signals);
    add_on_each_provider(tests, finalize_leaves_no_thread_or_descriptor);
    add_on_each_provider(tests, unloading_a_v10_table_leaves_no_thread_or_descriptor);
    add_on_each_provider(tests, even_a_warning_goes_only_to_the_logger);
    add_on_each_provider(tests, the_environment_stays);
}
