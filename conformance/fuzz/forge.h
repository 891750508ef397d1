/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a live packet into a lie that keeps its ids and has a true checksum. */
#ifndef CONFORMANCE_FUZZ_FORGE_H
#define CONFORMANCE_FUZZ_FORGE_H

#include "conformance/fuzz/fuzz.h"
#include "conformance/fuzz/packet.h"

/* Records may be taken from `donor`, which is an earlier packet. */
void forge(struct choices *choices, struct packet *packet, struct packet *donor);

#endif
