/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The input is an environment, with one variable on each line and a NUL for a line end in a value.
 * Settings that are taken must be in range and mean what their text says, and then `init` is run.
 */
#include "plugin/base/settings.h"

#include "conformance/fuzz/pair.h"
#include "plugin/base/environment.h"
#include "plugin/base/quantity.h"
#include "plugin/platform/nic_filter.h"

enum {
    MOST_VARIABLES = 16
};

static const struct ir_log no_log;

/* Each gets a block of its own, so that reading past its end is caught. */
static void split(const uint8_t *data, size_t size, char **environment)
{
    for (size_t count = 0, at = 0; at < size && count < MOST_VARIABLES; count++) {
        const uint8_t *end = memchr(data + at, '\n', size - at);
        size_t length = end ? (size_t)(end - data) - at : size - at;
        char *entry = environment[count] = calloc(length + 1, 1);

        require(entry, "out of memory");
        for (size_t i = 0; i < length; i++)
            entry[i] = (char)(data[at + i] ? data[at + i] : '\n');
        at += length + 1;
    }
}

/* `ironrail info` shows each text, so typing those must give the same settings. */
static void check_round_trip(const struct ir_settings *settings)
{
    static char entries[IR_SETTINGS][2 * IR_SETTING_MAX];
    static struct ir_settings again;
    char *environment[IR_SETTINGS + 1] = {NULL};
    struct ir_cause why;

    for (int id = 0; id < IR_SETTINGS; id++) {
        environment[id] = entries[id];
        snprintf(entries[id], sizeof(entries[id]), "%s=%s", ir_setting_table[id].name,
                 settings->text[id]);
    }
    require(!ir_settings_read(environment, &no_log, &again, &why), "%s", why.text);
    require(!strcmp(again.provider, settings->provider) && again.rails == settings->rails &&
                again.peer_timeout == settings->peer_timeout && again.model == settings->model &&
                again.latency_us == settings->latency_us,
            "a setting is not what its text says");
}

static void check_ranges(const struct ir_settings *settings)
{
    uint64_t timeout = settings->peer_timeout;

    require(settings->rails >= 1 && settings->rails <= IR_MAX_RAILS &&
                (timeout == IR_NEVER || (timeout >= 10 * IR_MS && timeout <= IR_YEAR)) &&
                settings->latency_us >= 0 && settings->latency_us <= 1e6,
            "a setting is out of range");
}

/* libfabric and NCCL read some of the same variables, with getenv. */
static void check_against_getenv(char *const *environment, const struct ir_settings *settings)
{
    for (int id = 0; id < IR_SETTINGS; id++) {
        const char *value = ir_environment_find(environment, ir_setting_table[id].name);

        require(settings->alias[id] || strstr(value ? value : "", settings->text[id]),
                "%s is not what getenv gives", ir_setting_table[id].name);
    }
}

static void check_nic_list(const char *text)
{
    static struct ir_nic_filter filter;

    if (!ir_nic_filter_parse(text, &filter))
        return;
    require(filter.count <= IR_COUNT(filter.patterns), "too many patterns");
    for (unsigned i = 0; i < ir_min(filter.count, 4); i++) {
        const char *name = filter.text + filter.patterns[i].start;

        require(*name && strstr(text, name) &&
                    ir_nic_filter_allows(&filter, name) != filter.excludes,
                "the list does not act on '%s'", name);
    }
}

/* Otherwise init would take it for a path, and open whatever is there. */
static bool is_script(const char *text)
{
    struct ir_script script;
    struct ir_cause why;

    if (*text == '/' || ir_script_parse(text, strlen(text), &script, &why))
        return false;
    ir_script_free(&script);
    return true;
}

static void run_init(char **environment, const char *provider)
{
    struct net net = {.version = NET_NEWEST, .table = sim_table(NET_NEWEST)};
    void *context;

    sim_start(sim_find_profile(provider) ? provider : "tcp", 1, 1, MOST_RAILS);
    for (size_t i = MOST_VARIABLES; i--;) { /* so that the first of a name prevails */
        char *value = environment[i] ? strchr(environment[i], '=') : NULL;

        if (value) {
            *value++ = '\0';
            sim_setenv(0, environment[i], value);
        }
    }
    if (!net_init(&net, 1, log_one_line, &context))
        require(!net_finalize(&net, context), "finalize failed");
    require(!sim_census(0).allocations, "init or finalize leaks");
    sim_stop();
    require(!sim_violation(), "%s", sim_violation());
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct ir_settings settings;
    char *environment[MOST_VARIABLES + 1] = {NULL};
    struct ir_cause why = {""};

    split(data, size, environment);
    if (ir_settings_read(environment, &no_log, &settings, &why)) {
        require(strstr(why.text, "; expected "), "'%s' does not say what is allowed", why.text);
    } else {
        check_ranges(&settings);
        check_round_trip(&settings);
        check_against_getenv(environment, &settings);
        check_nic_list(settings.text[IR_SET_NICS]);
        check_nic_list(settings.text[IR_SET_SOCKET_IFNAME]);
        if (is_script(settings.text[IR_SET_FAULTS]))
            run_init(environment, settings.provider);
    }
    for (size_t i = 0; i < MOST_VARIABLES; i++)
        free(environment[i]);
    return 0;
}
