/* SPDX-License-Identifier: Apache-2.0 */
/* Every way in which a host ends, forks or unloads the plugin. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "conformance/guest/guest.h"
#include "conformance/guest/host.h"

static struct host host;

static size_t count_shm_files(pid_t owner)
{
    return count_paths("/dev/shm/ironrail.%d.*", owner);
}

/* Runs the scenario in a child, which then exits. Gives the child's process id. */
static pid_t expect_clean_exit(int provider, void (*scenario)(void))
{
    use_provider(provider);
    pid_t child = cli_fork();
    if (child == 0) {
        scenario();
        exit(EXIT_SUCCESS);
    }
    ck_assert_int_eq(await_exit(child), 0);
    return child;
}

static void transfer_and_stop(void)
{
    host_transfer(&host);
    host_stop(&host);
}

/* The handler runs after any that the plugin or libfabric registers. */
static void stop_from_exit_handler(void)
{
    atexit(transfer_and_stop);
    host_start(&host, NET_ANY_VERSION);
}

START_TEST(an_exit_handler_older_than_the_plugin_can_use_and_close_it)
{
    ck_assert_uint_eq(count_shm_files(expect_clean_exit(_i, stop_from_exit_handler)), 0);
}
END_TEST

static atomic_long tests_made;

/* Once the process is exiting, test may fail. It may not crash. */
static void *test_for_ever(void *request)
{
    for (int done = 0; !done; tests_made++)
        net_test(&host.net, request, &done, NULL);
    return NULL;
}

static void leave_thread_in_test(void)
{
    pthread_t thread;

    host_start(&host, NET_ANY_VERSION);
    ck_assert_int_eq(pthread_create(&thread, NULL, test_for_ever, host_post_receive(&host)), 0);
    ck_assert(EVENTUALLY(tests_made > 100));
}

/* It is a race, so it is run several times. */
START_TEST(exit_while_a_thread_is_in_test)
{
    for (int i = 0; i < 3; i++)
        ck_assert_uint_eq(count_shm_files(expect_clean_exit(_i, leave_thread_in_test)), 0);
}
END_TEST

/* Like connect, this takes the lock of the whole process. */
static void *list_devices_for_ever(void *unused)
{
    struct nccl_properties_v12 properties;

    while (!net_properties(&host.net, 0, &properties))
        tests_made++;
    return unused;
}

static void leave_threads_listing_devices(void)
{
    pthread_t thread;

    host_start(&host, NET_ANY_VERSION);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(pthread_create(&thread, NULL, list_devices_for_ever, NULL), 0);
    ck_assert(EVENTUALLY(tests_made > 100));
}

START_TEST(exit_tidies_up_while_other_threads_are_in_set_up_calls)
{
    for (int i = 0; i < 12; i++)
        ck_assert_uint_eq(count_shm_files(expect_clean_exit(SHM, leave_threads_listing_devices)),
                          0);
}
END_TEST

static void start_afresh(void)
{
    alarm(10);
    host_init(&host);
    host_connect(&host);
    host_transfer(&host);
}

START_TEST(a_child_forked_during_a_set_up_call_gets_its_own_engine)
{
    use_provider(TCP);
    leave_threads_listing_devices();
    for (int i = 0; i < 20; i++)
        expect_clean_exit(TCP, start_afresh);
}
END_TEST

/* A logger is called from the middle of init. */
static void fork_and_init(int level, unsigned long subsystems, const char *file, int line,
                          const char *format, ...)
{
    (void)level, (void)subsystems, (void)file, (void)line, (void)format;
    if (tests_made++)
        return;
    pid_t child = cli_fork();
    if (child == 0) {
        alarm(10);
        ck_assert_int_ne(net_init(&host.net, 1, host_log, &host.context), NCCL_SUCCESS);
        assert_contains(host_warnings(), "was forked while its parent");
        _exit(EXIT_SUCCESS);
    }
    ck_assert_int_eq(await_exit(child), 0);
}

START_TEST(a_child_forked_during_init_is_refused_and_told_why)
{
    use_provider(TCP);
    host_load(&host, NET_ANY_VERSION);
    ck_assert_int_eq(net_init(&host.net, 1, fork_and_init, &host.context), NCCL_SUCCESS);
    ck_assert_int_gt(tests_made, 0);
    host_connect(&host);
    transfer_and_stop();
}
END_TEST

static atomic_bool parked;
static useconds_t park_after;

static void park(int number)
{
    (void)number;
    for (parked = true;;)
        pause();
}

