/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Lists of NICs in NCCL_SOCKET_IFNAME's syntax: name prefixes with commas between. A leading ^
 * turns the list into one of exclusions, and a leading = (after any ^) makes the names exact.
 */
#ifndef IR_PLATFORM_NIC_FILTER_H
#define IR_PLATFORM_NIC_FILTER_H

#include <stdbool.h>

#include "plugin/base/settings.h"

struct ir_nic_filter {
    bool excludes;
    unsigned count; /* 0 if there is no list */
    struct ir_nic_pattern {
        unsigned short start; /* in `text` */
        bool exact;
    } patterns[IR_SETTING_MAX / 2];
    char text[IR_SETTING_MAX];
};

/* False if it is not a list. An empty text is no list, which allows every NIC. */
bool ir_nic_filter_parse(const char *text, struct ir_nic_filter *filter);
bool ir_nic_filter_allows(const struct ir_nic_filter *filter, const char *name);

#endif
