/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/netns/holdings.h"

#include <dirent.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "conformance/netns/host.h"

static atomic_size_t opened_ports;

/* The plugin does not say when it closes a port, but on tcp each has one listening socket. */
__attribute__((visibility("default"))) int listen(int fd, int backlog)
{
    int result = (int)syscall(SYS_listen, fd, backlog);

    opened_ports += !result;
    return result;
}

static bool is_listening(int fd)
{
    int listening = 0;

    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof(listening)});
    return listening;
}

static void count_descriptors(struct holdings *holdings)
{
    DIR *directory = opendir("/proc/self/fd");

    if (!opened_ports)
        host_fail("cannot count this provider's ports");
    if (!directory)
        host_fail("cannot list /proc/self/fd: %m");
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_name[0] == '.')
            continue;
        holdings->descriptors++;
        holdings->open_ports += is_listening((int)strtol(entry->d_name, NULL, 10));
    }
    closedir(directory);
    holdings->closed_ports = opened_ports - holdings->open_ports;
}

static size_t resident_kib(void)
{
    FILE *file = fopen("/proc/self/statm", "re");
    char line[128], *second;

    if (!file || !fgets(line, sizeof(line), file))
        host_fail("cannot read /proc/self/statm: %m");
    fclose(file);
    strtoul(line, &second, 10);
    return strtoul(second, NULL, 10) * (size_t)getpagesize() / 1024;
}

struct holdings holdings_now(void)
{
    struct mallinfo2 heap = mallinfo2();
    struct holdings holdings = {.heap_kib = (heap.uordblks + heap.hblkhd) / 1024};

    malloc_trim(0); /* or what is resident would include what has been freed */
    holdings.resident_kib = resident_kib();
    count_descriptors(&holdings);
    return holdings;
}
