/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/abi/process.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "plugin/abi/nccl_defaults.h"
#include "plugin/base/aws_settings.h"
#include "plugin/base/text.h"
#include "plugin/fabric/drill/drill.h"

static void log_to_nccl(const struct ir_log *log, enum ir_level level, const char *file, int line,
                        const char *text)
{
    nccl_logger logger = IR_CONTAINER(log, struct ir_process, log)->logger;

    if (logger && level == IR_WARN)
        logger(NCCL_LOG_WARN, ~0UL, file, line, "NET/ironrail: %s", text);
    else if (logger)
        logger(NCCL_LOG_INFO, NCCL_SUBSYSTEM_INIT | NCCL_SUBSYSTEM_NET, file, line,
               "NET/ironrail: %s", text);
}

/* Fused devices keep their numbers, as long as the physical ones are what they were. */
static void adopt_plan(struct ir_plan *plan, const struct ir_plan *fresh)
{
    size_t bytes = (size_t)fresh->count * sizeof(*fresh->devices);

    if (plan->physical == fresh->physical && !memcmp(plan->devices, fresh->devices, bytes))
        return;
    plan->physical = plan->count = fresh->count;
    plan->most_rails = fresh->most_rails;
    memcpy(plan->devices, fresh->devices, bytes);
}

static ir_status plan_devices(struct ir_process *process, const struct ir_machine *machine,
                              const struct ir_settings *settings, struct ir_cause *why)
{
    const struct ir_nic *nics;
    size_t count = process->fabric->ops->list_nics(process->fabric, &nics);
    const char **left_out = calloc(count + 1, sizeof(*left_out));
    struct ir_plan *fresh = calloc(1, sizeof(*fresh));
    ir_status status = left_out && fresh ? IR_OK : ir_no_memory(why);

    if (!status)
        status = ir_choose_nics(&process->fabric->caps, nics, count, settings, left_out, why);
    if (!status)
        status = ir_plan_devices(
            &(struct ir_stock){nics, count, left_out, machine, process->whole_lines}, settings,
            fresh, why);
    if (!status)
        adopt_plan(&process->plan, fresh);
    free(left_out);
    free(fresh);
    return status;
}

/* The counts come first, since a large machine's names may not fit in a line. */
static void announce(const struct ir_process *process)
{
    static const char more[] = " ...";
    const struct ir_plan *plan = &process->plan;
    char names[600] = "", spares[32] = "";
    unsigned rails = 0, standbys = 0;

    for (int i = 0; i < plan->physical; i++) {
        rails += plan->devices[i].rails;
        standbys += (unsigned)__builtin_popcount(plan->devices[i].standbys);
        ir_append(names, sizeof(names), " [%d]%s", i, plan->devices[i].name);
    }
    if (strlen(names) == sizeof(names) - 1)
        memcpy(names + sizeof(names) - sizeof(more), more, sizeof(more));
    if (standbys)
        ir_append(spares, sizeof(spares), " (%u standby)", standbys);
    ir_info(&process->log,
            "version " IRONRAIL_VERSION ", provider %s, %u rail%s%s in %d device%s:%s",
            process->fabric->caps.provider, rails, rails == 1 ? "" : "s", spares, plan->physical,
            plan->physical == 1 ? "" : "s", names);
}

static void offer_topology_file(struct ir_process *process, const struct ir_machine *machine)
{
    struct ir_cause why;

    if (ir_topology_file_offer(&process->topology_file, machine, &process->plan, &why))
        ir_warn(&process->log, "NCCL gets no topology file, and may underrate the devices: %s",
                why.text);
}

static ir_status start_drill(struct ir_process *process, const struct ir_settings *settings,
                             struct ir_cause *why)
{
    struct ir_drill drill;
    ir_status status = ir_drill_read(settings, process->plan.physical, process->plan.most_rails,
                                     ir_host_environment(), &process->log, &drill, why);

    return status ? status : ir_drill_wrap(&drill, &process->log, &process->fabric, why);
}

static ir_status read_settings(struct ir_process *process, struct ir_settings *settings,
                               struct ir_cause *why)
{
    ir_status status = ir_settings_read(ir_host_environment(), &process->log, settings, why);

