/* SPDX-License-Identifier: Apache-2.0 */
/* The baseline: messages on one libfabric endpoint, with no protocol on top. */
#ifndef CONFORMANCE_BENCH_BARE_H
#define CONFORMANCE_BENCH_BARE_H

#include "conformance/bench/path.h"

/* What one end tells the other. */
struct bare_card {
    char provider[96]; /* with libfabric's version */
    char nic[64];
    char address[256];
};

struct bare_path;

/* Picks the provider as the plugin does, and the first NIC in the name of the plugin's device. */
ir_status bare_open(const char *device_name, const struct buffers *buffers, struct bare_path **bare,
                    struct bare_card *card, struct ir_cause *why);
ir_status bare_connect(struct bare_path *bare, const struct bare_card *peer, struct ir_cause *why);
struct path *bare_as_path(struct bare_path *bare);
/* Once the peer has been heard: removes shm's file, which a killed process would leave behind. */
void bare_unlink(const struct bare_card *card);
/* Takes NULL too. */
void bare_close(struct bare_path *bare);

#endif
