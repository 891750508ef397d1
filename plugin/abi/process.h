/* SPDX-License-Identifier: Apache-2.0 */
/*
 * All of the plugin's process-wide state. NCCL's devices belong to the process, not to a
 * communicator, so one engine runs from the first init to the last finalize.
 */
#ifndef IR_ABI_PROCESS_H
#define IR_ABI_PROCESS_H

#include <pthread.h>
#include <stdatomic.h>

#include "plugin/abi/nccl_net.h"
#include "plugin/base/containers.h"
#include "plugin/engine/engine.h"
#include "plugin/platform/instance.h"
#include "plugin/platform/plan.h"
#include "plugin/platform/topology_file.h"
#include "plugin/tuner/tuner.h"

/* One for each communicator. It owns the listeners and comms made through it. */
struct ir_context {
    struct ir_context *next;
};

struct ir_threads {
    int (*start)(pthread_t *thread, void *(*run)(void *), void *argument); /* gives an errno */
    bool (*join)(pthread_t thread, uint64_t deadline);
};

/* All zero is the state before the first init. */
struct ir_process {
    pthread_mutex_t lock;
    struct ir_log log;
    _Atomic(nccl_logger) logger;
    struct ir_identity identity;
    const struct ir_threads *threads; /* NULL in the simulated build, which writes no metrics */

    bool changing; /* the engine is starting or stopping; only a forked child can find it so */
    struct ir_context *contexts;
    struct ir_context
        *implicit; /* for net v10 and older, which have neither contexts nor finalize */
    struct ir_fabric *fabric;
    struct ir_gpus *gpus; /* NULL unless GPUDirect is on */
    struct ir_engine *engine;
    struct ir_device *devices[IR_MAX_DEVICES]; /* opened at first use */
    struct ir_topology_file topology_file;
    struct ir_monitor *monitor; /* or NULL */

    /* These outlive the engine: NCCL may keep device numbers and names across a finalize. */
    struct ir_plan plan;
    const struct ir_instance *instance; /* or NULL, unless the NICs are an instance's own */
    bool whole_lines;                   /* LL and LL128 are safe */
    int pointer_kinds;
    struct ir_cause no_gpu_direct; /* why only host memory is among those */
    float latency_us;
    size_t max_message;
    bool model; /* the user has asked for the tuner's */

    atomic_bool has_tuned; /* our tuner has guarded a communicator, or has been missed */
    bool has_reported_aws;
};

/* `version` is that of NCCL's net table. A NULL `context` asks for the implicit one. */
ir_status ir_process_init(struct ir_process *process, int version, nccl_logger logger,
                          struct ir_context **context, struct ir_cause *why);
void ir_process_finalize(struct ir_process *process, struct ir_context *context);
ir_status ir_process_check_device(const struct ir_process *process, int number,
                                  struct ir_cause *why);
ir_status ir_process_device(struct ir_process *process, int number, struct ir_device **device,
                            struct ir_cause *why);

/* For a communicator. It changes nothing unless the engine is running. */
struct ir_tuner ir_process_tuner(struct ir_process *process, nccl_logger logger, size_t ranks,
                                 size_t nodes);
/* NCCL has posted an LL or LL128 receive. Warns, once, if our tuner would have prevented that. */
void ir_process_miss_tuner(struct ir_process *process);

/* gpu.c. The first needs the fabric and the plan, and finds out which pointer kinds work. */
void ir_process_open_gpus(struct ir_process *process);
void ir_process_close_gpus(struct ir_process *process);

/* monitor.c. The first does nothing for an empty name, and only warns of a failure. */
void ir_process_start_monitor(struct ir_process *process, const char *directory);
void ir_process_stop_monitor(struct ir_process *process, bool exiting);

/* The library is being unloaded, so no call is running and none will come. */
void ir_process_unload(struct ir_process *process);
/* The process is exiting. Other threads and exit handlers may still call, so nothing is freed. */
void ir_process_quiesce(struct ir_process *process);
void ir_process_abandon(struct ir_process *process);

/*
 * What the shipped library takes from the operating system, and the simulated build from the
 * simulator, where each rank has its own.
 */
struct ir_process *ir_host_process(void);
char *const *ir_host_environment(void);
/* Sets each NAME=value whose name is unset, for good. `entries` ends with NULL. */
ir_status ir_host_add_variables(const char *const *entries, struct ir_cause *why);
struct ir_identity ir_host_identity(void);
struct ir_policy ir_host_policy(void);
const struct ir_machine *ir_host_machine(const struct ir_log *log);
ir_status ir_host_open_fabric(const char *provider, const struct ir_log *log,
                              struct ir_fabric **fabric, struct ir_cause *why);
ir_status ir_host_open_gpus(struct ir_gpus **gpus, struct ir_cause *why);

#endif
