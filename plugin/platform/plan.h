/* SPDX-License-Identifier: Apache-2.0 */
/* Which NICs make which devices. */
#ifndef IR_PLATFORM_PLAN_H
#define IR_PLATFORM_PLAN_H

#include "plugin/base/settings.h"
#include "plugin/fabric/fabric.h"
#include "plugin/platform/machine.h"

enum {
    IR_NO_ID = -1
};

struct ir_planned_device {
    char name[IR_PATH_MAX]; /* no two are equal: NCCL uses it as a key */
    char pci_path[IR_PATH_MAX];
    unsigned mbps;
    unsigned rails;    /* with the standbys */
    unsigned standbys; /* a set of rails: other devices' NICs, used only when its own have failed */
    size_t nics[IR_MAX_RAILS]; /* in the fabric's list */
    unsigned member_count;
    int members[IR_MAX_RAILS];  /* the devices that were fused into it, or itself */
    uint64_t guid;              /* devices with the same one share their bandwidth */
    int rail_id, plane_id;      /* as NCCL means them, or IR_NO_ID */
    const struct ir_part *part; /* its first NIC, or NULL if the machine does not show that */
    unsigned lanes;             /* of its own NICs' PCI links together */
};

struct ir_plan {
    int physical; /* the fused ones follow these */
    int count;
    unsigned most_rails; /* of a physical device */
    struct ir_planned_device devices[IR_MAX_DEVICES];
};

/*
 * Sets left_out[i] to the reason why NIC i is not used, or to NULL if it is. That is done even if
 * none is left, which is an error.
 */
ir_status ir_choose_nics(const struct ir_fabric_caps *caps, const struct ir_nic *nics, size_t count,
                         const struct ir_settings *settings, const char **left_out,
                         struct ir_cause *why);

/* What there is to make devices of. */
struct ir_stock {
    const struct ir_nic *nics;
    size_t count;
    const char *const *left_out;
    const struct ir_machine *machine; /* or NULL, unless the NICs are an instance's own */
    bool whole_lines;
};

/* Whether LL and LL128 are safe. `machine` may be NULL. */
bool ir_lines_stay_whole(const struct ir_fabric_caps *caps, const struct ir_machine *machine);

/* Groups the chosen NICs by IRONRAIL_RAILS, or if that is unset and there is a machine, by GPU. */
ir_status ir_plan_devices(const struct ir_stock *stock, const struct ir_settings *settings,
                          struct ir_plan *plan, struct ir_cause *why);

/* The microseconds that NCCL is told a message takes. `machine` may be NULL. */
float ir_plan_latency(const struct ir_fabric_caps *caps, const struct ir_machine *machine,
                      const struct ir_settings *settings);

/* Adds a device that stripes over the own rails of physical ones, unless it is there already. */
ir_status ir_plan_fuse(struct ir_plan *plan, const int *members, int count, int *device,
                       struct ir_cause *why);

#endif
