/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/guest/guest.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "simfabric/machine/machine.h"

void use_provider(int provider)
{
    setenv("IRONRAIL_PROVIDER", provider == SHM ? "shm" : "tcp", 1);
    setenv("IRONRAIL_NICS", provider == SHM ? "shm" : "lo", 1);
}

static void unset_matching(const char *pattern)
{
    for (char **entry = environ; *entry;) {
        char name[256];

        snprintf(name, sizeof(name), "%.*s", (int)strcspn(*entry, "="), *entry);
        bool gone = !fnmatch(pattern, name, FNM_EXTMATCH) && getenv(name) && !unsetenv(name);
        entry = gone ? environ : entry + 1;
    }
}

/* IPATH_NO_BACKTRACE would hide the signal handlers that some builds of libfabric install. */
void isolate_environment(void)
{
    unset_matching("@(IRONRAIL_*|OFI_NCCL_*|NCCL_!(LIBRARY)|FI_PROVIDER|IPATH_NO_BACKTRACE)");
    unset_matching("@(OMPI_*|PMI*|SLURM_*|MASTER_*|RANK|*WORLD_SIZE)");
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    use_provider(TCP);
}

void *open_nccl(void)
{
    static const char *const places[] = {"/usr/local/cuda/lib64/libnccl.so.2", "libnccl.so.2"};
    const char *chosen = getenv("NCCL_LIBRARY");

    if (chosen && *chosen) {
        void *nccl = dlopen(chosen, RTLD_NOW);
        ck_assert_msg(nccl, "NCCL_LIBRARY: %s", dlerror());
        return nccl;
    }
    for (size_t i = 0; i < IR_COUNT(places); i++) {
        void *nccl = dlopen(places[i], RTLD_NOW);
        if (nccl)
            return nccl;
    }
    skip("NCCL is not installed; NCCL_LIBRARY can name a libnccl.so.2");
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

static char scratch_directory[] = "/tmp/ironrail-test-XXXXXX";
static pid_t scratch_owner;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch_directory(void)
{
    if (getpid() == scratch_owner)
        nftw(scratch_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *make_scratch_directory(void)
{
    if (!scratch_owner) {
        ck_assert_ptr_nonnull(mkdtemp(scratch_directory));
        scratch_owner = getpid();
        atexit(remove_scratch_directory);
    }
    return scratch_directory;
}

void use_machine(const char *type)
{
    struct ir_cause why;

    if (sim_machine_write(sim_machine_named(type), make_scratch_directory(), &why))
        ck_abort_msg("%s", why.text);
    setenv("HWLOC_FSROOT", scratch_directory, 1);
    setenv("FI_PROVIDER_PATH", cli_sibling("efa"), 1);
    setenv("IRONRAIL_PROVIDER", "efa", 1);
    unsetenv("IRONRAIL_NICS");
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
