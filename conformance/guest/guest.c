/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/guest/guest.h"

#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

void use_provider(int provider)
{
    setenv("IRONRAIL_PROVIDER", provider == SHM ? "shm" : "tcp", 1);
    setenv("IRONRAIL_NICS", provider == SHM ? "shm" : "lo", 1);
}

size_t count_paths(const char *format, ...)
{
    char pattern[PATH_MAX];
    va_list arguments;
    glob_t found;

    va_start(arguments, format);
    vsnprintf(pattern, sizeof(pattern), format, arguments);
    va_end(arguments);
    size_t count = glob(pattern, GLOB_NOSORT, NULL, &found) ? 0 : found.gl_pathc;
    globfree(&found);
    return count;
}

size_t count_threads(void)
{
    return count_paths("/proc/self/task/*");
}

unsigned long long read_status(const char *path, const char *field, int base)
{
    unsigned long long value = 0;
    char line[256];

    FILE *status = fopen(path, "r");
    if (!status)
        return 0;
    while (fgets(line, sizeof(line), status))
        if (!strncmp(line, field, strlen(field)))
            value = strtoull(line + strlen(field), NULL, base);
    fclose(status);
    return value;
}

int open_scratch(void)
{
    FILE *file = tmpfile();

    ck_assert_ptr_nonnull(file);
    return fileno(file);
}

/* The mapping lasts as long as the test. The file is grown by the byte that ends the string. */
const char *read_scratch(int fd)
{
    off_t size = lseek(fd, 0, SEEK_END) + 1;

    ck_assert_int_eq(ftruncate(fd, size), 0);
    const char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    ck_assert_ptr_ne(text, MAP_FAILED);
    return text;
}

int capture_output(void)
{
    int fd = open_scratch();

    dup2(fd, STDOUT_FILENO);
    dup2(fd, STDERR_FILENO);
    return fd;
}

int await_exit(pid_t child)
{
    int status;

    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
