/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/cli/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "plugin/abi/metrics.h"
#include "plugin/base/containers.h"

#define UPDATED "updated_timestamp_seconds"

double cli_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

const char *cli_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

json_t *cli_find(const json_t *array, const char *key, const char *text)
{
    json_t *member;
    size_t i;

    json_array_foreach(array, i, member)
        if (!strcmp(cli_text(member, key), text))
            return member;
    return NULL;
}

/* Unescapes in place, up to the closing quote, and returns what follows it or NULL. */
static char *read_quoted(char *from)
{
    char *to = from;

    for (; *from != '"'; from++) {
        from += *from == '\\';
        if (!*from)
            return NULL;
        /* The plugin writes no control character, but a terminal must be safe from any file. */
        bool control = (unsigned char)*from < ' ' || *from == '\177' ||
                       (*from == '\302' && (unsigned char)from[1] < 0xa0);
        *to++ = (char)(control ? '?' : *from);
    }
    *to = '\0';
    return from + 1;
}

/* Reads `a="b",c="d"} 1` into `labels`. Gives the value, or NULL if that is not what it is. */
static json_t *read_sample(char *at, json_t *labels)
{
    for (char *text; at && (text = strstr(at, "=\""));) {
        const char *name = at + (*at == ',');
        *text = '\0';
        at = read_quoted(text + 2);
        if (at)
            json_object_set_new(labels, name, cli_json_text(text + 2));
    }
    if (!at || *at != '}')
        return NULL;
    return strchr(at, '.') ? json_real(strtod(at + 1, NULL))
                           : json_integer(strtoll(at + 1, NULL, 10));
}

static json_t *member_object(json_t *parent, const char *key)
{
    if (!json_object_get(parent, key))
        json_object_set_new(parent, key, json_object());
    return json_object_get(parent, key);
}

/* Until the file has been read, rails and links are kept by "device/number". */
static json_t *row_of(json_t *process, const char *kind, json_t *labels)
{
    char id[64];

    snprintf(id, sizeof(id), "%s/%s", cli_text(labels, "device"), cli_text(labels, kind));
    json_object_set_new(labels, "id", cli_json_text(id));
    json_object_del(labels, "process");
    json_object_del(labels, "run");
    return member_object(member_object(process, kind), id);
}

static void read_line(char *line, json_t *process)
{
    char kind[8], name[64];
    int start = 0;

    if (sscanf(line, "ironrail_%7[a-z]_%63[a-z_]{%n", kind, name, &start) != 2 || !start)
        return;
    json_t *labels = json_object(), *value = read_sample(line + start, labels);
    json_t *row = !value                     ? NULL
                  : !strcmp(kind, "process") ? process
                                             : row_of(process, kind, labels);

    if (json_object_get(labels, "awaits"))
        json_object_set_new(member_object(row, name), cli_text(labels, "awaits"), value);
    else
        json_object_set_new(row, name, value);
    json_object_del(labels, "awaits");
    json_object_update(row, labels);
    json_decref(labels);
}

static void add_rates(json_t *row, const json_t *old, double seconds)
{
    static const char *const rates[][2] = {{"sent_bytes_total", "sent_bytes_per_second"},
                                           {"received_bytes_total", "received_bytes_per_second"}};

    for (size_t i = 0; i < IR_COUNT(rates); i++) {
        double bytes = cli_number(row, rates[i][0]) - cli_number(old, rates[i][0]);
        json_object_set_new(row, rates[i][1], json_integer((json_int_t)(bytes / seconds)));
    }
}

static void list_rows(json_t *process, const json_t *old, const char *kind, const char *plural)
{
    double seconds = cli_number(process, UPDATED) - cli_number(old, UPDATED);
    json_t *rows = json_array(), *row;
    const char *id;

    json_object_foreach(json_object_get(process, kind), id, row) {
        if (old && seconds > 0)
            add_rates(row, cli_find(json_object_get(old, plural), "id", id), seconds);
        json_array_append(rows, row);
    }
    json_object_del(process, kind);
    json_object_set_new(process, plural, rows);
}

/* NULL if the file has just gone, or is not one of the plugin's. */
static json_t *read_process(int directory, const char *name, const json_t *before)
{
    int fd = openat(directory, name, O_RDONLY | O_NONBLOCK);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    char line[4096];

    if (!file)
        return NULL;
    json_t *process = json_object();
    while (fgets(line, sizeof(line), file))
        read_line(line, process);
    fclose(file);

    json_t *old = cli_find(before, "run", cli_text(process, "run"));
    double updated = cli_number(process, UPDATED);
    if (updated <= 0 || updated == cli_number(old, UPDATED)) {
        json_decref(process);
        return updated > 0 ? json_incref(old) : NULL;
    }
    list_rows(process, old, "rail", "rails");
    list_rows(process, old, "link", "links");
    return process;
}

static bool comes_before(const json_t *a, const json_t *b)
{
    int order = strverscmp(cli_text(a, "rank"), cli_text(b, "rank"));

    return (order ? order : strverscmp(cli_text(a, "process"), cli_text(b, "process"))) < 0;
}

json_t *cli_read_processes(const char *directory, const json_t *before)
{
    DIR *entries = opendir(directory);
    const struct dirent *entry;

    if (!entries)
        return NULL;
    json_t *processes = json_array();
    while ((entry = readdir(entries))) {
        if (fnmatch(IR_METRICS_FILES, entry->d_name, 0))
            continue;
        json_t *process = read_process(dirfd(entries), entry->d_name, before);
        size_t place = json_array_size(processes);
        while (place && comes_before(process, json_array_get(processes, place - 1)))
            place--;
        json_array_insert_new(processes, place, process);
    }
    closedir(entries);
    return processes;
}
