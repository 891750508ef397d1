/* SPDX-License-Identifier: Apache-2.0 */
/* What the shipped library makes of a launch script: NCCL's variables, and aws-ofi-nccl's. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "conformance/guest/guest.h"
#include "conformance/guest/host.h"

static int count_warnings(const char *words)
{
    int count = 0;

    for (const char *at = strstr(host_warnings(), words); at; at = strstr(at + 1, words))
        count++;
    return count;
}

static void live_briefly(int version)
{
    struct host host;

    host_load(&host, version);
    host_init(&host);
    host_finalize(&host);
    host_unload(&host);
}

START_TEST(every_table_has_the_name_that_nccl_net_asks_for)
{
    static const char *const names[][2] = {
        {"libFABRIC", "Libfabric"},
        {"aws libfabric", "AWS Libfabric"},
        {"Ofi", "OFI"},
        {"Socket", "ironrail"},
        {"OFI2", "ironrail"},
        {"", "ironrail"},
    };
    struct host host;

    for (size_t i = 0; i < IR_COUNT(names); i++)
        for (int version = NET_OLDEST; version <= NET_NEWEST; version++) {
            setenv("NCCL_NET", names[i][0], 1);
            host_load(&host, version);
            ck_assert_str_eq(net_name(&host.net), names[i][1]);
            host_unload(&host);
        }
}
END_TEST

START_TEST(aws_variables_apply_or_are_reported_once)
{
    struct nccl_properties_v12 properties;
    struct host host;

    setenv("OFI_NCCL_FORCE_NUM_RAILS", "3", 1);
    setenv("OFI_NCCL_NET_LATENCY", "7.5", 1);
    setenv("OFI_NCCL_PROTOCOL", "RDMA", 1);
    host_load(&host, NET_ANY_VERSION);
    host_init(&host);
    host_finalize(&host);
    host_init(&host);
    ck_assert_int_eq(net_properties(&host.net, 0, &properties), NCCL_SUCCESS);
    ck_assert_str_eq(properties.name, "lo+lo+lo");
    ck_assert_float_eq(properties.latency, 7.5F);
    ck_assert_int_eq(count_warnings("OFI_NCCL_PROTOCOL has no effect"), 1);
    ck_assert_int_eq(count_warnings("OFI_NCCL_"), 1);
    host_finalize(&host);
}
END_TEST

START_TEST(only_an_old_nccl_gets_a_default_for_protocol_or_tuner)
{
    live_briefly(_i);
    ck_assert_pstr_eq(getenv("NCCL_PROTO"), _i <= 8 ? "simple" : NULL);
    ck_assert_pstr_eq(getenv("NCCL_TUNER_PLUGIN"), _i == 10 ? CLI_OWN_PLUGIN : NULL);
    ck_assert_pstr_eq(getenv("NCCL_BUFFSIZE"), NULL);
    ck_assert_str_eq(host_warnings(), "");
}
END_TEST

/* As NCCL 2.26 does: it opens the tuner by that name, off any search path, and closes it first. */
START_TEST(the_default_tuner_is_this_very_library_opened_again)
{
    struct host host;

    host_load(&host, 10);
    host_init(&host);
    void *library = dlopen(getenv("NCCL_TUNER_PLUGIN"), RTLD_NOW | RTLD_LOCAL);
    ck_assert_ptr_eq(library, host.net.library);
    struct tuner tuner = tuner_find(library, 4);
    ck_assert_int_eq(host_tune(&tuner), IR_SIMPLE);
    dlclose(library);
    host_connect(&host);
    host_transfer(&host);
    host_stop(&host);
}
END_TEST

static const struct {
    int version;
    const char *name, *value;
    const char *protocols; /* NCCL_PROTO afterwards */
    bool warns;
} hazards[] = {
    {8, "NCCL_PROTO", "LL128,Simple", "LL128,Simple", true},
    {8, "NCCL_PROTO", "SIMPLE", "SIMPLE", false},
    {NET_NEWEST, "NCCL_NET_OPTIONAL_RECV_COMPLETION", "0", "simple", false},
};

START_TEST(ll_that_would_go_unseen_is_prevented_or_warned_of)
{
    setenv(hazards[_i].name, hazards[_i].value, 1);
    live_briefly(hazards[_i].version);
    ck_assert_pstr_eq(getenv("NCCL_PROTO"), hazards[_i].protocols);
    ck_assert_int_eq(count_warnings(hazards[_i].name) > 0, hazards[_i].warns);
}
END_TEST

