/* SPDX-License-Identifier: Apache-2.0 */
/* The environment: wrong values, values as people type them, and the choice of NICs. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conformance/suite/cases/cases.h"

#define TWO_TO_THE_64 "18446744073709551616"
#define VALUES(...) ((const char *const[]){__VA_ARGS__, NULL})

static nccl_result try_start_with(const char *name, const char *value)
{
    rank_unload();
    warnings_forget();
    rank_setenv(name, value);
    errno = ERANGE; /* left over from the host, and no business of the parser */
    return rank_try_start();
}

static void expect_each_refused(const char *name, const char *const *values)
{
    for (; *values; values++) {
        char call[128];
        snprintf(call, sizeof(call), "init with %s='%s'", name, *values);
        expect_refusal(call, try_start_with(name, *values), NCCL_INVALID_ARGUMENT, name,
                       "NCCL_NET");
        expect(!rank_proxy()->context, "%s failed and yet gave a context", call);
    }
}

static void expect_each_taken(const char *name, const char *const *values)
{
    for (; *values; values++) {
        expect(try_start_with(name, *values) == NCCL_SUCCESS, "init refused %s='%s'", name,
               *values);
        expect(!warnings_containing(name), "%s='%s' drew a warning", name, *values);
    }
}

static void wrong_rail_count_fails_init_by_name(void)
{
    expect_each_refused("IRONRAIL_RAILS", VALUES("0", "-1", "9", "2x", "12x", "1.5", "two", "1 2",
                                                 TWO_TO_THE_64, "4294967297"));
}

static void wrong_timeout_fails_init_by_name(void)
{
    expect_each_refused("IRONRAIL_PEER_TIMEOUT", VALUES("0", "-1", "-5s", "12x", "9ms", "s", "1s2",
                                                        "nan", "inf", TWO_TO_THE_64));
}

static void unknown_provider_fails_init_by_name(void)
{
    expect_each_refused("IRONRAIL_PROVIDER", VALUES("nonesuch", "-1", "12x", "t c p"));
}

static void nic_list_that_matches_nothing_fails_init_by_name(void)
{
    expect_each_refused("IRONRAIL_NICS", VALUES("nonesuch", "=nonesuch0,nonesuch1", "-1", "12x"));
}

/* NCCL would move on to its own sockets with no more than an INFO line. */
static void absent_provider_says_how_to_forbid_the_fallback(void)
{
    const char *absent = strcmp(stage.target.profile, "efa") == 0 ? "tcp" : "efa";

    expect_refusal("init", try_start_with("IRONRAIL_PROVIDER", absent), NCCL_INVALID_ARGUMENT,
                   absent, "NCCL_NET");
    expect_success("finalize after a failed init", proxy_finalize(rank_proxy(), NULL));
    rank_setenv("IRONRAIL_PROVIDER", NULL);
    rank_start();
}

