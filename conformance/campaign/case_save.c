/* SPDX-License-Identifier: Apache-2.0 */
/* Writes a case with one line for each rank, stream and fault. */
#include <errno.h>
#include <inttypes.h>

#include "conformance/campaign/case_file.h"
#include "conformance/campaign/fields.h"
#include "conformance/cli/cli.h"

static json_t *time_to_json(uint64_t time)
{
    if (time == IR_NEVER)
        return json_string("never");
    if (time % IR_SECOND == 0)
        return json_sprintf("%llus", time / IR_SECOND);
    if (time % IR_MS == 0)
        return json_sprintf("%llums", time / IR_MS);
    if (time % IR_US == 0)
        return json_sprintf("%lluus", time / IR_US);
    return json_sprintf("%llu.%03lluus", time / IR_US, time % IR_US);
}

static json_t *value_to_json(const struct field *field, uint64_t value)
{
    switch (field->kind) {
    case FIELD_FLAG:
        return json_boolean(value);
    case FIELD_TIME:
        return time_to_json(value);
    case FIELD_WORD:
        return json_string(field->words[value]);
    default:
        return json_integer((json_int_t)value);
    }
}

static json_t *record_to_json(const struct field *fields, const void *record)
{
    json_t *object = json_object();

    for (const struct field *field = fields; field->name; field++)
        if (field->fixed || field_value(field, record) != field->plain)
            json_object_set_new(object, field->name,
                                value_to_json(field, field_value(field, record)));
    return object;
}

static void put(FILE *file, const char *before, json_t *value)
{
    fputs(before, file);
    json_dumpf(value, file, JSON_ENCODE_ANY);
    json_decref(value);
}

static const char *item_start(size_t index)
{
    return index ? ",\n    " : "\n    ";
}

static void put_case(FILE *file, const struct scenario *scenario, const char *about)
{
    put(file, "{\n  \"format\": ", json_integer(CASE_FORMAT));
    put(file, ",\n  \"about\": ", cli_json_text(about));
    put(file, ",\n  \"settings\": ", record_to_json(settings_fields, &scenario->settings));
    if (scenario->sabotage.count)
        put(file, ",\n  \"sabotage\": ", record_to_json(sabotage_fields, &scenario->sabotage));
    fputs(",\n  \"ranks\": [", file);
    for (size_t i = 0; i < scenario->rank_count; i++)
        put(file, item_start(i), record_to_json(rank_fields, &scenario->ranks[i]));
    fputs("\n  ],\n  \"streams\": [", file);
    for (size_t i = 0; i < scenario->stream_count; i++)
        put(file, item_start(i), record_to_json(stream_fields, &scenario->streams[i]));
    fputs("\n  ],\n  \"faults\": [", file);
    for (size_t i = 0; i < scenario->script.count; i++) {
        struct ir_fault_text line = ir_fault_format(&scenario->script.faults[i]);
        put(file, item_start(i), json_string(line.text));
    }
    fputs("\n  ]\n}\n", file);
}

ir_status case_save(const char *path, const struct scenario *scenario, const char *about,
                    struct ir_cause *why)
{
    FILE *file = fopen(path, "we");

    if (file) {
        put_case(file, scenario, about);
        bool written = !ferror(file);
        if (!fclose(file) && written)
            return IR_OK;
    }
    return ir_fail(why, IR_INVALID, "cannot write %s: %s", path, strerror(errno));
}
