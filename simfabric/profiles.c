/* SPDX-License-Identifier: Apache-2.0 */
/* Providers as data. Each profile is at least as hostile as the provider that it stands for. */
#include <strings.h>

#include "simfabric/world.h"

const char *const sim_profile_names[] = {"efa", "tcp", "shm", NULL};

static const struct sim_profile profiles[] = {
    {
        .name = "efa",
        .caps = {.provider = "efa (simulated)",
                 .protocol = "sim-efa",
                 .gpu_memory = true,
                 .max_packet = 8192,
                 .max_write = 1 << 30,
                 .stripe_bytes = 512 << 10,
                 .split_bytes = 64 << 10,
                 .latency_us = 15},
        .mtu = 8192,
        .mbps = 100000,
        .latency = 12 * IR_US,
        .jitter = 6 * IR_US,
        .straggle = 5,
        .loss = 5,
        .repeat = 10,
        .again = 20,
        .reports_errors = true,
        .virtual_addresses = true,
        .reuses_keys = true,
        .write_queue = 512,
        .event_queue = 12288,
        .page_bytes = 4096,
    },
    {
        .name = "tcp",
        .caps = {.provider = "tcp (simulated)",
                 .protocol = "sim-tcp",
                 .ip_interfaces = true,
                 .connections = true,
                 .dear_packets = true,
                 .max_packet = 64 << 10,
                 .max_write = 1 << 30,
                 .stripe_bytes = 1 << 20,
                 .split_bytes = 256 << 10,
                 .latency_us = 20},
        .mtu = 32 << 10,
        .mbps = 25000,
        .latency = 20 * IR_US,
        .jitter = 10 * IR_US,
        .straggle = 5,
        .loss = 5,
        .repeat = 5,
        .again = 20,
        .first_contact = 3,
        .manual_progress = true,
        .early_release = true,
        .reuses_addresses = true,
        .write_queue = 64,
        .page_bytes = 4096,
    },
    {
        .name = "shm",
        .caps = {.provider = "shm (simulated)",
                 .protocol = "sim-shm",
                 .max_packet = 4096,
                 .max_write = 1 << 30,
                 .stripe_bytes = 1 << 20,
                 .split_bytes = 256 << 10,
                 .latency_us = 1},
        .mtu = 64 << 10,
        .mbps = 80000,
        .latency = IR_US / 2,
        .jitter = IR_US / 2,
        .straggle = 5,
        .loss = 2,
        .repeat = 2,
        .again = 50,
        .first_contact = 2,
        .manual_progress = true,
        .target_pulls = true,
        .write_queue = 128,
        .page_bytes = 4096,
    },
};

void sim_calm_wire(uint64_t latency)
{
    struct sim_profile *profile = &sim.profile;

    profile->latency = latency;
    profile->jitter = profile->straggle = profile->loss = profile->repeat = profile->again = 0;
}

/* The device decides how long it tries, and libfabric's source does not say. */
void sim_suit_efa(void)
{
    sim.profile.longest_try = 5 * IR_SECOND;
    sim.profile.write_queue = SIZE_MAX;
    sim.profile.reuses_keys = false;
}

const struct sim_profile *sim_find_profile(const char *name)
{
    for (size_t i = 0; i < IR_COUNT(profiles); i++)
        if (!strcasecmp(name, profiles[i].name))
            return &profiles[i];
    return NULL;
}