static void values_work_as_people_type_them(void)
{
    const char *provider = on_simulator() ? stage.target.profile : getenv("IRONRAIL_PROVIDER");
    char shouted[80];

    snprintf(shouted, sizeof(shouted), " %s ", provider ? provider : "");
    for (char *c = shouted; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    expect_each_taken("IRONRAIL_PROVIDER", VALUES(shouted));
    expect_each_taken("IRONRAIL_RAILS", VALUES(" 2 ", "02", "", " "));
    expect_each_taken("IRONRAIL_PEER_TIMEOUT",
                      VALUES("1.5s", "500 ms", "2m", " 30 ", "10MS", "never", "Never", ""));
}

static void unknown_name_draws_a_warning(void)
{
    expect_success("init", try_start_with("IRONRAIL_RAIL", "2"));
    expect(warnings_containing("IRONRAIL_RAIL ") == 1, "expected one warning of IRONRAIL_RAIL");
}

static void time_the_failure_of_connect(const char *text, uint64_t timeout)
{
    struct channel *channel = channel_dial(RECEIVER);

    expect_success("init", try_start_with("IRONRAIL_PEER_TIMEOUT", text));
    uint64_t start = rank_now();
    expect_refusal("connect", channel_try_connect(channel), NCCL_REMOTE_ERROR,
                   "IRONRAIL_PEER_TIMEOUT");
    uint64_t taken = rank_now() - start;
    expect(taken >= timeout / 10 * 8 && taken <= timeout / 20 * 21,
           "with IRONRAIL_PEER_TIMEOUT='%s', connect failed after %.3f s", text,
           (double)taken / IR_SECOND);
    channel_close(channel);
}

static void timeout_means_what_was_typed(void)
{
    static const struct {
        const char *text;
        uint64_t milliseconds;
    } timeouts[] = {{"1.5s", 1500}, {"500 ms", 500}, {"2m", 120000}, {" 3 ", 3000}, {"", 30000}};

    if (rank_id() == RECEIVER) {
        rank_start();
        for (size_t i = 0; i < IR_COUNT(timeouts); i++)
            channel_abandon(channel_listen(SENDER));
        rank_suspend();
        return;
    }
    rank_await_state(RECEIVER, RANK_SUSPENDED);
    for (size_t i = 0; i < IR_COUNT(timeouts); i++)
        time_the_failure_of_connect(timeouts[i].text, timeouts[i].milliseconds * IR_MS);
    rank_resume(RECEIVER);
}

/* A host with containers and virtual machines on it. */
static void play_crowded_host(void)
{
    struct ir_nic nics[20] = {
        {.name = "lo", .kind = IR_NIC_LOOPBACK, .family = IR_FAMILY_IPV4},
        {.name = "docker0", .kind = IR_NIC_BRIDGE, .family = IR_FAMILY_IPV4},
        {.name = "br-1", .kind = IR_NIC_BRIDGE, .family = IR_FAMILY_IPV4},
        {.name = "virbr0", .kind = IR_NIC_BRIDGE, .family = IR_FAMILY_IPV4},
        {.name = "eth1", .kind = IR_NIC_PHYSICAL, .family = IR_FAMILY_IPV4, .down = true},
        {.name = "eth0", .kind = IR_NIC_PHYSICAL, .family = IR_FAMILY_IPV6},
        {.name = "eth0", .kind = IR_NIC_PHYSICAL, .family = IR_FAMILY_IPV4},
    };
    size_t count = 7;

    for (int veth = 0; veth < 12; veth++, count++) {
        nics[count] = (struct ir_nic){.kind = IR_NIC_VIRTUAL, .family = IR_FAMILY_LINK_LOCAL};
        snprintf(nics[count].name, sizeof(nics[count].name), "veth%d", veth);
    }
    sim_set_nics(rank_id(), nics, count);
}

/* `expected` has the devices' names in any order, with a space before and after each. */
static void expect_devices(const char *variable, const char *value, const char *expected)
{
    size_t length = 1;

    expect(try_start_with(variable, value) == NCCL_SUCCESS, "init refused %s='%s'", variable,
           value);
    for (int device = 0; device < rank_device_count(); device++) {
        char word[IR_NAME_MAX + 2];
        length += (size_t)snprintf(word, sizeof(word), " %s ", rank_properties(device).name) - 1;
        expect(strstr(expected, word), "%s='%s' gave%sand not only%s", variable, value, word,
               expected);
    }
    expect(length == strlen(expected), "%s='%s' did not give each of%s", variable, value, expected);
}

static void only_the_best_kind_of_nic_is_used(void)
{
    play_crowded_host();
    expect_devices("IRONRAIL_NICS", "", " eth0 ");
    connect_and_carry(&sampler);
}

static void loopback_alone_still_works(void)
{
    const struct ir_nic loopback = {
        .name = "lo", .kind = IR_NIC_LOOPBACK, .family = IR_FAMILY_IPV4};

    sim_set_nics(rank_id(), &loopback, 1);
    expect_devices("IRONRAIL_NICS", "", " lo ");
    connect_and_carry(&sampler);
}

static void nic_lists_follow_nccl_syntax(void)
{
    sim_profile()->caps.ip_interfaces = true;
    play_crowded_host();
    expect_devices("NCCL_SOCKET_IFNAME", "docker", " docker0 ");
    expect_devices("IRONRAIL_NICS", "lo", " lo ");
    expect_devices("IRONRAIL_NICS", " lo , eth0 ", " lo eth0 ");
    expect_devices("IRONRAIL_NICS", "veth1", " veth1 veth10 veth11 ");
    expect_devices("IRONRAIL_NICS", "=veth1,br-1", " veth1 br-1 ");
    expect_devices("IRONRAIL_NICS", "^veth,eth,docker,br,lo", " virbr0 ");
    expect_devices("IRONRAIL_NICS",
                   "^=eth0,eth1,lo,docker0,br-1,virbr0,veth0,veth1,veth2,veth3,"
                   "veth4,veth5,veth6,veth7,veth8,veth9",
                   " veth10 veth11 ");
    expect_devices("IRONRAIL_NICS", "", " docker0 ");
}

static const struct test_case cases[] = {
    CASE(wrong_rail_count_fails_init_by_name, 1, UNSTARTED),
    CASE(wrong_timeout_fails_init_by_name, 1, UNSTARTED),
    CASE(unknown_provider_fails_init_by_name, 1, UNSTARTED),
    CASE(nic_list_that_matches_nothing_fails_init_by_name, 1, UNSTARTED),
    CASE(absent_provider_says_how_to_forbid_the_fallback, 1, SIMULATED | UNSTARTED),
    CASE(values_work_as_people_type_them, 1, UNSTARTED),
    CASE(unknown_name_draws_a_warning, 1, UNSTARTED),
    CASE(timeout_means_what_was_typed, 2, SIMULATED | UNSTARTED | LONG),
    CASE(only_the_best_kind_of_nic_is_used, 2, SIMULATED | UNSTARTED | TUNED, .rails = 1),
    CASE(loopback_alone_still_works, 2, SIMULATED | UNSTARTED | TUNED, .rails = 1),
    CASE(nic_lists_follow_nccl_syntax, 1, SIMULATED | UNSTARTED | TUNED, .rails = 1),
};
CASE_GROUP(settings, cases);
