/* SPDX-License-Identifier: Apache-2.0 */
/* Each of aws-ofi-nccl's variables applies or is reported, as the manual says. */
#include <stdio.h>

#include "conformance/unit/unit.h"
#include "plugin/base/aws_settings.h"
#include "plugin/base/text.h"

static char warnings[2048];

static void keep_warning(const struct ir_log *log, enum ir_level level, const char *file, int line,
                         const char *text)
{
    (void)log, (void)file, (void)line;
    if (level == IR_WARN)
        ir_append(warnings, sizeof(warnings), "%s\n", text);
}

static ir_status read_two(const char *first, const char *second, struct ir_settings *settings,
                          struct ir_cause *why)
{
    char *environment[] = {(char *)first, (char *)second, NULL};
    struct ir_log log = {keep_warning};
    ir_status status = ir_settings_read(environment, &log, settings, why);

    *warnings = '\0';
    if (!status)
        ir_aws_report(environment, settings, &log);
    return status;
}

static const struct {
    const char *first, *second;
    enum ir_setting_id setting;
    const char *text, *warning;
} cases[] = {
    {"OFI_NCCL_FORCE_NUM_RAILS= 4 ", NULL, IR_SET_RAILS, "4", ""},
    {"OFI_NCCL_EXCLUDE_TCP_IF=lo,docker0", NULL, IR_SET_NICS, "^=lo,docker0", ""},
    {"OFI_NCCL_NET_LATENCY=0.0", NULL, IR_SET_LATENCY, "0.0", ""},
    {"OFI_NCCL_TUNER_TYPE=Model", NULL, IR_SET_TUNER, "Model", ""},
    {"OFI_NCCL_TUNER_TYPE=INTERNAL", "IRONRAIL_TUNER=", IR_SET_TUNER, "safe", ""},
    {"OFI_NCCL_TUNER_TYPE=region", NULL, IR_SET_TUNER, "",
     "OFI_NCCL_TUNER_TYPE has no effect: 'region' leaves IRONRAIL_TUNER as it is when unset\n"},
    {"OFI_NCCL_FORCE_NUM_RAILS=0", NULL, IR_SET_RAILS, "",
     "OFI_NCCL_FORCE_NUM_RAILS has no effect: '0' leaves IRONRAIL_RAILS as it is when unset\n"},
    {"OFI_NCCL_FORCE_NUM_RAILS=x", "IRONRAIL_RAILS=2", IR_SET_RAILS, "2",
     "OFI_NCCL_FORCE_NUM_RAILS has no effect: IRONRAIL_RAILS is set\n"},
    {"IRONRAIL_RAILS=2", "OFI_NCCL_FORCE_NUM_RAILS=4", IR_SET_RAILS, "2",
     "OFI_NCCL_FORCE_NUM_RAILS has no effect: IRONRAIL_RAILS is set\n"},
    {"OFI_NCCL_CQ\n%s=1", "OFI_NCCL_BARE", IR_SET_RAILS, "",
     "OFI_NCCL_CQ?%s has no effect: Ironrail does not know it\n"},
    {"OFI_NCCL_CQ=1", NULL, IR_SET_RAILS, "",
     "OFI_NCCL_CQ has no effect: Ironrail does not know it\n"},
};

START_TEST(an_alias_gives_its_setting_unless_that_is_set)
{
    struct ir_settings settings;
    struct ir_cause why;

    ck_assert_int_eq(read_two(cases[_i].first, cases[_i].second, &settings, &why), IR_OK);
    ck_assert_str_eq(settings.text[cases[_i].setting], cases[_i].text);
    ck_assert_str_eq(warnings, cases[_i].warning);
}
END_TEST

static const char *const refused[] = {
    "OFI_NCCL_FORCE_NUM_RAILS=16",
    "OFI_NCCL_NET_LATENCY=-1",
    "OFI_NCCL_TUNER_TYPE=best",
    "IRONRAIL_LATENCY=35us",
    "IRONRAIL_LATENCY=nan",
    "IRONRAIL_LATENCY=1000001",
    "IRONRAIL_TUNER=1",
};

START_TEST(a_wrong_value_is_refused_by_the_name_that_was_typed)
{
    struct ir_settings settings;
    struct ir_cause why;

    ck_assert_int_eq(read_two(refused[_i], NULL, &settings, &why), IR_INVALID);
    ck_assert_mem_eq(why.text, refused[_i], strcspn(refused[_i], "="));
}
END_TEST

static void expect_row(const char *name, const char *fate)
{
    FILE *manual = fopen(AWS_MANUAL, "r");
    char quoted[128], line[1024];
    bool found = false;

    ck_assert_ptr_nonnull(manual);
    snprintf(quoted, sizeof(quoted), "`%s`", name);
    while (!found && fgets(line, sizeof(line), manual))
        found = strstr(line, quoted) && strstr(line, fate);
    fclose(manual);
    ck_assert_msg(found, "docs/aws-ofi-nccl.md has no row with %s and '%s'", quoted, fate);
}

START_TEST(the_log_and_the_manual_give_each_variables_fate)
{
    struct ir_settings settings;
    struct ir_cause why;

    for (const struct ir_aws_alias *alias = ir_aws_aliases; alias->name; alias++)
        expect_row(alias->name, ir_setting_table[alias->setting].name);
    for (const struct ir_aws_relic *relic = ir_aws_relics; relic->names; relic++)
        for (const char *at = relic->names; *at; at = strchr(at, ' ') + 1) {
            char name[64], entry[128], warning[256];

            snprintf(name, sizeof(name), "%.*s", (int)strcspn(at, " "), at);
            snprintf(entry, sizeof(entry), "OFI_NCCL_%s=1", name);
            snprintf(warning, sizeof(warning), "OFI_NCCL_%s has no effect: %s\n", name,
                     relic->reason);
            ck_assert_int_eq(read_two(entry, NULL, &settings, &why), IR_OK);
            ck_assert_str_eq(warnings, warning);
            expect_row(name, relic->reason);
        }
}
END_TEST

void add_aws_settings_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_alias_gives_its_setting_unless_that_is_set, 0, IR_COUNT(cases));
    tcase_add_loop_test(tests, a_wrong_value_is_refused_by_the_name_that_was_typed, 0,
                        IR_COUNT(refused));
    tcase_add_test(tests, the_log_and_the_manual_give_each_variables_fate);
}
