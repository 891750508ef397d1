/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Keeps this process's file in IRONRAIL_METRICS_DIR up to date. A disk may hang for any time, so
 * it has a thread of its own, which no answer to a peer and no call of NCCL's waits for.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "plugin/abi/metrics.h"
#include "plugin/abi/process.h"
#include "plugin/base/environment.h"
#include "plugin/base/text.h"

#define DRAFT ".new" /* node_exporter reads only *.prom */

enum {
    ORPHAN_SECONDS = 600,
    WRITES_A_SWEEP = 60,
};

struct ir_monitor {
    struct ir_engine *engine;
    const struct ir_log *log;
    struct ir_metrics_source source;
    char directory[PATH_MAX], path[PATH_MAX], draft[PATH_MAX];
    bool failing;

    pthread_t thread;
    void *library;        /* this one, held until the thread has ended */
    pthread_mutex_t lock; /* held while the engine or the log is in use, and never over the disk */
    pthread_cond_t wake;
    atomic_bool stopping;
};

static uint64_t read_time(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * IR_SECOND + (uint64_t)time.tv_nsec;
}

/* Those of killed processes. Only age tells across containers, and a live one writes again. */
static void remove_orphans(const char *path)
{
    DIR *directory = opendir(path);
    const struct dirent *entry;
    struct stat status;

    if (!directory)
        return;
    while ((entry = readdir(directory)))
        if (!fnmatch(IR_METRICS_FILES "?(" DRAFT ")", entry->d_name, FNM_EXTMATCH) &&
            !fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
            time(NULL) - status.st_mtime > ORPHAN_SECONDS)
            unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
}

/* Returns an errno. The file is not buffered, or a child forked now would flush it again. */
static int replace_file(const struct ir_monitor *monitor, const char *text, size_t length)
{
    mkdir(monitor->directory, 0777);
    int file = open(monitor->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file < 0)
        return errno;

    errno = ENOSPC; /* which a short write does not say */
    int error = write(file, text, length) == (ssize_t)length ? 0 : errno;
    if (close(file) || (!error && rename(monitor->draft, monitor->path)))
        error = errno;
    if (error)
        unlink(monitor->draft);
    return error;
}

/* Called with the lock, which it lets go of for the disk. Returns an errno. */
static int publish(struct ir_monitor *monitor, bool sweep)
{
    uint64_t now = read_time(CLOCK_MONOTONIC), date = read_time(CLOCK_REALTIME);
    struct ir_snapshot snapshot = {0};
    struct ir_cause why;
    char *text = NULL;
    size_t length = 0;
    FILE *out = ir_engine_snapshot(monitor->engine, now, &snapshot, &why)
                    ? NULL
                    : open_memstream(&text, &length);

    if (out)
        ir_metrics_print(out, &monitor->source, &snapshot, now, date);
    bool whole = out && !(ferror(out) | fclose(out));
    free(snapshot.readings);

    pthread_mutex_unlock(&monitor->lock);
    if (sweep)
        remove_orphans(monitor->directory);
    int error = whole ? replace_file(monitor, text, length) : ENOMEM;
    free(text);
    pthread_mutex_lock(&monitor->lock);
    return error;
}

static void *run(void *argument)
{
    struct ir_monitor *monitor = argument;
    struct timespec until;

    pthread_setname_np(pthread_self(), "ironrail-count");
    pthread_mutex_lock(&monitor->lock);
    for (unsigned writes = 0; !monitor->stopping; writes++) {
        int error = publish(monitor, writes % WRITES_A_SWEEP == 0);
        if (monitor->stopping)
            break;
        if (error && !monitor->failing)
            ir_warn(monitor->log, "IRONRAIL_METRICS_DIR: cannot write in %s: %s; still trying",
                    monitor->directory, strerror(error));
        monitor->failing = error;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec++;
        pthread_cond_clockwait(&monitor->wake, &monitor->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&monitor->lock);
    unlink(monitor->path);
    return NULL;
}

static void describe(struct ir_process *process, struct ir_metrics_source *source)
{
    source->identity = process->identity;
    source->run = (uint32_t)process->fabric->ops->random(process->fabric);
    ir_append(source->rank, sizeof(source->rank), "%s", ir_launch_read(ir_host_environment()).rank);
}

/* The host may change its working directory later. */
static void name_files(struct ir_monitor *monitor, const char *directory)
{
    if (*directory != '/' && getcwd(monitor->directory, PATH_MAX - 2 * IR_SETTING_MAX))
        ir_append(monitor->directory, PATH_MAX, "/");
    ir_append(monitor->directory, PATH_MAX, "%s", directory);
    ir_append(monitor->path, PATH_MAX, "%s/ironrail-%u-%08x.prom", monitor->directory,
              monitor->source.identity.pid, monitor->source.run);
    ir_append(monitor->draft, PATH_MAX, "%s" DRAFT, monitor->path);
}

/* The disk may hold the thread past a dlclose, and by then it is too late to keep its code. */
static void *hold_library(void)
{
    Dl_info library;

    return dladdr(DRAFT, &library) ? dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD) : NULL;
}

void ir_process_start_monitor(struct ir_process *process, const char *directory)
{
    if (!*directory || !process->threads)
        return;

    struct ir_monitor *monitor = malloc(sizeof(*monitor));
    int error = ENOMEM;
    if (monitor) {
        *monitor = (struct ir_monitor){.engine = process->engine,
                                       .log = &process->log,
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .wake = PTHREAD_COND_INITIALIZER};
        describe(process, &monitor->source);
        name_files(monitor, directory);
        error = process->threads->start(&monitor->thread, run, monitor);
    }
    if (error) {
        ir_warn(&process->log, "IRONRAIL_METRICS_DIR: cannot start a thread: %s", strerror(error));
        free(monitor);
        return;
    }
    monitor->library = hold_library();
    process->monitor = monitor;
}

void ir_process_stop_monitor(struct ir_process *process, bool exiting)
{
    struct ir_monitor *monitor = process->monitor;

    if (!monitor)
        return;
    process->monitor = NULL;
    monitor->stopping = true;
    /* At exit the engine stays, and this thread may hold a device that the other waits for. */
    if (!(exiting ? pthread_mutex_trylock(&monitor->lock) : pthread_mutex_lock(&monitor->lock)))
        pthread_mutex_unlock(&monitor->lock);
    pthread_cond_signal(&monitor->wake);
    /* Longer than its sleep, which an exit may just fail to cut short. */
    if (!process->threads->join(monitor->thread, read_time(CLOCK_MONOTONIC) + 1500 * IR_MS)) {
        pthread_detach(monitor->thread);
        return;
    }
    if (monitor->library && !exiting) /* at exit this may be the last hold on the running code */
        dlclose(monitor->library);
    free(monitor);
}
