/* SPDX-License-Identifier: Apache-2.0 */
/* A copy's clock, luck, identity and environment are its rank's. */
#include <malloc.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "plugin/abi/process.h"
#include "simfabric/shipped/copy.h"

static int read_clock(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = (struct timespec){(time_t)(sim.now / IR_SECOND), (long)(sim.now % IR_SECOND)};
    return 0;
}

static int pause_for(const struct timespec *length, struct timespec *left)
{
    (void)left;
    sim_thread_pause((uint64_t)length->tv_sec * IR_SECOND + (uint64_t)length->tv_nsec);
    return 0;
}

static ssize_t draw(void *buffer, size_t length, unsigned flags)
{
    (void)flags;
    for (size_t i = 0; i < length; i += sizeof(uint64_t)) {
        uint64_t word = sim_random();
        memcpy((char *)buffer + i, &word, ir_min(sizeof(word), length - i));
    }
    return (ssize_t)length;
}

static pid_t process_id(void)
{
    return (pid_t)ir_host_identity().pid;
}

static int host_name(char *name, size_t length)
{
    struct ir_identity identity = ir_host_identity();

    strncpy(name, identity.host, length);
    return 0;
}

static char *get_variable(const char *name)
{
    return (char *)sim_getenv(sim.entered, name);
}

static int unset_variable(const char *name)
{
    sim_setenv(sim_entered(), name, NULL);
    return 0;
}

/* The heap is that of every rank, and of all the runs of a campaign. */
static int leave_heap(size_t padding)
{
    (void)padding;
    return 0;
}

const struct sim_import sim_system_imports[] = {
    SIM_IMPORT(clock_gettime, read_clock),
    SIM_IMPORT(nanosleep, pause_for),
    SIM_IMPORT(getrandom, draw),
    SIM_IMPORT(getpid, process_id),
    SIM_IMPORT(gethostname, host_name),
    SIM_IMPORT(getenv, get_variable),
    SIM_IMPORT(unsetenv, unset_variable),
    SIM_IMPORT(malloc_trim, leave_heap),
    {0},
};