/* A small message is copied under its device's lock, which a crash handler then keeps for good. */
static void *crash_in_isend(void *unused)
{
    void *page = mmap(NULL, 8, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *memory, *request;

    usleep(park_after);
    signal(SIGSEGV, park);
    if (!net_register(&host.net, host.sender.comm, page, 8, NCCL_PTR_HOST, &memory) &&
        !mprotect(page, 8, PROT_NONE))
        net_isend(&host.net, host.sender.comm, page, 8, 0, memory, &request);
    return unused;
}

static void expect_no_loss(void)
{
    ck_assert_msg(!strstr(host_warnings(), "never confirmed"), "%s", host_warnings());
    if (!park_after)
        assert_contains(host_warnings(), "device 0 is still in use");
}

/* The send on the second device is done at once, but only the wait at exit can deliver it. */
static void crash_on_one_device_and_owe_on_another(void)
{
    void *request = NULL;
    pthread_t thread;

    alarm(20);
    atexit(expect_no_loss);
    setenv("IRONRAIL_FAULTS", "at 200ms drop for 350ms", 1);
    host_start(&host, NET_NEWEST);
    struct host other = host;
    ck_assert_int_eq(net_fuse(&host.net, &host.device, 1, &other.device), NCCL_SUCCESS);
    host_connect(&other);
    usleep(250000);
    net_isend(&host.net, other.sender.comm, NULL, 0, 0, NULL, &request);
    ck_assert_ptr_nonnull(request);
    for (int done = 0; !done;)
        ck_assert_int_eq(net_test(&host.net, request, &done, NULL), NCCL_SUCCESS);
    ck_assert_int_eq(pthread_create(&thread, NULL, crash_in_isend, NULL), 0);
    ck_assert(park_after || EVENTUALLY(parked));
}

/* Before the wait at exit, and then in the middle of it. */
START_TEST(a_device_that_stays_locked_neither_hangs_exit_nor_costs_another_its_wait)
{
    park_after = _i * 100000;
    expect_clean_exit(TCP, crash_on_one_device_and_owe_on_another);
}
END_TEST

static void *accept_for_ever(void *listener)
{
    for (void *comm = NULL; !net_accept(&host.net, listener, &comm, NULL);)
        tests_made++;
    return NULL;
}

static void expect_no_warning(void)
{
    ck_assert_str_eq(host_warnings(), "");
}

static void leave_threads_in_accept(void)
{
    _Alignas(max_align_t) char handle[NCCL_HANDLE_BYTES];
    pthread_t thread;
    void *listener;

    atexit(expect_no_warning);
    host_start(&host, NET_ANY_VERSION);
    for (int i = 0; i < 4; i++) {
        ck_assert_int_eq(net_listen(&host.net, host.context, 0, handle, &listener), NCCL_SUCCESS);
        ck_assert_int_eq(pthread_create(&thread, NULL, accept_for_ever, listener), 0);
    }
    ck_assert(EVENTUALLY(tests_made > 100));
}

START_TEST(exit_gets_its_turn_at_a_lock_that_threads_queue_for)
{
    for (int i = 0; i < 3; i++)
        expect_clean_exit(TCP, leave_threads_in_accept);
}
END_TEST

static void leave_comms_open(void)
{
    host_start(&host, NET_ANY_VERSION);
    host_post_receive(&host);
}

START_TEST(exit_with_comms_open_leaves_no_file)
{
    ck_assert_uint_eq(count_shm_files(expect_clean_exit(_i, leave_comms_open)), 0);
}
END_TEST

static void do_nothing(void)
{
}

START_TEST(a_forked_child_that_exits_harms_nothing)
{
    use_provider(_i);
    host_start(&host, NET_ANY_VERSION);
    size_t files = count_shm_files(getpid());

    expect_clean_exit(_i, do_nothing);
    ck_assert_uint_eq(count_shm_files(getpid()), files);
    host_transfer(&host);
    host_disconnect(&host);
    host_connect(&host);
    transfer_and_stop();
    ck_assert_str_eq(host_warnings(), "");
}
END_TEST

static void reload_in_several_versions(void)
{
    static const int versions[] = {NET_NEWEST, 10, NET_OLDEST, 11};

    for (size_t i = 0; i < IR_COUNT(versions); i++) {
        host_start(&host, versions[i]);
        host_stop(&host);
        ck_assert_ptr_null(dlopen(cli_sibling(CLI_OWN_PLUGIN), RTLD_NOW | RTLD_NOLOAD));
    }
}

START_TEST(it_can_be_unloaded_and_loaded_again)
{
    ck_assert_uint_eq(count_shm_files(expect_clean_exit(_i, reload_in_several_versions)), 0);
}
END_TEST

START_TEST(the_next_process_sweeps_up_after_a_killed_one)
{
    int ready[2];
    char byte = 0;

    use_provider(SHM);
    ck_assert_int_eq(pipe(ready), 0);
    pid_t victim = cli_fork();
    if (victim == 0) {
        leave_comms_open();
        if (write(ready[1], &byte, 1) == 1)
            pause();
        _exit(EXIT_FAILURE);
    }
    close(ready[1]);
    ck_assert_int_eq(read(ready[0], &byte, 1), 1);
    size_t files = count_shm_files(victim);
    ck_assert_uint_gt(files, 0);

    expect_clean_exit(SHM, leave_comms_open);
    ck_assert_msg(count_shm_files(victim) == files, "the files of a live process were swept");
    kill(victim, SIGKILL);
    ck_assert_int_eq(await_exit(victim), 128 + SIGKILL);
    expect_clean_exit(SHM, leave_comms_open);
    ck_assert_uint_eq(count_shm_files(victim), 0);
}
END_TEST

void add_exit_tests(TCase *tests)
{
    add_on_each_provider(tests, an_exit_handler_older_than_the_plugin_can_use_and_close_it);
    add_on_each_provider(tests, exit_while_a_thread_is_in_test);
    tcase_add_test(tests, exit_tidies_up_while_other_threads_are_in_set_up_calls);
    tcase_add_test(tests, a_child_forked_during_a_set_up_call_gets_its_own_engine);
    tcase_add_test(tests, a_child_forked_during_init_is_refused_and_told_why);
    tcase_add_loop_test(
        tests, a_device_that_stays_locked_neither_hangs_exit_nor_costs_another_its_wait, 0, 2);
    tcase_add_test(tests, exit_gets_its_turn_at_a_lock_that_threads_queue_for);
    add_on_each_provider(tests, exit_with_comms_open_leaves_no_file);
    add_on_each_provider(tests, a_forked_child_that_exits_harms_nothing);
    add_on_each_provider(tests, it_can_be_unloaded_and_loaded_again);
    tcase_add_test(tests, the_next_process_sweeps_up_after_a_killed_one);
}
