/* SPDX-License-Identifier: Apache-2.0 */
/* The one table of settings. It feeds the parser, `ironrail info` and the manual. */
#ifndef IR_BASE_SETTINGS_H
#define IR_BASE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "plugin/base/log.h"

enum ir_setting_id {
    IR_SET_PROVIDER,
    IR_SET_NICS,
    IR_SET_RAILS,
    IR_SET_PEER_TIMEOUT,
    IR_SET_FAULTS,
    IR_SET_TUNER,
    IR_SET_LATENCY,
    IR_SET_METRICS_DIR,
    IR_SET_FI_PROVIDER,
    IR_SET_SOCKET_IFNAME,
    IR_SETTINGS,
};

enum {
    IR_SETTING_MAX = 1024
};

struct ir_settings {
    char text[IR_SETTINGS][IR_SETTING_MAX]; /* as typed, trimmed; empty if unset */
    char provider[64];                      /* in lower case; empty if unset */
    unsigned rails;
    uint64_t peer_timeout;
    bool model;
    float latency_us;
    const char *alias[IR_SETTINGS]; /* aws-ofi-nccl's variable that gave the text, or NULL */
};

struct ir_setting {
    const char *name;
    const char *unset;   /* the default: a value if `parse` takes it, otherwise words */
    const char *allowed; /* completes "expected ..." */
    const char *help;
    bool (*parse)(const char *text, struct ir_settings *settings); /* NULL for plain text */
};

extern const struct ir_setting ir_setting_table[IR_SETTINGS];

/* Reads an environment of NAME=value strings, and warns of IRONRAIL_* names that it lacks. */
ir_status ir_settings_read(char *const *environment, const struct ir_log *log,
                           struct ir_settings *settings, struct ir_cause *why);

/* Says that a value is wrong, and what is allowed. */
ir_status ir_setting_refuse(enum ir_setting_id id, const char *text, struct ir_cause *why);

#endif
