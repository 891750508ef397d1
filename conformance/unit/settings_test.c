/* SPDX-License-Identifier: Apache-2.0 */
/* The settings' parsers, and that the manual says what the table does. */
#include <stdio.h>
#include <stdlib.h>

#include "conformance/unit/unit.h"
#include "plugin/base/limits.h"
#include "plugin/base/settings.h"
#include "plugin/fabric/ofi/defaults.h"

static const struct {
    const char *text;
    uint64_t nanoseconds; /* 0 if it must be refused */
} timeouts[] = {
    {"30", 30 * IR_SECOND},
    {"1.5s", 1500 * IR_MS},
    {" 500 ms ", 500 * IR_MS},
    {"2m", 120 * IR_SECOND},
    {"2 MIN", 120 * IR_SECOND},
    {".25", 250 * IR_MS},
    {"1h\r", 3600 * IR_SECOND},
    {"Never", IR_NEVER},
    {"", 30 * IR_SECOND},
    {"10ms", 10 * IR_MS},
    {"9ms", 0},
    {"0", 0},
    {"-1", 0},
    {"2x", 0},
    {"1,5s", 0},
    {"1.2.3", 0},
    {"s", 0},
    {".", 0},
    {"inf", 0},
    {"nan", 0},
    {"0x10", 0},
    {"1e3", 0},
    {"1s 2s", 0},
    {"18446744073709551616", 0},
};

static char last_warning[1024];

static void keep_warning(const struct ir_log *log, enum ir_level level, const char *file, int line,
                         const char *text)
{
    (void)log, (void)level, (void)file, (void)line;
    snprintf(last_warning, sizeof(last_warning), "%s", text);
}

static ir_status read_one(const char *name, const char *value, struct ir_settings *settings,
                          struct ir_cause *why)
{
    char entry[4 * IR_SETTING_MAX];

    snprintf(entry, sizeof(entry), "%s=%s", name, value);
    return ir_settings_read((char *[]){entry, NULL}, &(struct ir_log){keep_warning}, settings, why);
}

START_TEST(timeout_is_read_as_typed_or_refused_by_name)
{
    struct ir_settings settings;
    struct ir_cause why;
    ir_status status = read_one("IRONRAIL_PEER_TIMEOUT", timeouts[_i].text, &settings, &why);

    if (timeouts[_i].nanoseconds) {
        ck_assert_int_eq(status, IR_OK);
        ck_assert_uint_eq(settings.peer_timeout, timeouts[_i].nanoseconds);
    } else {
        ck_assert_int_eq(status, IR_INVALID);
        ck_assert(strstr(why.text, "IRONRAIL_PEER_TIMEOUT") && strstr(why.text, "500ms"));
    }
}
END_TEST

START_TEST(name_given_twice_has_the_value_that_getenv_gives)
{
    char *environment[] = {"IRONRAIL_PROVIDER=efa-direct",
                           "IRONRAIL_PROVIDER=tcp",
                           "IRONRAIL_RAILS=2",
                           "IRONRAIL_RAILS=",
                           "IRONRAIL_TUNER=",
                           "IRONRAIL_TUNER=neither",
                           NULL};
    struct ir_settings settings;
    struct ir_cause why;

    require(!ir_settings_read(environment, &(struct ir_log){0}, &settings, &why), "%s", why.text);
    ck_assert_str_eq(settings.provider, "efa-direct");
    ck_assert_str_eq(settings.text[IR_SET_RAILS], "2");
    ck_assert_str_eq(settings.text[IR_SET_TUNER], "");
}
END_TEST

START_TEST(overlong_value_is_refused_and_not_cut_short)
{
    char value[2 * IR_SETTING_MAX] = "";
    struct ir_settings settings;
    struct ir_cause why;

    memset(value, 'e', IR_SETTING_MAX);
    ck_assert_int_eq(read_one("IRONRAIL_NICS", value, &settings, &why), IR_INVALID);
    ck_assert_ptr_nonnull(strstr(why.text, "IRONRAIL_NICS is longer than 1023"));
}
END_TEST

START_TEST(unknown_name_is_warned_of_as_one_line_of_text)
{
    struct ir_settings settings;
    struct ir_cause why;

    ck_assert_int_eq(read_one("IRONRAIL_%s\nX", "2", &settings, &why), IR_OK);
    ck_assert_ptr_nonnull(strstr(last_warning, "IRONRAIL_%s?X is not a setting"));
    ck_assert_int_eq(read_one("ironrail_rails", "2", &settings, &why), IR_OK);
    ck_assert_ptr_nonnull(strstr(last_warning, "ironrail_rails is not a setting"));
    ck_assert_uint_eq(settings.rails, 1);
}
END_TEST

START_TEST(defaults_lent_to_libfabric_leave_no_trace_and_undo_nothing)
{
    struct ir_environment_change loan;
    struct ir_cause why;

    setenv("FI_PROVIDER", "TCP", 1);
    setenv("FI_OFI_RXM_MSG_RX_SIZE", "7", 1);
    setenv("OLD", "before", 1);
    unsetenv("FI_TCP_MAX_RX_SIZE");
    ck_assert_int_eq(ir_ofi_lend_defaults(&loan, &why), IR_OK);
    ck_assert_pstr_eq(getenv("FI_TCP_MAX_RX_SIZE"), "256");
    if (_i) /* as another thread of the host might */
        setenv(_i == 1 ? "OLD" : _i == 2 ? "NEW" : "FI_TCP_MAX_RX_SIZE", "meanwhile", 1);
    ir_environment_take_back(&loan);

    ck_assert_pstr_eq(getenv("FI_TCP_MAX_RX_SIZE"), _i == 3 ? "meanwhile" : NULL);
    ck_assert_pstr_eq(getenv("FI_OFI_RXM_MSG_RX_SIZE"), "7");
    ck_assert_pstr_eq(getenv("OLD"), _i == 1 ? "meanwhile" : "before");
    ck_assert_pstr_eq(getenv("NEW"), _i == 2 ? "meanwhile" : NULL);
}
END_TEST

START_TEST(manual_has_the_row_that_the_table_gives)
{
    const struct ir_setting *setting = &ir_setting_table[_i];
    char row[1024], line[1024];
    bool found = false;
    FILE *manual = fopen(SETTINGS_MANUAL, "r");

    ck_assert_ptr_nonnull(manual);
    snprintf(row, sizeof(row), "| `%s` | %s | %s | %s |\n", setting->name, setting->help,
             setting->allowed, setting->unset);
    while (!found && fgets(line, sizeof(line), manual))
        found = !strcmp(line, row);
    fclose(manual);
    ck_assert_msg(found, "docs/settings.md lacks this row: %s", row);
}
END_TEST

void add_settings_tests(TCase *tests)
{
    tcase_add_loop_test(tests, timeout_is_read_as_typed_or_refused_by_name, 0, IR_COUNT(timeouts));
    tcase_add_test(tests, name_given_twice_has_the_value_that_getenv_gives);
    tcase_add_test(tests, overlong_value_is_refused_and_not_cut_short);
    tcase_add_test(tests, unknown_name_is_warned_of_as_one_line_of_text);
    tcase_add_loop_test(tests, defaults_lent_to_libfabric_leave_no_trace_and_undo_nothing, 0, 4);
    tcase_add_loop_test(tests, manual_has_the_row_that_the_table_gives, 0, IR_SETTINGS);
}
