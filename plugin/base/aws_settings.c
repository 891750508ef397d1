/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/aws_settings.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "plugin/base/containers.h"
#include "plugin/base/environment.h"
#include "plugin/base/text.h"

#define PREFIX "OFI_NCCL_"

const struct ir_aws_alias ir_aws_aliases[] = {
    {PREFIX "FORCE_NUM_RAILS", IR_SET_RAILS, "", .neutral = "0"},
    {PREFIX "EXCLUDE_TCP_IF", IR_SET_NICS, "^=", .neutral = NULL},
    {PREFIX "NET_LATENCY", IR_SET_LATENCY, "", .neutral = NULL},
    {PREFIX "TUNER_TYPE", IR_SET_TUNER, "", .neutral = "Region", .from = "Internal", .to = "safe"},
    {0},
};

const struct ir_aws_relic ir_aws_relics[] = {
    {"PROTOCOL DISABLE_NATIVE_RDMA_CHECK EARLY_COMPLETION DISABLE_CLOSE_MESSAGE PROGRESS_MODEL "
     "USE_LOW_LATENCY_TC ",
     "Ironrail has one protocol, which it fits to the provider"},
    {"EAGER_MAX_SIZE MIN_STRIPE_SIZE SCHED_MAX_SMALL_RR_SIZE RR_CTRL_MSG ",
     "Ironrail chooses how a message uses the rails"},
    {"CQ_READ_COUNT CQ_SIZE CM_NUM_RX_BUFFERS RDMA_MIN_POSTED_EAGER_BUFFERS "
     "RDMA_MAX_POSTED_EAGER_BUFFERS RDMA_MIN_POSTED_CONTROL_BUFFERS "
     "RDMA_MAX_POSTED_CONTROL_BUFFERS RDMA_MIN_POSTED_BOUNCE_BUFFERS "
     "RDMA_MAX_POSTED_BOUNCE_BUFFERS ENDPOINT_PER_COMM ",
     "Ironrail sizes its own endpoints and queues"},
    {"MR_KEY_SIZE MR_CACHE_DISABLE ", "Ironrail manages its own registrations and keys"},
    {"DISABLE_DMABUF DISABLE_GDR_REQUIRED_CHECK ",
     "Ironrail tries dmabuf, then peer memory, and runs without either"},
    {"GDR_FLUSH_DISABLE CUDA_FLUSH_ENABLE ", "Ironrail flushes whenever NCCL asks"},
    {"NIC_DUP_CONNS SKIP_NICS_WITHOUT_ACCEL_AT_SAME_PCI_LEVEL USE_IPV6_TCP ",
     "IRONRAIL_NICS and IRONRAIL_RAILS shape the devices"},
    {"PLATFORM FORCE_PRODUCT_NAME ", "Ironrail reads the instance type from sysfs"},
    {"TUNER_NUM_CHANNELS TUNER_NET_LATENCY TUNER_NET_COMP_OVERHEAD ",
     "Ironrail's model takes the instance table and IRONRAIL_LATENCY"},
    {"ABORT_ON_ERROR ", "Ironrail gives every error to NCCL, and never aborts"},
    {"GIN_CQ_PROCESS_MAX_ITER GDAKI_EFA_HW_COUNTER ", "Ironrail has no GIN plugin"},
    {"ERRORCHECK_MUTEX ", "Ironrail has no such debugging aid"},
    {"NVTX_TRACE_DIMENSION ", "NVTX is a build option of Ironrail, with no settings"},
    {0},
};

bool ir_aws_translate(const struct ir_aws_alias *alias, char *const *environment, char *value,
                      size_t size)
{
    const char *found = ir_environment_find(environment, alias->name);
    char copy[2 * IR_SETTING_MAX];

    snprintf(copy, sizeof(copy), "%s", found ? found : "");
    const char *text = ir_trim(copy);
    if (!*text || (alias->neutral && !strcasecmp(text, alias->neutral)))
        return false;
    *value = '\0';
    ir_append(value, size, "%s%s", alias->prefix,
              alias->from && !strcasecmp(text, alias->from) ? alias->to : text);
    return true;
}

static void report_alias(const struct ir_aws_alias *alias, char *const *environment,
                         const struct ir_settings *settings, const struct ir_log *log)
{
    const char *own = ir_setting_table[alias->setting].name;
    const char *in_force = settings->text[alias->setting];

    if (settings->alias[alias->setting])
        ir_info(log, "%s stands for %s=%.200s", alias->name, own, in_force);
    else if (*in_force)
        ir_warn(log, "%s has no effect: %s is set", alias->name, own);
    else
        ir_warn(log, "%s has no effect: '%.100s' leaves %s as it is when unset", alias->name,
                ir_environment_find(environment, alias->name), own);
}

static const char *find_reason(const char *name, size_t length)
{
    for (const struct ir_aws_relic *relic = ir_aws_relics; relic->names; relic++)
        for (const char *at = relic->names; *at; at = strchr(at, ' ') + 1)
            if (strcspn(at, " ") == length && !memcmp(at, name, length))
                return relic->reason;
    return "Ironrail does not know it";
}

void ir_aws_report(char *const *environment, const struct ir_settings *settings,
                   const struct ir_log *log)
{
    for (char *const *entry = environment; entry && *entry; entry++) {
        const struct ir_aws_alias *alias = ir_aws_aliases;
        size_t length = strcspn(*entry, "=");

        if (strncmp(*entry, PREFIX, strlen(PREFIX)) != 0 || !(*entry)[length])
            continue;
        while (alias->name && !ir_environment_find((char *[]){*entry, NULL}, alias->name))
            alias++;
        if (alias->name)
            report_alias(alias, environment, settings, log);
        else
            ir_warn(log, "%.*s has no effect: %s", (int)ir_min(length, 100), *entry,
                    find_reason(*entry + strlen(PREFIX), length - strlen(PREFIX)));
    }
}
