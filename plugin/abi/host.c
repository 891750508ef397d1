/* SPDX-License-Identifier: Apache-2.0 */
/* The shipped library's host: one process, on libfabric. */
#include <stdlib.h>
#include <unistd.h>

#include "plugin/abi/calls.h"
#include "plugin/abi/process.h"
#include "plugin/base/environment.h"
#include "plugin/fabric/ofi/backend.h"
#include "plugin/fabric/ofi/ofi.h"
#include "plugin/platform/cuda.h"

static struct ir_process process;
static bool hooked, exiting;

struct ir_process *ir_host_process(void)
{
    return &process;
}

char *const *ir_host_environment(void)
{
    return environ;
}

ir_status ir_host_add_variables(const char *const *entries, struct ir_cause *why)
{
    struct ir_environment_change change;

    return ir_environment_add(entries, &change, why);
}

struct ir_identity ir_host_identity(void)
{
    struct ir_identity identity = {.pid = (uint32_t)getpid()};

    /* A name that is too long is cut short, which will do. */
    gethostname(identity.host, sizeof(identity.host) - 1);
    return identity;
}

struct ir_policy ir_host_policy(void)
{
    return ir_default_policy();
}

/* Read once, so that devices stay what NCCL was told that they are. */
const struct ir_machine *ir_host_machine(const struct ir_log *log)
{
    static struct ir_machine machine;
    struct ir_cause why;

    if (!machine.instance && ir_machine_read(&machine, &why))
        ir_warn(log, IR_NO_MACHINE, why.text);
    return &machine;
}

/* Another of the parent's threads may have had it. The child's init starts afresh in any case. */
static void free_lock_in_child(void)
{
    process.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void after_load(void)
{
    static const struct ir_threads threads = {ir_ofi_start_thread, ir_ofi_join_thread};

    process.threads = &threads;
    pthread_atfork(NULL, NULL, free_lock_in_child);
    ir_nccl_answer_to(getenv("NCCL_NET"));
}

/*
 * At exit this runs before any library's destructor, so libfabric still works. On dlclose it runs
 * after ours, and finds nothing to do. That order is how the destructor tells the two apart.
 */
static void before_exit(void)
{
    exiting = true;
    ir_process_quiesce(&process);
}

__attribute__((destructor)) static void before_unload(void)
{
    if (exiting)
        ir_process_abandon(&process);
    else
        ir_process_unload(&process);
}

ir_status ir_host_open_fabric(const char *provider, const struct ir_log *log,
                              struct ir_fabric **fabric, struct ir_cause *why)
{
    if (!hooked && atexit(before_exit))
        return ir_no_memory(why);
    hooked = true;
    return ir_ofi_open(provider, log, fabric, why);
}

ir_status ir_host_open_gpus(struct ir_gpus **gpus, struct ir_cause *why)
{
    return ir_cuda_open(gpus, why);
}
