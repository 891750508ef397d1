/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The files in /dev/shm: ironrail.PID.NONCE marks a living process, and each of its ports adds
 * ironrail.PID.NONCE.SERIAL, which is the provider's, and the same with .guard.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/fabric/ofi/shm.h"

#define PREFIX "ironrail."
#define GUARD ".guard"

static struct shm_path mark_name(const struct shm_name *name)
{
    struct shm_path path;

    snprintf(path.text, sizeof(path.text), PREFIX "%u.%u", name->pid, name->nonce);
    return path;
}

static struct shm_path port_file(const struct shm_name *name, const char *suffix)
{
    struct shm_path path;

    snprintf(path.text, sizeof(path.text), PREFIX "%u.%u.%u%s", name->pid, name->nonce,
             name->serial, suffix);
    return path;
}

struct shm_path ir_shm_endpoint_name(const struct shm_name *name)
{
    return port_file(name, "");
}

int ir_shm_mark_process(struct shm_home *home)
{
    for (;;) {
        struct stat file = {0};
        int fd = shm_open(mark_name(&home->name).text, O_RDWR | O_CREAT | O_EXCL, 0600);
        if (fd < 0)
            return -errno;
        int error = TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) || fstat(fd, &file) ? -errno : 0;
        /* Until it was locked, another process could take it for a dead one's and remove it. */
        if (!error && file.st_nlink) {
            home->mark = fd;
            return 0;
        }
        close(fd);
        if (error)
            return error;
    }
}

/* With `bury`, also removes a dead process's mark. When in doubt, the process lives. */
static bool probe_mark(const struct shm_name *name, bool bury)
{
    int fd = shm_open(mark_name(name).text, O_RDONLY, 0);

    if (fd < 0)
        return errno != ENOENT;
    bool lives = flock(fd, LOCK_SH | LOCK_NB) != 0;
    if (!lives && bury)
        shm_unlink(mark_name(name).text);
    close(fd);
    return lives;
}

bool ir_shm_process_lives(const struct shm_name *name)
{
    return probe_mark(name, false);
}

static int open_guard(const struct shm_name *name, int flags, struct shm_guard **guard)
{
    struct stat file;
    int error = 0;
    int fd = shm_open(port_file(name, GUARD).text, O_RDWR | flags, 0600);

    if (fd < 0)
        return -errno;
    /* Touching a page that the file lacks, or that a full /dev/shm cannot give, raises SIGBUS. */
    if (flags & O_CREAT)
        error = -posix_fallocate(fd, 0, sizeof(**guard));
    else if (fstat(fd, &file) || file.st_size != sizeof(**guard))
        error = -ENOENT;
    if (!error) {
        void *page = mmap(NULL, sizeof(**guard), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (page == MAP_FAILED)
            error = -ENOMEM;
        else
            *guard = page;
    }
    close(fd);
    return error;
}

int ir_shm_create_guard(const struct shm_name *name, struct shm_guard **guard)
{
    pthread_mutexattr_t robust;
    int error = open_guard(name, O_CREAT | O_EXCL, guard);

    if (error) {
        ir_shm_remove_port_files(name);
        return error;
    }
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&(*guard)->lock, &robust);
    pthread_mutexattr_destroy(&robust);
    return 0;
}

int ir_shm_map_guard(const struct shm_name *name, struct shm_guard **guard)
{
    return open_guard(name, 0, guard);
}

void ir_shm_unmap_guard(struct shm_guard *guard)
{
    munmap(guard, sizeof(*guard));
}

bool ir_shm_try_guard(struct shm_guard *guard)
{
    int error = pthread_mutex_trylock(&guard->lock);

    if (error == EOWNERDEAD) {
        guard->jammed = true;
        pthread_mutex_consistent(&guard->lock);
    }
    return !error || error == EOWNERDEAD;
}

/* 1.17 pads its file to a power of two by writing zeros, which makes megabytes resident. */
void ir_shm_release_padding(const struct shm_name *name)
{
    static const char zeros[16384];
    char block[sizeof(zeros)];
    int fd = shm_open(port_file(name, "").text, O_RDWR, 0);

    if (fd < 0)
        return;
    off_t end = lseek(fd, 0, SEEK_END), start = end, step = sizeof(block);
    while (start >= step && pread(fd, block, sizeof(block), start - step) == step &&
           !memcmp(block, zeros, sizeof(block)))
        start -= step;
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end - start);
    close(fd);
}

void ir_shm_remove_port_files(const struct shm_name *name)
{
    shm_unlink(port_file(name, "").text);
    shm_unlink(port_file(name, GUARD).text);
}

/* A peer that holds the lock may be mapping the port: then a later sweep must do it. */
static void close_and_remove(const struct shm_name *name, bool insist)
{
    struct shm_guard *guard = NULL;

    if (ir_shm_map_guard(name, &guard) || !guard) {
        ir_shm_remove_port_files(name);
        return;
    }
    guard->closed = true;
    bool locked = ir_shm_try_guard(guard);
    if (locked || insist)
        ir_shm_remove_port_files(name);
    if (locked)
        pthread_mutex_unlock(&guard->lock);
    ir_shm_unmap_guard(guard);
}

/* A mark's name gives serial 0, which no port has. */
static bool parse_name(const char *file, struct shm_name *name)
{
    uint32_t fields[3] = {0};
    char *rest = strchr(file, '.');

    if (strncmp(file, PREFIX, strlen(PREFIX)) != 0)
        return false;
    for (size_t i = 0; i < IR_COUNT(fields) && *rest == '.'; i++)
        fields[i] = (uint32_t)strtoul(rest + 1, &rest, 10);
    *name = (struct shm_name){.pid = fields[0], .nonce = fields[1], .serial = fields[2]};
    return !strcmp(file, (name->serial ? port_file(name, GUARD) : mark_name(name)).text);
}

/* Removes the files of `own`, or if that is NULL those of every dead process. */
static void sweep(const struct shm_name *own)
{
    DIR *directory = opendir("/dev/shm");
    struct shm_name name;

    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (!parse_name(entry->d_name, &name))
            continue;
        bool goes =
            own ? name.pid == own->pid && name.nonce == own->nonce : !probe_mark(&name, true);
        if (goes && name.serial)
            close_and_remove(&name, own);
    }
    closedir(directory);
}

void ir_shm_remove_own_files(const struct shm_home *home)
{
    sweep(&home->name);
    shm_unlink(mark_name(&home->name).text);
}

void ir_shm_remove_dead_files(void)
{
    sweep(NULL);
}