static const struct {
    const char *name, *value;
    const char *before, *after; /* NCCL_P2P_LL_THRESHOLD */
} send_buffers[] = {
    {"NCCL_NET_SHARED_BUFFERS", "1", NULL, NULL},
    {"NCCL_NET_SHARED_BUFFERS", "0", NULL, "0"},
    {"NCCL_ALLOC_P2P_NET_LL_BUFFERS", "1", NULL, "0"},
    {"NCCL_ALLOC_P2P_NET_LL_BUFFERS", "1", "4096", "4096"},
};

START_TEST(ll_for_sends_is_prevented_or_warned_of)
{
    setenv(send_buffers[_i].name, send_buffers[_i].value, 1);
    if (send_buffers[_i].before)
        setenv("NCCL_P2P_LL_THRESHOLD", send_buffers[_i].before, 1);
    live_briefly(NET_NEWEST);
    ck_assert_pstr_eq(getenv("NCCL_P2P_LL_THRESHOLD"), send_buffers[_i].after);
    ck_assert_int_eq(count_warnings("NCCL_P2P_LL_THRESHOLD") > 0, send_buffers[_i].before != NULL);
}
END_TEST

START_TEST(an_ll_receive_draws_one_warning_unless_our_tuner_is_active)
{
    struct host host;

    host_start(&host, NET_ANY_VERSION);
    struct tuner tuner = tuner_find(host.net.library, TUNER_NEWEST);
    if (_i)
        host_tune(&tuner);
    ck_assert_str_eq(host_warnings(), "");
    for (int i = 0; i < 3; i++) {
        void *data = host.receiver.buffer;
        void *request = (void *)NCCL_OPTIONAL_COMPLETION; /* NOLINT(performance-no-int-to-ptr) */

        ck_assert(!net_irecv(&host.net, host.receiver.comm, 1, &data, &(size_t){128}, &(int){0},
                             &host.receiver.memory, &request));
    }
    ck_assert_int_eq(count_warnings("NCCL_TUNER_PLUGIN"), !_i);
    host_stop(&host);
}
END_TEST

static const struct {
    const char *machine, *nvls_chunk, *policy;
} instances[] = {{"p4d", NULL, NULL}, {"p5", "524288", NULL}, {"p5en", "524288", "max:1"}};

START_TEST(an_instance_gets_its_defaults_except_those_that_are_set)
{
    use_machine(instances[_i].machine);
    setenv("NCCL_P2P_NET_CHUNKSIZE", "", 1);
    setenv("NCCL_NET_FORCE_FLUSH", "1", 1);
    setenv("NCCL_BUFFSIZE_OTHER", "1", 1);
    live_briefly(NET_ANY_VERSION);
    ck_assert_ptr_null(dlopen(CLI_OWN_PLUGIN, RTLD_NOW | RTLD_NOLOAD));
    ck_assert_pstr_eq(getenv("NCCL_BUFFSIZE"), "8388608");
    ck_assert_pstr_eq(getenv("NCCL_NVLS_CHUNKSIZE"), instances[_i].nvls_chunk);
    ck_assert_pstr_eq(getenv("NCCL_NETDEVS_POLICY"), instances[_i].policy);
    ck_assert_pstr_eq(getenv("NCCL_P2P_NET_CHUNKSIZE"), "");
    ck_assert_pstr_eq(getenv("NCCL_NET_FORCE_FLUSH"), "1");
}
END_TEST

START_TEST(a_failed_init_sets_no_default)
{
    struct host host;

    use_machine("p5");
    setenv("IRONRAIL_NICS", "=nonesuch", 1);
    host_load(&host, 8);
    ck_assert_int_ne(net_init(&host.net, 1, host_log, &host.context), NCCL_SUCCESS);
    ck_assert_pstr_eq(getenv("NCCL_BUFFSIZE"), NULL);
    ck_assert_pstr_eq(getenv("NCCL_PROTO"), NULL);
}
END_TEST

static const struct {
    const char *machine, *name, *value;
    bool whole;
} lines[] = {
    {"p5", "SIM_EFA_REFUSES", "", true},
    {"p5", "SIM_EFA_REFUSES", "write-128", false},
    {"p5en", "SIM_EFA_REFUSES", "write-128", true},
    {"p5en", "SIM_EFA_RELEASE", "1.17", false},
};

