/* SPDX-License-Identifier: Apache-2.0 */
/* The figures are nominal, or those that aws-ofi-nccl uses. None was measured with Ironrail. */
#include "plugin/platform/instance.h"

#include <string.h>

#define LARGE_BUFFERS "NCCL_BUFFSIZE=8388608", "NCCL_P2P_NET_CHUNKSIZE=524288"
#define SINCE_HOPPER                                                                               \
    LARGE_BUFFERS, "NCCL_NVLSTREE_MAX_CHUNKSIZE=524288", "NCCL_NVLS_CHUNKSIZE=524288",             \
        "NCCL_NET_FORCE_FLUSH=0"

static const char *const none[] = {NULL};
static const char *const large_buffers[] = {LARGE_BUFFERS, NULL};
static const char *const since_hopper[] = {SINCE_HOPPER, NULL};
/* With two GPUs and two devices on a switch, each GPU keeps to one device. */
static const char *const shared_switch[] = {SINCE_HOPPER, "NCCL_NETDEVS_POLICY=max:1", NULL};

/* The first row that matches holds. */
static const struct ir_instance instances[] = {
    {"p3dn.", 150, .gpus = 8, .nics = 1, .network_gbps = 100, .nvlink_gbps = 1200,
     .nccl_defaults = none},
    {"p4d.", 75, .gpus = 8, .nics = 4, .network_gbps = 400, .nvlink_gbps = 2400,
     .nccl_defaults = large_buffers, .hides_switches = true},
    {"p4de.", 75, .gpus = 8, .nics = 4, .network_gbps = 400, .nvlink_gbps = 2400,
     .nccl_defaults = large_buffers, .hides_switches = true},
    {"p5.4xlarge", 75, .gpus = 1, .nics = 1, .network_gbps = 100, .nccl_defaults = none},
    {"p5.", 75, .gpus = 8, .nics = 32, .network_gbps = 3200, .nvlink_gbps = 3600,
     .nccl_defaults = since_hopper},
    {"p5e.", 75, .gpus = 8, .nics = 32, .network_gbps = 3200, .nvlink_gbps = 3600,
     .nccl_defaults = since_hopper},
    {"p5en.", 35, .nic_mbps = 200000, .gpus = 8, .nics = 16, .network_gbps = 3200,
     .nvlink_gbps = 3600, .whole_lines = true, .nccl_defaults = shared_switch},
    {"p6-b200.", 35, .gpus = 8, .nics = 8, .network_gbps = 3200, .nvlink_gbps = 7200,
     .nccl_defaults = shared_switch},
    {"p6", 35, .nccl_defaults = since_hopper},
    {"p7", 35, .nccl_defaults = since_hopper},
    {"g5.48xlarge", 75, .gpus = 8, .nics = 1, .network_gbps = 100, .nccl_defaults = none,
     .node1_slots = 1U << 0x15 | 0xfU << 0x1a},
    {"g7e.", 35, .nccl_defaults = large_buffers},
    {NULL, 75, .nccl_defaults = none},
};

const struct ir_instance *ir_instance_named(const char *product_name)
{
    const struct ir_instance *instance = instances;

    while (instance->type && strncmp(product_name, instance->type, strlen(instance->type)) != 0)
        instance++;
    return instance;
}