    if (!status && !process->has_reported_aws) {
        ir_aws_report(ir_host_environment(), settings, &process->log);
        process->has_reported_aws = true;
    }
    return status;
}

static ir_status start_engine(struct ir_process *process, struct ir_cause *why)
{
    struct ir_policy policy = ir_host_policy();
    struct ir_settings settings;
    ir_status status = read_settings(process, &settings, why);

    if (!status)
        status = ir_host_open_fabric(settings.provider, &process->log, &process->fabric, why);
    if (status)
        return status;

    process->identity = ir_host_identity();
    const struct ir_machine *machine =
        process->fabric->caps.aws_nics ? ir_host_machine(&process->log) : NULL;
    process->instance = machine ? machine->instance : NULL;
    policy.whole_lines = process->whole_lines =
        ir_lines_stay_whole(&process->fabric->caps, machine);
    ir_policy_set_timeout(&policy, settings.peer_timeout);
    status = plan_devices(process, machine, &settings, why);
    if (!status)
        ir_process_open_gpus(process);
    if (!status && *settings.text[IR_SET_FAULTS])
        status = start_drill(process, &settings, why);
    if (!status)
        status = ir_engine_open(process->fabric, process->gpus, &policy, &process->identity,
                                &process->log, &process->engine, why);
    if (status) {
        process->fabric->ops->close(process->fabric);
        process->fabric = NULL;
        ir_process_close_gpus(process);
        return status;
    }
    process->latency_us = ir_plan_latency(&process->fabric->caps, machine, &settings);
    process->model = settings.model;
    process->max_message = ir_engine_max_message(process->engine);
    announce(process);
    ir_process_start_monitor(process, settings.text[IR_SET_METRICS_DIR]);
    return IR_OK;
}

static void forget_engine(struct ir_process *process)
{
    process->contexts = process->implicit = NULL;
    process->fabric = NULL;
    process->gpus = NULL;
    process->engine = NULL;
    process->monitor = NULL;
    process->topology_file.offered = false;
    memset(process->devices, 0, sizeof(process->devices));
}

static void stop_engine(struct ir_process *process)
{
    ir_topology_file_withdraw(&process->topology_file);
    ir_process_stop_monitor(process, false);
    ir_engine_close(process->engine);
    process->fabric->ops->close(process->fabric);
    ir_process_close_gpus(process);
    forget_engine(process);
}

/* The defaults come last, so that a network that NCCL falls back to does not get them. */
static ir_status start(struct ir_process *process, int version, struct ir_cause *why)
{
    ir_status status = start_engine(process, why);

    if (status)
        return status;
    status = ir_set_nccl_defaults(process, version, why);
    if (status)
        stop_engine(process);
    else if (process->instance)
        offer_topology_file(process, ir_host_machine(&process->log));
    return status;
}

/* A forked child shares its parent's sockets and files, and must leave that engine alone. */
static bool has_own_engine(const struct ir_process *process)
{
    return process->engine && process->identity.pid == ir_host_identity().pid;
}

static ir_status add_context(struct ir_process *process, int version, struct ir_context **out,
                             struct ir_cause *why)
{
    struct ir_context *context = malloc(sizeof(*context));

    if (!context)
        return ir_no_memory(why);
    process->changing = !process->engine;
    ir_status status = process->engine ? IR_OK : start(process, version, why);
    process->changing = false;
    if (status) {
        free(context);
        return status;
    }
    context->next = process->contexts;
    *out = process->contexts = context;
    return IR_OK;
}

static void take_logger(struct ir_process *process, nccl_logger logger)
{
    if (!process->log.sink)
        process->log.sink = log_to_nccl;
    process->logger = logger;
}

ir_status ir_process_init(struct ir_process *process, int version, nccl_logger logger,
                          struct ir_context **context, struct ir_cause *why)
{
    ir_status status = IR_OK;

    pthread_mutex_lock(&process->lock);
    take_logger(process, logger);
    if (!has_own_engine(process))
        forget_engine(process);
    if (process->changing)
        status = ir_fail(why, IR_MISUSE,
                         "this process was forked while its parent was starting or stopping the "
                         "plugin, which may have left libfabric locked; fork at another time");
    else if (context)
        status = add_context(process, version, context, why);
    else if (!process->implicit)
        status = add_context(process, version, &process->implicit, why);
    pthread_mutex_unlock(&process->lock);
    return status;
}

