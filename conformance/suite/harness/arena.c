/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/arena.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "conformance/suite/harness/rank.h"
#include "simfabric/sim.h"

enum {
    QUARANTINE_PLACES = 32,
    CHUNK_WORDS = 512,
};

static struct arena quarantine[QUARANTINE_PLACES];
static size_t released;
static pthread_mutex_t quarantine_lock = PTHREAD_MUTEX_INITIALIZER;

void *pages_map(void *address, size_t length)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    void *base = mmap(address, length, PROT_READ | PROT_WRITE, flags, -1, 0);

    expect(base != MAP_FAILED, "cannot map %zu bytes: %s", length, strerror(errno));
    if (address && on_simulator())
        sim_unmap(rank_id(), address, length);
    return base;
}

static void unmap_for(unsigned owner, void *base, size_t length)
{
    if (on_simulator())
        sim_unmap(owner, base, length);
    munmap(base, length);
}

void pages_unmap(void *base, size_t length)
{
    unmap_for(rank_id(), base, length);
}

struct arena arena_on_host(size_t length, enum poison poison)
{
    struct arena arena = {pages_map(NULL, length), length, poison, rank_id()};

    /* Faulting in small pages would take most of the time of a case with large messages. */
    madvise(arena.base, length, MADV_HUGEPAGE);
    memset(arena.base, poison, length);
    return arena;
}

struct arena arena_on_gpu(int gpu, size_t length, enum poison poison)
{
    struct arena arena = {gpu_allocate(gpu, length), length, poison, rank_id()};

    memory_fill(arena.base, poison, length);
    return arena;
}

struct arena arena_map(size_t length, enum poison poison)
{
    return stage.target.gpu ? arena_on_gpu(0, length, poison) : arena_on_host(length, poison);
}

static void replace_in_quarantine(struct arena newcomer)
{
    pthread_mutex_lock(&quarantine_lock);
    struct arena *place = &quarantine[released++ % QUARANTINE_PLACES];
    struct arena oldest = *place;
    *place = newcomer;
    pthread_mutex_unlock(&quarantine_lock);

    if (!oldest.base)
        return;
    expect_poison(oldest.base, oldest.length, oldest.poison, "memory that had been deregistered");
    if (is_on_gpu(oldest.base))
        gpu_free(oldest.base);
    else
        unmap_for(oldest.owner, oldest.base, oldest.length);
}

void arena_release(struct arena arena)
{
    replace_in_quarantine(arena);
}

void arenas_leave_quarantine(void)
{
    for (size_t i = 0; i < QUARANTINE_PLACES; i++)
        replace_in_quarantine((struct arena){0});
}

void expect_poison(const void *bytes, size_t length, enum poison poison, const char *what)
{
    struct loan loan =
        memory_borrow(on_simulator() ? sim_gpu_landed(bytes) : bytes, length, READING);
    const uint8_t *found = loan.bytes;
    size_t at = 0;

    if (!length || (found[0] == poison && !memcmp(found, found + 1, length - 1))) {
        memory_return(loan);
        return;
    }
    while (at < length - 1 && found[at] == poison)
        at++;
    case_fail("the plugin wrote to %s: byte %zu of %zu is 0x%02x", what, at, length, found[at]);
}

/* Makes the part of a message that starts at `offset`, and returns how long that part is. */
static size_t make_chunk(uint64_t chunk[CHUNK_WORDS], uint64_t identity, size_t offset,
                         size_t length)
{
    size_t left = length - offset;
    size_t bytes = left < CHUNK_WORDS * sizeof(*chunk) ? left : CHUNK_WORDS * sizeof(*chunk);
    struct dice dice = dice_from(identity, offset);

    for (size_t i = 0; i * sizeof(*chunk) < bytes; i++) {
        uint64_t word = dice_roll(&dice);
        /* No byte keeps both of its top bits, which each poison has. */
        chunk[i] = word & ~((word & 0x8080808080808080) >> 1);
    }
    return bytes;
}

void message_write(void *bytes, size_t length, uint64_t identity)
{
    struct loan loan = memory_borrow(bytes, length, WRITING);
    uint64_t chunk[CHUNK_WORDS];

    for (size_t offset = 0; offset < length;) {
        size_t part = make_chunk(chunk, identity, offset, length);
        memcpy(loan.bytes + offset, chunk, part);
        offset += part;
    }
    memory_return(loan);
}

static const char *diagnose(uint8_t found)
{
    if (found == RECEIVE_POISON)
        return stage.target.gpu ? "never arrived, or was not flushed" : "never arrived";
    return found == SEND_POISON ? "was read after the sender had let go of it" : "is wrong";
}

void expect_message(const void *bytes, size_t length, uint64_t identity, const char *what)
{
    struct loan loan = memory_borrow(bytes, length, READING);
    uint64_t chunk[CHUNK_WORDS] = {0};
    const uint8_t *wanted = (const uint8_t *)chunk;

    for (size_t offset = 0; offset < length;) {
        const uint8_t *found = loan.bytes + offset;
        size_t part = make_chunk(chunk, identity, offset, length), at = 0;
        if (memcmp(found, wanted, part) != 0) {
            while (at < part - 1 && found[at] == wanted[at])
                at++;
            case_fail("%s: byte %zu of %zu %s (0x%02x for 0x%02x)", what, offset + at, length,
                      diagnose(found[at]), found[at], wanted[at]);
        }
        offset += part;
    }
    memory_return(loan);
}
