/* SPDX-License-Identifier: Apache-2.0 */
/* Reads a case. Whatever it does not know is an error, or a typo would test something else. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "conformance/campaign/case_file.h"
#include "conformance/campaign/fields.h"
#include "conformance/cli/cli.h"
#include "plugin/base/quantity.h"
#include "plugin/base/text.h"

static bool read_word(const struct field *field, const char *text, uint64_t *value)
{
    for (*value = 0; field->words[*value]; ++*value)
        if (!strcasecmp(text, field->words[*value]))
            return true;
    return false;
}

static bool read_value(const struct field *field, const json_t *json, uint64_t *value)
{
    const char *text = json_string_value(json);

    switch (field->kind) {
    case FIELD_FLAG:
        *value = json_is_true(json);
        return json_is_boolean(json);
    case FIELD_WORD:
        return text && read_word(field, text, value);
    case FIELD_TIME:
        *value = IR_NEVER;
        if (!text || (strcmp(text, "never") != 0 && !ir_parse_duration(text, value)))
            return false;
        break;
    default:
        *value = (uint64_t)json_integer_value(json);
        if (!json_is_integer(json))
            return false;
    }
    return *value >= field->least && *value <= field->most;
}

static ir_status refuse_value(const struct field *field, struct ir_cause *why)
{
    ir_cause_set(why, "`%s`: expected ", field->name);
    if (field->kind == FIELD_COUNT)
        ir_append(why->text, sizeof(why->text), "a whole number from %" PRIu64 " to %" PRIu64,
                  field->least, field->most);
    else if (field->kind == FIELD_TIME)
        ir_append(why->text, sizeof(why->text), "a time such as \"2ms\", from %g s to %g s",
                  (double)field->least / IR_SECOND,
                  (double)ir_min(field->most, IR_YEAR) / IR_SECOND);
    else if (field->kind == FIELD_FLAG)
        ir_append(why->text, sizeof(why->text), "true or false");
    for (size_t i = 0; field->words && field->words[i]; i++)
        ir_append(why->text, sizeof(why->text), "%s\"%s\"", i ? ", " : "one of ", field->words[i]);
    return IR_INVALID;
}

static ir_status read_record(const struct field *fields, json_t *object, void *record,
                             struct ir_cause *why)
{
    if (!json_is_object(object))
        return ir_fail(why, IR_INVALID, "expected an object");
    for (const struct field *field = fields; field->name; field++) {
        const json_t *json = json_object_get(object, field->name);
        *field_in(field, record) = field->plain;
        if (json && !read_value(field, json, field_in(field, record)))
            return refuse_value(field, why);
        json_object_del(object, field->name);
    }
    if (json_object_size(object))
        return ir_fail(why, IR_INVALID, "`%.60s` is not a known key",
                       json_object_iter_key(json_object_iter(object)));
    return IR_OK;
}

static ir_status add_rank(json_t *json, struct scenario *scenario, struct ir_cause *why)
{
    struct rank_plan rank = {0};
    ir_status status = read_record(rank_fields, json, &rank, why);

    scenario_add_rank(scenario, rank);
    return status;
}

static ir_status add_stream(json_t *json, struct scenario *scenario, struct ir_cause *why)
{
    struct stream_plan stream = {0};
    ir_status status = read_record(stream_fields, json, &stream, why);

    scenario_add_stream(scenario, stream);
    return status;
}

static ir_status add_fault(json_t *json, struct scenario *scenario, struct ir_cause *why)
{
    struct ir_script script;

    if (!json_is_string(json))
        return ir_fail(why, IR_INVALID, "expected a line of the fault language");
    if (ir_script_parse(json_string_value(json), json_string_length(json), &script, why))
        return IR_INVALID;
    for (size_t i = 0; i < script.count; i++)
        scenario_add_fault(scenario, script.faults[i]);
    ir_script_free(&script);
    return IR_OK;
}

typedef ir_status adder(json_t *json, struct scenario *scenario, struct ir_cause *why);

static ir_status add_each(const json_t *array, const char *noun, size_t most, adder *add,
                          struct scenario *scenario, struct ir_cause *why)
{
    if (array && (!json_is_array(array) || json_array_size(array) > most))
        return ir_fail(why, IR_INVALID, "`%ss`: expected a list of at most %zu", noun, most);
    for (size_t i = 0; i < json_array_size(array); i++)
        if (add(json_array_get(array, i), scenario, why)) {
            ir_cause_prefix(why, "%s %zu", noun, i);
            return IR_INVALID;
        }
    return IR_OK;
}

static ir_status read_part(const char *name, const struct field *fields, json_t *object,
                           void *record, struct ir_cause *why)
{
    ir_status status = object ? read_record(fields, object, record, why) : IR_OK;

    if (status)
        ir_cause_prefix(why, "%s", name);
    return status;
}

static ir_status read_case(json_t *root, struct scenario *scenario, struct ir_cause *why)
{
    json_t *settings, *ranks, *streams, *faults = NULL, *sabotage = NULL, *ignored;
    json_int_t format = json_integer_value(json_object_get(root, "format"));
    json_error_t error;

    if (format != CASE_FORMAT)
        return ir_fail(why, IR_INVALID,
                       "expected `\"format\": %d`, the one that this release reads", CASE_FORMAT);
    if (json_unpack_ex(root, &error, JSON_STRICT, "{so s?o so s?o so so s?o}", "format", &ignored,
                       "about", &ignored, "settings", &settings, "sabotage", &sabotage, "ranks",
                       &ranks, "streams", &streams, "faults", &faults))
        return ir_fail(why, IR_INVALID, "%s", error.text);
    if (read_part("settings", settings_fields, settings, &scenario->settings, why) ||
        read_part("sabotage", sabotage_fields, sabotage, &scenario->sabotage, why) ||
        add_each(ranks, "rank", SCENARIO_MAX_RANKS, add_rank, scenario, why) ||
        add_each(streams, "stream", SCENARIO_MAX_STREAMS, add_stream, scenario, why) ||
        add_each(faults, "fault", IR_SCRIPT_MAX_FAULTS, add_fault, scenario, why))
        return IR_INVALID;
    return scenario_check(scenario, why);
}

static ir_status parse_case(const char *text, size_t length, struct scenario *scenario,
                            struct ir_cause *why)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t skip = strncmp(text, byte_order_mark, 3) ? 0 : 3;
    json_error_t error;

    if (length > CASE_MAX_BYTES)
        return ir_fail(why, IR_INVALID, "it is past the limit of %d MiB", CASE_MAX_BYTES >> 20);

    json_t *root = json_loadb(text + skip, length - skip, JSON_REJECT_DUPLICATES, &error);
    if (!root)
        return ir_fail(why, IR_INVALID, "line %d: expected JSON in UTF-8: %s", error.line,
                       error.text);
    ir_status status = read_case(root, scenario, why);
    json_decref(root);
    return status;
}

ir_status case_load(const char *path, struct scenario *scenario, struct ir_cause *why)
{
    char *text = campaign_alloc(CASE_MAX_BYTES + 1, 1);
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(text, 1, CASE_MAX_BYTES + 1, file) : 0;

    *scenario = (struct scenario){0};
    ir_status status = file && !ferror(file) ? parse_case(text, length, scenario, why)
                                             : ir_fail(why, IR_INVALID, "%s", strerror(errno));
    if (file)
        fclose(file);
    free(text);
    if (status) {
        scenario_free(scenario);
        ir_cause_prefix(why, "%s", path);
    }
    return status;
}