static void remove_context(struct ir_process *process, struct ir_context **place)
{
    struct ir_context *context = *place;

    *place = context->next;
    ir_engine_reclaim(process->engine, context);
    free(context);
    process->changing = !process->contexts;
    if (!process->contexts)
        stop_engine(process);
    process->changing = false;
}

void ir_process_finalize(struct ir_process *process, struct ir_context *context)
{
    pthread_mutex_lock(&process->lock);
    struct ir_context **place = &process->contexts;
    while (*place && *place != context)
        place = &(*place)->next;
    if (*place && has_own_engine(process))
        remove_context(process, place);
    pthread_mutex_unlock(&process->lock);
}

ir_status ir_process_check_device(const struct ir_process *process, int number,
                                  struct ir_cause *why)
{
    if (number >= 0 && number < process->plan.count)
        return IR_OK;
    return ir_fail(why, IR_INVALID, "there is no device %d: the plugin has %d", number,
                   process->plan.count);
}

ir_status ir_process_device(struct ir_process *process, int number, struct ir_device **device,
                            struct ir_cause *why)
{
    pthread_mutex_lock(&process->lock);
    ir_status status = process->engine ? ir_process_check_device(process, number, why)
                                       : ir_fail(why, IR_MISUSE, "init has not succeeded");
    if (!status && !process->devices[number]) {
        const struct ir_planned_device *planned = &process->plan.devices[number];
        struct ir_rails rails = {planned->nics, planned->rails, planned->standbys};
        status = ir_device_open(process->engine, number, rails, &process->devices[number], why);
    }
    if (!status)
        *device = process->devices[number];
    pthread_mutex_unlock(&process->lock);
    return status;
}

struct ir_tuner ir_process_tuner(struct ir_process *process, nccl_logger logger, size_t ranks,
                                 size_t nodes)
{
    struct ir_tuner tuner = {.ranks = ranks, .nodes = nodes};

    pthread_mutex_lock(&process->lock);
    take_logger(process, logger);
    if (has_own_engine(process) && nodes > 1) {
        tuner.guards = !process->whole_lines;
        tuner.models = process->model;
        tuner.latency_us = process->latency_us;
        tuner.instance = process->instance;
    }
    if (tuner.guards)
        process->has_tuned = true;
    pthread_mutex_unlock(&process->lock);
    ir_info(&process->log, "tuner for %zu ranks on %zu nodes: %s%s chooses", ranks, nodes,
            tuner.guards ? "LL and LL128 are ruled out, and " : "",
            tuner.models ? "the model" : "NCCL");
    return tuner;
}

void ir_process_miss_tuner(struct ir_process *process)
{
    if (!process->whole_lines && !process->has_tuned && !atomic_exchange(&process->has_tuned, true))
        ir_warn(&process->log,
                "NCCL is using LL or LL128, whose lines this fabric does not keep whole. "
                "Ironrail's tuner would rule them out between nodes, but is not active: set "
                "NCCL_TUNER_PLUGIN=ironrail, or else NCCL_PROTO=simple");
}

void ir_process_unload(struct ir_process *process)
{
    while (has_own_engine(process) && process->contexts)
        remove_context(process, &process->contexts);
}

/* Only for a while: the very thread that is exiting may have the lock. */
static bool lock_for_exit(struct ir_process *process)
{
    struct timespec limit;

    if (process->identity.pid != ir_host_identity().pid)
        return false;
    clock_gettime(CLOCK_MONOTONIC, &limit);
    limit.tv_sec++;
    return !pthread_mutex_clocklock(&process->lock, CLOCK_MONOTONIC, &limit);
}

void ir_process_quiesce(struct ir_process *process)
{
    if (!lock_for_exit(process))
        return;
    if (process->engine)
        ir_engine_quiesce(process->engine);
    ir_process_stop_monitor(process, true);
    pthread_mutex_unlock(&process->lock);
}

void ir_process_abandon(struct ir_process *process)
{
    if (!lock_for_exit(process))
        return;
    if (process->engine)
        process->fabric->ops->abandon(process->fabric);
    pthread_mutex_unlock(&process->lock);
}
