/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/base/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "plugin/base/aws_settings.h"
#include "plugin/base/containers.h"
#include "plugin/base/environment.h"
#include "plugin/base/limits.h"
#include "plugin/base/quantity.h"
#include "plugin/base/text.h"

#define OWN_PREFIX "IRONRAIL_"

static bool parse_provider(const char *text, struct ir_settings *settings)
{
    if (strlen(text) >= sizeof(settings->provider))
        return false;
    for (size_t i = 0; text[i]; i++) {
        if (!isalnum((unsigned char)text[i]) && !strchr("_;-", text[i]))
            return false;
        settings->provider[i] = (char)tolower((unsigned char)text[i]);
    }
    return true;
}

static bool parse_rails(const char *text, struct ir_settings *settings)
{
    char *end;
    long rails = strtol(text, &end, 10);

    settings->rails = (unsigned)rails;
    return !*end && rails >= 1 && rails <= IR_MAX_RAILS;
}

static bool parse_timeout(const char *text, struct ir_settings *settings)
{
    settings->peer_timeout = IR_NEVER;
    return !strcasecmp(text, "never") || (ir_parse_duration(text, &settings->peer_timeout) &&
                                          settings->peer_timeout >= 10 * IR_MS);
}

static bool parse_tuner(const char *text, struct ir_settings *settings)
{
    settings->model = !strcasecmp(text, "model");
    return settings->model || !strcasecmp(text, "safe");
}

static bool parse_latency(const char *text, struct ir_settings *settings)
{
    uint64_t nanoseconds = 0;
    bool valid = ir_parse_decimal(text, strlen(text), IR_US, IR_SECOND, &nanoseconds);

    settings->latency_us = (float)nanoseconds / IR_US;
    return valid;
}

#define NIC_LIST "name prefixes with commas between; ^ in front excludes them, = makes them exact"

const struct ir_setting ir_setting_table[IR_SETTINGS] = {
    [IR_SET_PROVIDER] = {"IRONRAIL_PROVIDER", "the best that reaches other hosts",
                         "efa, tcp, shm or another libfabric provider's name",
                         "The libfabric provider", parse_provider},
    [IR_SET_NICS] = {"IRONRAIL_NICS", "on tcp NCCL_SOCKET_IFNAME, else the best kind of NIC",
                     NIC_LIST, "The NICs to use", NULL},
    [IR_SET_RAILS] = {"IRONRAIL_RAILS", "on efa the NICs nearest to each GPU, else 1",
                      "a whole number from 1 to 8",
                      "Rails in a device: distinct NICs first, repeated when they run short",
                      parse_rails},
    [IR_SET_PEER_TIMEOUT] = {"IRONRAIL_PEER_TIMEOUT", "30s",
                             "a time from 10ms to a year, such as 30s, 500ms, 2m or 1.5, or never",
                             "How long a call waits for a peer that does not answer",
                             parse_timeout},
    [IR_SET_FAULTS] =
        {"IRONRAIL_FAULTS", "no drill",
         "a fault script, or the path of a file that holds one; a long script needs a file",
         "A drill: faults to inject into this job", NULL},
    [IR_SET_TUNER] = {"IRONRAIL_TUNER", "safe",
                      "safe, to rule out only what is unsafe, or model, to choose by a cost model",
                      "What the tuner does; the same on every rank", parse_tuner},
    [IR_SET_LATENCY] = {"IRONRAIL_LATENCY", "the instance type's, or else the provider's",
                        "microseconds, from 0 to 1000000, such as 35 or 7.5",
                        "The latency given to NCCL and to the model; the same on every rank",
                        parse_latency},
    [IR_SET_METRICS_DIR] =
        {"IRONRAIL_METRICS_DIR", "no metrics", "a directory",
         "Where each process keeps its counters, for ironrail top and Prometheus", NULL},
    [IR_SET_FI_PROVIDER] = {"FI_PROVIDER", "every provider", "libfabric's provider list",
                            "Limits the providers to choose from", NULL},
    [IR_SET_SOCKET_IFNAME] = {"NCCL_SOCKET_IFNAME", "no limit", NIC_LIST,
                              "Stands in for IRONRAIL_NICS on tcp", NULL},
};

static int find_setting(const char *name, size_t length)
{
    for (int id = 0; id < IR_SETTINGS; id++)
        if (strlen(ir_setting_table[id].name) == length &&
            !memcmp(name, ir_setting_table[id].name, length))
            return id;
    return -1;
}

static void warn_unknown(const struct ir_log *log, const char *name, size_t length)
{
    char known[256] = "";

    for (int id = 0; id < IR_SETTINGS; id++)
        if (!strncmp(ir_setting_table[id].name, OWN_PREFIX, strlen(OWN_PREFIX)))
            ir_append(known, sizeof(known), "%s%s", *known ? ", " : "", ir_setting_table[id].name);
    ir_warn(log, "%.*s is not a setting and has no effect; the settings are %s",
            (int)ir_min(length, 100), name, known);
}

ir_status ir_setting_refuse(enum ir_setting_id id, const char *text, struct ir_cause *why)
{
    return ir_fail(why, IR_INVALID, "%s='%.100s' is not valid; expected %s",
                   ir_setting_table[id].name, text, ir_setting_table[id].allowed);
}

static ir_status take_value(int id, const char *value, struct ir_settings *settings,
                            struct ir_cause *why)
{
    const struct ir_setting *setting = &ir_setting_table[id];
    char copy[IR_SETTING_MAX];

    if (snprintf(copy, sizeof(copy), "%s", value) >= IR_SETTING_MAX)
        return ir_fail(why, IR_INVALID, "%s is longer than %d characters; expected %s",
                       setting->name, IR_SETTING_MAX - 1, setting->allowed);
    const char *text = ir_trim(copy);
    memcpy(settings->text[id], text, strlen(text) + 1);
    if (*text && setting->parse && !setting->parse(text, settings))
        return ir_setting_refuse(id, text, why);
    return IR_OK;
}

static ir_status take_aliases(char *const *environment, struct ir_settings *settings,
                              struct ir_cause *why)
{
    for (const struct ir_aws_alias *alias = ir_aws_aliases; alias->name; alias++) {
        char value[IR_SETTING_MAX + 1];

        if (*settings->text[alias->setting] ||
            !ir_aws_translate(alias, environment, value, sizeof(value)))
            continue;
        settings->alias[alias->setting] = alias->name;
        ir_status status = take_value(alias->setting, value, settings, why);
        if (status) {
            ir_cause_prefix(why, "%s stands for %s", alias->name,
                            ir_setting_table[alias->setting].name);
            return status;
        }
    }
    return IR_OK;
}

ir_status ir_settings_read(char *const *environment, const struct ir_log *log,
                           struct ir_settings *settings, struct ir_cause *why)
{
    memset(settings, 0, sizeof(*settings));
    settings->rails = 1;
    parse_timeout(ir_setting_table[IR_SET_PEER_TIMEOUT].unset, settings);

    for (size_t i = 0; environment && environment[i]; i++) {
        const char *entry = environment[i];
        size_t length = strcspn(entry, "=");
        int id = find_setting(entry, length);

        if (id >= 0 && entry[length]) {
            /* A launcher may pass a name twice. getenv gives the first, to libfabric and NCCL. */
            ir_status status =
                take_value(id, ir_environment_find(environment, entry), settings, why);
            if (status)
                return status;
        } else if (!strncasecmp(entry, OWN_PREFIX, strlen(OWN_PREFIX))) {
            warn_unknown(log, entry, length);
        }
    }
    return take_aliases(environment, settings, why);
}
