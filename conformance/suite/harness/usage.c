/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/usage.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <valgrind/valgrind.h>

#include "conformance/suite/harness/arena.h"
#include "conformance/suite/harness/case.h"

#define MEMORY_SLACK (4 * MIB)
#define DESCRIPTOR_SLACK 4

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
size_t __sanitizer_get_current_allocated_bytes(void);

static size_t heap_bytes(void)
{
    return __sanitizer_get_current_allocated_bytes();
}

/* A sanitizer holds on to freed memory, so what is resident says nothing about the plugin. */
static size_t resident_bytes(void)
{
    return 0;
}
#else
static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

static size_t resident_bytes(void)
{
    if (RUNNING_ON_VALGRIND) /* whose own memory would count */
        return 0;

    FILE *statm = fopen("/proc/self/statm", "re");
    char line[128], *after_size;

    expect(statm && fgets(line, sizeof(line), statm), "cannot read /proc/self/statm");
    fclose(statm);
    strtoul(line, &after_size, 10);
    return strtoul(after_size, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}
#endif

static size_t open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    size_t count = 0;

    expect(directory, "cannot list /proc/self/fd");
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count - 1;
}

struct usage usage_now(void)
{
    arenas_leave_quarantine();
    return (struct usage){resident_bytes(), heap_bytes(), open_descriptors()};
}

void expect_flat_usage(struct usage before)
{
    struct usage after = usage_now();

    expect(after.descriptors <= before.descriptors + DESCRIPTOR_SLACK,
           "open descriptors grew from %zu to %zu", before.descriptors, after.descriptors);
    expect(after.heap_bytes <= before.heap_bytes + MEMORY_SLACK,
           "the heap grew from %zu KiB to %zu KiB", before.heap_bytes / KIB,
           after.heap_bytes / KIB);
    expect(after.resident_bytes <= before.resident_bytes + MEMORY_SLACK,
           "resident memory grew from %zu KiB to %zu KiB", before.resident_bytes / KIB,
           after.resident_bytes / KIB);
}
