/* SPDX-License-Identifier: Apache-2.0 */
/* From IRONRAIL_FAULTS and the launcher's variables to the faults of this process. */
#include <limits.h>
#include <unistd.h>

#include "plugin/base/containers.h"
#include "plugin/base/environment.h"
#include "plugin/base/quantity.h"
#include "plugin/base/text.h"
#include "plugin/fabric/drill/drill.h"

enum {
    MOST_ANNOUNCED = 3
};

struct job {
    int rank; /* or IR_NO_RANK */
    int size; /* or 0 */
};

struct rails {
    unsigned of_device;
    unsigned total; /* what fusing all devices would give */
};

static int number_or(const char *text, int otherwise)
{
    const char *digits = text + strspn(text, " \t");
    size_t length = strspn(digits, "0123456789");
    bool alone = !digits[length + strspn(digits + length, " \t\r\n")];
    uint64_t number;

    return alone && ir_parse_decimal(digits, length, 1, INT_MAX, &number) ? (int)number : otherwise;
}

static struct job find_job(char *const *environment)
{
    struct ir_launch launch = ir_launch_read(environment);

    return (struct job){number_or(launch.rank, IR_NO_RANK), number_or(launch.size, 0)};
}

/* What reads as a script is one. Otherwise its looks decide which failure is the one to tell. */
static ir_status read_script(const char *text, struct ir_script *script, struct ir_cause *why)
{
    if (*text != '/' && !ir_script_parse(text, strlen(text), script, why))
        return IR_OK;
    if (strchr("/.~", *text) || !strpbrk(text, " \t\r\n") || !access(text, F_OK))
        return ir_script_load(text, script, why);
    if (strchr(text, '/'))
        ir_append(why->text, sizeof(why->text), "; nor is there a file '%.200s'", text);
    return IR_INVALID;
}

static bool concerns(const struct ir_fault *fault, struct job job)
{
    return fault->rank == IR_EVERY || fault->rank == job.rank;
}

static ir_status check_fault(const struct ir_fault *fault, struct job job, struct rails rails,
                             struct ir_cause *why)
{
    if (ir_fault_is_of_rank(fault))
        return ir_fail(why, IR_INVALID,
                       "'%s' cannot be drilled, since the plugin never stops or kills its host; "
                       "send the rank %s instead",
                       ir_fault_name(fault->kind),
                       fault->kind == IR_FAULT_DIE ? "SIGKILL" : "SIGSTOP and SIGCONT");
    if (fault->rank != IR_EVERY && job.rank == IR_NO_RANK)
        return ir_fail(why, IR_INVALID,
                       "it names rank %d, but this process's rank is unknown; expected a number in "
                       "RANK, OMPI_COMM_WORLD_RANK, PMI_RANK or SLURM_PROCID",
                       fault->rank);
    if (job.size && fault->rank >= job.size)
        return ir_fail(why, IR_INVALID, "there is no rank %d: the job has ranks 0 to %d",
                       fault->rank, job.size - 1);
    if (concerns(fault, job) && fault->rail >= (int)rails.total)
        return ir_fail(why, IR_INVALID,
                       "no device has a rail %d: rails count from 0, and a device has up to %u "
                       "(IRONRAIL_RAILS)",
                       fault->rail, rails.of_device);
    return IR_OK;
}

static ir_status keep_own_faults(struct ir_script *script, struct job job, struct rails rails,
                                 struct ir_cause *why)
{
    size_t kept = 0;

    for (size_t i = 0; i < script->count; i++) {
        const struct ir_fault *fault = &script->faults[i];
        ir_status status = check_fault(fault, job, rails, why);

        if (status) {
            ir_cause_prefix(why, "line %u", fault->line);
            return status;
        }
        if (concerns(fault, job))
            script->faults[kept++] = *fault;
    }
    script->count = kept;
    return IR_OK;
}

static void announce(const struct ir_script *script, bool blank, struct rails rails,
                     const struct ir_log *log)
{
    char list[(MOST_ANNOUNCED + 1) * sizeof(struct ir_fault_text)] = "";

    for (size_t i = 0; i < script->count && i < MOST_ANNOUNCED; i++)
        ir_append(list, sizeof(list), "%s%s", i ? "; " : "",
                  ir_fault_format(&script->faults[i]).text);
    if (script->count > MOST_ANNOUNCED)
        ir_append(list, sizeof(list), "; and %zu more", script->count - MOST_ANNOUNCED);
    ir_warn(log, "IRONRAIL_FAULTS: this is a drill, timed from the first connection: %s",
            *list   ? list
            : blank ? "the script has no fault"
                    : "no fault for this rank");

    for (size_t i = 0; i < script->count; i++) {
        const struct ir_fault *fault = &script->faults[i];

        if (fault->rail >= (int)rails.of_device) {
            ir_warn(log, "IRONRAIL_FAULTS: line %u: there is no rail %d unless NCCL fuses devices",
                    fault->line, fault->rail);
            break;
        }
    }
}

ir_status ir_drill_read(const struct ir_settings *settings, int devices, unsigned rails_each,
                        char *const *environment, const struct ir_log *log, struct ir_drill *drill,
                        struct ir_cause *why)
{
    struct rails rails = {rails_each, rails_each * (unsigned)devices};
    struct job job = find_job(environment);
    struct ir_script script = {0};
    ir_status status = read_script(settings->text[IR_SET_FAULTS], &script, why);
    bool blank = !script.count;

    if (!status)
        status = keep_own_faults(&script, job, rails, why);
    if (status) {
        ir_cause_prefix(why, "IRONRAIL_FAULTS");
        ir_script_free(&script);
        return status;
    }
    announce(&script, blank, rails, log);
    *drill = (struct ir_drill){script, job.rank};
    return IR_OK;
}
