/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/netns/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "conformance/netns/host.h"
#include "conformance/suite/harness/dice.h"

void ring_map(struct ring *ring, const char *name, uint8_t poison)
{
    void *base = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (base == MAP_FAILED)
        host_fail("cannot map a ring: %s", strerror(errno));
    madvise(base, RING_BYTES, MADV_HUGEPAGE);
    *ring = (struct ring){.name = name, .base = base, .poison = poison};
    ring_release_all(ring);
}

/* Puts the poison back, so that each byte counts once. */
static void check_poison(struct ring *ring, uint8_t *bytes, size_t length, const char *place)
{
    size_t bad = 0;

    if (!length || (bytes[0] == ring->poison && !memcmp(bytes, bytes + 1, length - 1)))
        return;
    for (size_t i = 0; i < length; i++)
        bad += bytes[i] != ring->poison;
    memset(bytes, ring->poison, length);
    ring->bad_bytes += bad;
    host_log("BAD BYTES: %s: %zu were written %s", ring->name, bad, place);
}

static void check_quarantine(struct ring *ring, size_t start, size_t end)
{
    check_poison(ring, ring->base + start, end - start, "late, to memory that had been released");
}

uint8_t *ring_take(struct ring *ring, size_t room)
{
    if (ring->next + room > RING_BYTES) {
        check_quarantine(ring, ring->next, RING_BYTES);
        ring->next = 0;
    }
    size_t start = ring->next;

    ring->next += room;
    check_quarantine(ring, start, ring->next);
    return ring->base + start;
}

void ring_release(struct ring *ring, uint8_t *buffer, size_t used, size_t room)
{
    check_poison(ring, buffer + used, room - used, "beyond the end of a message");
    memset(buffer, ring->poison, used);
    ring->oldest = (size_t)(buffer - ring->base) + room;
}

void ring_release_all(struct ring *ring)
{
    memset(ring->base, ring->poison, RING_BYTES);
    ring->oldest = ring->next;
}

void ring_audit(struct ring *ring)
{
    if (ring->next < ring->oldest) {
        check_quarantine(ring, ring->next, ring->oldest);
    } else {
        check_quarantine(ring, 0, ring->oldest);
        check_quarantine(ring, ring->next, RING_BYTES);
    }
}

/* Messages are stretches of one random tape, so making and checking them costs only a copy. */
const uint8_t *message_bytes(uint64_t identity)
{
    static uint8_t tape[2 * MESSAGE_MAX];
    static bool recorded;

    if (!recorded) {
        struct dice dice = {0};
        for (size_t i = 0; i < sizeof(tape); i++)
            tape[i] = (uint8_t)dice_below(&dice, SEND_POISON);
        recorded = true;
    }
    return tape + identity % MESSAGE_MAX;
}

void ring_check_message(struct ring *ring, const uint8_t *found, size_t size, uint64_t identity)
{
    const uint8_t *wanted = message_bytes(identity);
    size_t bad = 0, missing = 0, stale = 0;

    if (!memcmp(found, wanted, size))
        return;
    for (size_t i = 0; i < size; i++) {
        bad += found[i] != wanted[i];
        missing += found[i] == RECEIVE_POISON;
        stale += found[i] == SEND_POISON;
    }
    ring->bad_bytes += bad;
    host_log("BAD BYTES: %s: %zu in a message of %zu; %zu never arrived, and %zu were read after "
             "the sender had let go of them",
             ring->name, bad, size, missing, stale);
}
