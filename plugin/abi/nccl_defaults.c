/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/abi/nccl_defaults.h"

#include <stdlib.h>
#include <strings.h>

#include "plugin/base/environment.h"
#include "plugin/base/text.h"

static const char *find(const char *name)
{
    return ir_environment_find(ir_host_environment(), name);
}

/* Reads a number as NCCL does. */
static bool is_on(const char *name, bool unset)
{
    const char *value = find(name);

    return value && *value ? strtoll(value, NULL, 0) != 0 : unset;
}

static ir_status set_unless_set(const struct ir_process *process, const char *const *entries,
                                const char *reason, struct ir_cause *why)
{
    char added[400] = "";

    for (size_t i = 0; entries[i]; i++)
        if (!find(entries[i]))
            ir_append(added, sizeof(added), " %s", entries[i]);
    if (!*added)
        return IR_OK;
    ir_info(&process->log, "setting%s, %s", added, reason);
    return ir_host_add_variables(entries, why);
}

static bool allows_only_simple(const char *protocols)
{
    return !strcasecmp(protocols, "simple") || !strcasecmp(protocols, "^LL,LL128") ||
           !strcasecmp(protocols, "^LL128,LL");
}

/* With a buffer for it, ncclSend takes LL for small messages, whatever the tuner or NCCL_PROTO say.
 */
static ir_status guard_sends(const struct ir_process *process, struct ir_cause *why)
{
    if (!is_on("NCCL_ALLOC_P2P_NET_LL_BUFFERS", false) && is_on("NCCL_NET_SHARED_BUFFERS", true))
        return IR_OK;
    if (is_on("NCCL_P2P_LL_THRESHOLD", false))
        ir_warn(&process->log,
                "with NCCL_ALLOC_P2P_NET_LL_BUFFERS=1 or NCCL_NET_SHARED_BUFFERS=0, ncclSend uses "
                "LL, whose lines this fabric does "
                "not keep whole; data may be corrupted, so set NCCL_P2P_LL_THRESHOLD=0");
    return set_unless_set(process, (const char *const[]){"NCCL_P2P_LL_THRESHOLD=0", NULL},
                          "since this fabric does not keep LL's lines whole", why);
}

/* Where NCCL does not mark LL and LL128 receives, the engine cannot catch one that slips by. */
static ir_status guard_lines(const struct ir_process *process, int version, struct ir_cause *why)
{
    const char *protocols = find("NCCL_PROTO");
    bool marks = version >= 9 && is_on("NCCL_NET_OPTIONAL_RECV_COMPLETION", true);

    if (marks)
        return IR_OK;
    if (protocols && !allows_only_simple(protocols))
        ir_warn(&process->log,
                "NCCL_PROTO='%.100s' may allow LL or LL128, whose lines this fabric does not keep "
                "whole, and NCCL will not say which receives use them; data may be corrupted, so "
                "set NCCL_PROTO=simple",
                protocols);
    return set_unless_set(process, (const char *const[]){"NCCL_PROTO=simple", NULL},
                          "since this fabric does not keep LL's lines whole", why);
}

/*
 * NCCL 2.26 to 2.27.5, which use net v10, take a tuner from the network's library without opening
 * it again, and yet close it for each. Given a name, they open it. This one is our soname.
 */
static ir_status name_own_tuner(const struct ir_process *process, struct ir_cause *why)
{
    return set_unless_set(process,
                          (const char *const[]){"NCCL_TUNER_PLUGIN=libnccl-net-ironrail.so", NULL},
                          "so that NCCL closes this library no more often than it opens it", why);
}

ir_status ir_set_nccl_defaults(const struct ir_process *process, int version, struct ir_cause *why)
{
    ir_status status = process->whole_lines ? IR_OK : guard_lines(process, version, why);

    if (!status && !process->whole_lines)
        status = guard_sends(process, why);
    if (!status && version == 10)
        status = name_own_tuner(process, why);
    if (!status && process->instance)
        status = set_unless_set(process, process->instance->nccl_defaults,
                                "for this type of instance", why);
    return status;
}
