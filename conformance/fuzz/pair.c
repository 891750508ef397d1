/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/fuzz/pair.h"

#include <stdarg.h>

#define LINGER (3 * IR_MS)
#define LONGEST_TEARDOWN (LINGER + 20 * IR_MS)
#define SHORTEST_WAIT (10 * IR_US)
#define LONGEST_WAIT (2 * IR_MS)

bool pair_deceived;
static struct proxy proxies[RANKS];
static uint64_t next_wait;

void log_one_line(int level, unsigned long subsystems, const char *file, int line,
                  const char *format, ...)
{
    char text[1024];
    va_list arguments;

    (void)level, (void)subsystems, (void)file, (void)line;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    require(!strpbrk(text, "\n\r\033"), "a control character in the log: %s", text);
    if (getenv("FUZZ_LOG"))
        fprintf(stderr, "%.6f rank %u: %s\n", (double)sim_now() / IR_SECOND, sim_entered(), text);
}

static void report_breach(const char *call, const char *what)
{
    require(false, "%s %s", call, what);
}

static void scale_down(struct ir_policy *policy)
{
    policy->small_bytes = 256;
    policy->stripe_bytes = 512;
    policy->mute_after = policy->mute_grace = 4 * IR_MS;
    policy->search_after = policy->hold = 2 * IR_MS;
    policy->search_period = policy->longest_hold = 8 * IR_MS;
    policy->refusal = policy->idle_link = 10 * IR_MS;
    policy->linger = LINGER;
    policy->farewell = LINGER / 2;
    policy->keeper_busy = 250 * IR_US;
}

static void start_rank(unsigned rank, struct choices *choices)
{
    char text[32];

    snprintf(text, sizeof(text), "%u", 1 + (1 + choose_below(choices, MOST_RAILS)) % MOST_RAILS);
    sim_setenv(rank, "IRONRAIL_RAILS", text);
    snprintf(text, sizeof(text), "%lluns", PEER_TIMEOUT);
    sim_setenv(rank, "IRONRAIL_PEER_TIMEOUT", text);
    scale_down(sim_policy(rank));
    sim_policy(rank)->first_count = -(uint64_t)choose_below(choices, 16);

    proxies[rank] = (struct proxy){.net = {.version = NET_NEWEST, .table = sim_table(NET_NEWEST)},
                                   .breach = report_breach};
    require(!proxy_init(pair_enter(rank), 1, log_one_line), "init failed");
}

void pair_start(struct choices *choices)
{
    size_t profiles = 1;

    while (sim_profile_names[profiles])
        profiles++;
    const char *profile = sim_profile_names[choose_below(choices, profiles)];
    require(sim_start(profile, choose_bytes(choices, 1), RANKS, MOST_RAILS), "no world");
    sim_profile()->caps.split_bytes = 128;
    sim_profile()->caps.max_packet = PACKET_ROOM;
    for (unsigned rank = 0; rank < RANKS; rank++)
        start_rank(rank, choices);
    pair_deceived = false;
    next_wait = SHORTEST_WAIT;
}

void pair_stop(void)
{
    for (unsigned rank = 0; rank < RANKS; rank++) {
        uint64_t began = sim_now();

        require(!proxy_finalize(pair_enter(rank), proxies[rank].context), "finalize failed");
        pair_require_prompt("finalize", began);

        struct sim_census left = sim_census(rank);
        require(!left.ports && !left.peers && !left.regions && !left.allocations,
                "rank %u left %zu ports, %zu addresses, %zu registrations and %ld allocations",
                rank, left.ports, left.peers, left.regions, left.allocations);
    }
    sim_stop();

    /* A sender cannot tell a false key or address from a true one. The fabric refuses its write. */
    const char *violation = sim_violation();
    require(!violation || (pair_deceived && strstr(violation, "reached into")), "%s", violation);
}

struct proxy *pair_enter(unsigned rank)
{
    sim_enter(rank);
    return &proxies[rank];
}

void pair_wait(bool advanced)
{
    next_wait = advanced ? SHORTEST_WAIT : ir_min(next_wait + next_wait / 2, LONGEST_WAIT);
    sim_advance(next_wait);
}

void pair_require_prompt(const char *call, uint64_t began)
{
    require(sim_now() - began <= LONGEST_TEARDOWN, "%s took %.6f s", call,
            (double)(sim_now() - began) / IR_SECOND);
}
