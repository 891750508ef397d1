/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The memory of one end of a stream. It holds poison wherever no message is under way, and no
 * message holds a byte of poison. Buffers are taken in turn, so a released one stays in quarantine
 * for most of a lap, and is looked at before it is used again. Rings are never unmapped.
 */
#ifndef CONFORMANCE_NETNS_RING_H
#define CONFORMANCE_NETNS_RING_H

#include <stddef.h>
#include <stdint.h>

enum {
    RING_BYTES = 16 << 20,
    MESSAGE_MAX = 1 << 20,
    SEND_POISON = 0xdd,
    RECEIVE_POISON = 0xee,
};

struct ring {
    const char *name;
    uint8_t *base;
    uint8_t poison;
    size_t oldest, next; /* what lies between them is in use */
    uint64_t bad_bytes;  /* wrong, missing or late; each finding is logged too */
};

void ring_map(struct ring *ring, const char *name, uint8_t poison);
uint8_t *ring_take(struct ring *ring, size_t room);
/* Poisons the oldest buffer. Beyond its first `used` bytes it must be untouched. */
void ring_release(struct ring *ring, uint8_t *buffer, size_t used, size_t room);
void ring_release_all(struct ring *ring);
/* Looks at all that is in quarantine. */
void ring_audit(struct ring *ring);

/* MESSAGE_MAX bytes, which are the same in every process and differ with the identity. */
const uint8_t *message_bytes(uint64_t identity);
void ring_check_message(struct ring *ring, const uint8_t *found, size_t size, uint64_t identity);

#endif