/* Before 1.18 libfabric neither uses the NIC's own writes nor vouches for lines. */
static bool libfabric_has_device_writes(void)
{
    void *symbol = dlsym(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), "fi_version");

    ck_assert_ptr_nonnull(symbol);
    return ((uint32_t(*)(void))symbol)() >= (1 << 16 | 18);
}

START_TEST(ll_stays_where_the_provider_or_the_instance_table_vouches_for_it)
{
    struct host host;

    use_machine(lines[_i].machine);
    setenv(lines[_i].name, lines[_i].value, 1);
    host_load(&host, NET_ANY_VERSION);
    host_init(&host);
    for (int version = TUNER_OLDEST; version <= TUNER_NEWEST; version++) {
        struct tuner tuner = tuner_find(host.net.library, version);
        ck_assert_int_eq(host_tune(&tuner),
                         lines[_i].whole && libfabric_has_device_writes() ? IR_LL : IR_SIMPLE);
    }
    host_finalize(&host);
}
END_TEST

struct reader {
    atomic_bool stop;
    atomic_uint rounds, wrong;
};

static void *read_environment(void *argument)
{
    struct reader *reader = argument;

    for (; !reader->stop; reader->rounds++) {
        const char *own = getenv("NCCL_P2P_NET_CHUNKSIZE"), *added = getenv("NCCL_BUFFSIZE");
        reader->wrong += !own || strcmp(own, "7") != 0 || (added && strcmp(added, "8388608") != 0);
        reader->wrong += getenv("NOT_SET_AT_ALL") != NULL;
    }
    return NULL;
}

/* A race may miss, but a reader that was stopped in the old array must find it as it was. */
START_TEST(another_thread_may_read_the_environment_throughout)
{
    struct reader reader = {0};
    pthread_t thread;
    size_t count = 0;

    use_machine(_i ? "p4d" : "p5");
    setenv("NCCL_P2P_NET_CHUNKSIZE", "7", 1);
    char **old = environ;
    while (old[count])
        count++;
    char **copy = calloc(count + 1, sizeof(*copy));
    ck_assert_ptr_nonnull(copy);
    memcpy(copy, old, count * sizeof(*copy));

    ck_assert_int_eq(pthread_create(&thread, NULL, read_environment, &reader), 0);
    ck_assert(EVENTUALLY(reader.rounds > 0));
    live_briefly(NET_OLDEST);
    live_briefly(10);
    reader.stop = true;
    pthread_join(thread, NULL);
    ck_assert_uint_eq(reader.wrong, 0);
    ck_assert_pstr_eq(getenv("NCCL_BUFFSIZE"), "8388608");
    ck_assert_mem_eq(old, copy, (count + 1) * sizeof(*copy));
    free(copy);
}
END_TEST

void add_dropin_tests(TCase *tests)
{
    tcase_add_test(tests, every_table_has_the_name_that_nccl_net_asks_for);
    tcase_add_test(tests, aws_variables_apply_or_are_reported_once);
    tcase_add_loop_test(tests, only_an_old_nccl_gets_a_default_for_protocol_or_tuner, NET_OLDEST,
                        NET_NEWEST + 1);
    tcase_add_test(tests, the_default_tuner_is_this_very_library_opened_again);
    tcase_add_loop_test(tests, ll_that_would_go_unseen_is_prevented_or_warned_of, 0,
                        IR_COUNT(hazards));
    tcase_add_loop_test(tests, ll_for_sends_is_prevented_or_warned_of, 0, IR_COUNT(send_buffers));
    tcase_add_loop_test(tests, an_ll_receive_draws_one_warning_unless_our_tuner_is_active, 0, 2);
    tcase_add_loop_test(tests, an_instance_gets_its_defaults_except_those_that_are_set, 0,
                        IR_COUNT(instances));
    tcase_add_test(tests, a_failed_init_sets_no_default);
    tcase_add_loop_test(tests, ll_stays_where_the_provider_or_the_instance_table_vouches_for_it, 0,
                        IR_COUNT(lines));
    tcase_add_loop_test(tests, another_thread_may_read_the_environment_throughout, 0, 2);
}
