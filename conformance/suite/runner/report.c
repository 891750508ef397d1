/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/runner/report.h"

#include <inttypes.h>
#include <string.h>

#include "conformance/cli/cli.h"

static const char *const verdict_words[] = {
    [VERDICT_PASSED] = "passed",
    [VERDICT_FAILED] = "failed",
    [VERDICT_SKIPPED] = "skipped",
};

/* Tells apart the runs of one case. */
static void describe_variant(const struct target *target, char *text, size_t room)
{
    const char *memory = target->gpu ? " GPU" : "";

    if (target->profile)
        snprintf(text, room, "v%d seed %" PRIu64 "%s", target->version, target->seed, memory);
    else if (target->version != NET_ANY_VERSION)
        snprintf(text, room, "v%d%s", target->version, memory);
    else
        snprintf(text, room, "any version");
}

static void print_line(const char *name, const char *variant, const struct outcome *outcome)
{
    static const char *const labels[] = {
        [VERDICT_PASSED] = "ok",
        [VERDICT_FAILED] = "FAIL",
        [VERDICT_SKIPPED] = "skip",
    };

    cli_progress_clear();
    printf("%-4s  %s (%s, %.2f s)\n", labels[outcome->verdict], name, variant, outcome->seconds);
    if (*outcome->reason)
        printf("      %s\n", outcome->reason);
    fflush(stdout);
}

void report_add(struct report *report, const struct target *target, const char *name,
                const struct outcome *outcome)
{
    bool passed = outcome->verdict == VERDICT_PASSED;
    char variant[64];

    report->passed += passed;
    report->failed += outcome->verdict == VERDICT_FAILED;
    report->skipped += outcome->verdict == VERDICT_SKIPPED;
    report->seconds += outcome->seconds;
    describe_variant(target, variant, sizeof(variant));
    if (!report->json && !(report->quiet && passed))
        print_line(name, variant, outcome);
    if (!report->json && !report->junit)
        return;

    if (!report->cases)
        report->cases = json_array();
    json_array_append_new(
        report->cases,
        json_pack("{ss si so* ss sf so* so*}", "name", name, "net_version", target->version, "seed",
                  target->profile ? json_integer((json_int_t)target->seed) : NULL, "result",
                  verdict_words[outcome->verdict], "seconds", outcome->seconds, "reason",
                  passed ? NULL : cli_json_text(outcome->reason), "observed",
                  passed && *outcome->reason ? cli_json_text(outcome->reason) : NULL));
}

/* XML has no way to write most control characters, and other bytes may not be UTF-8. */
static void write_attribute(FILE *out, const char *name, const char *value)
{
    fprintf(out, " %s=\"", name);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
        if (strchr("<>&\"'\t\n\r", *c))
            fprintf(out, "&#%d;", *c);
        else
            fputc(*c < ' ' || *c > '~' ? '?' : *c, out);
    }
    fputc('"', out);
}

static void write_junit_case(FILE *out, const json_t *entry, const char *subject)
{
    const json_t *seed = json_object_get(entry, "seed");
    const char *result = json_string_value(json_object_get(entry, "result"));
    const char *reason = json_string_value(json_object_get(entry, "reason"));

    fprintf(out, "  <testcase name=\"%s v%d", json_string_value(json_object_get(entry, "name")),
            (int)json_integer_value(json_object_get(entry, "net_version")));
    if (seed)
        fprintf(out, " seed %" JSON_INTEGER_FORMAT, json_integer_value(seed));
    fprintf(out, "\" time=\"%.3f\"", json_real_value(json_object_get(entry, "seconds")));
    write_attribute(out, "classname", subject);
    if (!reason) {
        fputs("/>\n", out);
        return;
    }
    fputs(strcmp(result, "failed") == 0 ? ">\n    <failure" : ">\n    <skipped", out);
    write_attribute(out, "message", reason);
    fputs("/>\n  </testcase>\n", out);
}

static bool write_junit(const struct report *report, const char *subject)
{
    FILE *out = report->junit;

    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite", out);
    write_attribute(out, "name", subject);
    fprintf(out, " tests=\"%u\" failures=\"%u\" errors=\"0\" skipped=\"%u\" time=\"%.3f\">\n",
            report->passed + report->failed + report->skipped, report->failed, report->skipped,
            report->seconds);
    for (size_t i = 0; i < json_array_size(report->cases); i++)
        write_junit_case(out, json_array_get(report->cases, i), subject);
    fputs("</testsuite>\n", out);

    bool written = !ferror(out);
    return fclose(out) == 0 && written;
}

bool report_finish(struct report *report, const struct target *target)
{
    char simulator[64];

    snprintf(simulator, sizeof(simulator), "simulated %s",
             target->machine   ? target->machine
             : target->profile ? target->profile
                               : "");
    const char *subject = target->profile ? simulator : target->library;
    bool written = !report->junit || write_junit(report, subject);

    cli_progress_clear();
    if (report->json)
        cli_print_json(json_pack("{so sO si si si}", "target", cli_json_text(subject), "cases",
                                 report->cases, "passed", report->passed, "failed", report->failed,
                                 "skipped", report->skipped));
    else
        printf("%u passed, %u failed, %u skipped\n", report->passed, report->failed,
               report->skipped);
    json_decref(report->cases);
    return written;
}
