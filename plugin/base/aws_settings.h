/* SPDX-License-Identifier: Apache-2.0 */
/* What becomes of aws-ofi-nccl's variables, in launch scripts that were written for it. */
#ifndef IR_BASE_AWS_SETTINGS_H
#define IR_BASE_AWS_SETTINGS_H

#include "plugin/base/settings.h"

/* A variable that stands in for one of our settings while that is unset. */
struct ir_aws_alias {
    const char *name;
    enum ir_setting_id setting;
    const char *prefix;    /* goes in front of the value */
    const char *neutral;   /* the value that asks for nothing, or NULL */
    const char *from, *to; /* a word to translate, or NULL */
};

struct ir_aws_relic {
    const char *names;  /* without OFI_NCCL_, each followed by a space */
    const char *reason; /* why they have no effect */
};

/* Each ends with a row of zeros. */
extern const struct ir_aws_alias ir_aws_aliases[];
extern const struct ir_aws_relic ir_aws_relics[];

/* Writes the value that the alias gives its setting. False if it gives none. */
bool ir_aws_translate(const struct ir_aws_alias *alias, char *const *environment, char *value,
                      size_t size);

/* Logs one line for each OFI_NCCL_* variable: what it stands for, or a warning of no effect. */
void ir_aws_report(char *const *environment, const struct ir_settings *settings,
                   const struct ir_log *log);

#endif
