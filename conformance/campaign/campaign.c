/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/campaign/campaign.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "conformance/campaign/case_file.h"
#include "conformance/campaign/shrink.h"
#include "conformance/cli/cli.h"

enum {
    REPLAY_EVERY = 16,
    CASES_FOR_AN_ORACLE = 3, /* further failures of that oracle are only listed */
    LOG_PERIOD_SECONDS = 30, /* between lines of progress, where there is no terminal */
    TEXT_ROOM = 3 * PATH_MAX,
};

struct failure {
    uint64_t index;
    struct verdict verdict;
};

struct round {
    struct campaign *campaign;
    const struct batch *batch;
    const struct naming *naming;
    uint64_t heard;
    time_t shown_at;
    struct failure first; /* the lowest, when the first failure ends the campaign */
};

/* One failure, as the user is told of it. Texts that do not apply are empty. */
struct report {
    char name[NAME_MAX], replay[TEXT_ROOM], path[PATH_MAX], replay_case[TEXT_ROOM];
    struct verdict shrunk;
};

static void put_quoted(FILE *out, const char *word)
{
    static const char harmless[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./";
    bool quoted = !*word || word[strspn(word, harmless)];

    fputs(quoted ? "'" : "", out);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", out);
        else
            fputc(*word, out);
    fputs(quoted ? "'" : "", out);
}

void put_shell_word(FILE *out, const char *word)
{
    fputc(' ', out);
    put_quoted(out, word);
}

static FILE *open_text(char *text, size_t room)
{
    FILE *out = fmemopen(text, room - 1, "w");

    if (out)
        return out;
    cli_error("out of memory");
    exit(CLI_FAILED);
}

static FILE *open_command(const struct campaign *campaign, char *text)
{
    FILE *out = open_text(text, TEXT_ROOM);

    for (char **entry = environ; campaign->machine && *entry; entry++)
        if (!strncmp(*entry, "SIM_EFA_", strlen("SIM_EFA_")) && strchr(*entry, '=')) {
            const char *value = strchr(*entry, '=') + 1;
            fprintf(out, " %.*s", (int)(value - *entry), *entry);
            put_quoted(out, value);
        }
    put_shell_word(out, campaign->program);
    fputs(" sim", out);
    if (campaign->machine)
        fprintf(out, " --machine %s", campaign->machine);
    return out;
}

static void save_case(const struct round *round, uint64_t index, struct report *report)
{
    struct campaign *campaign = round->campaign;
    struct scenario scenario = round->batch->make(round->batch, index);
    char about[sizeof(report->shrunk.reason) + 32];
    struct ir_cause why;

    if (campaign->shrink)
        shrink(&scenario, &report->shrunk, shrink_by_running);
    snprintf(report->path, sizeof(report->path), "%s/failure-%s.json", campaign->directory,
             report->name);
    snprintf(about, sizeof(about), "%s: %s", oracle_name(report->shrunk.broken),
             report->shrunk.reason);
    if (case_save(report->path, &scenario, about, &why)) {
        cli_error("%s", why.text);
        *report->path = '\0';
    } else {
        FILE *out = open_command(campaign, report->replay_case);
        fputs(" --case", out);
        put_shell_word(out, report->path);
        fclose(out);
    }
    scenario_free(&scenario);
}

static void print_failure(const struct report *report, const struct verdict *verdict)
{
    cli_progress_clear();
    printf("FAIL %s: %s (%s) at %.6f s: %s\n", report->name, oracle_name(verdict->broken),
           oracle_subject(verdict->broken), (double)verdict->time / IR_SECOND, verdict->reason);
    if (*report->replay)
        printf("  replay:%s\n", report->replay);
    fflush(stdout);
}

static json_t *text_or_null(const char *text)
{
    return *text ? cli_json_text(text + (*text == ' ')) : json_null();
}

static void report_failure(const struct round *round, const struct failure *failure)
{
    struct campaign *campaign = round->campaign;
    const struct verdict *verdict = &failure->verdict;
    struct report report = {.shrunk = *verdict};
    FILE *out = open_text(report.name, sizeof(report.name));

    round->naming->name(round->batch, failure->index, out);
    fclose(out);
    if (round->naming->options) {
        out = open_command(campaign, report.replay);
        round->naming->options(round->batch, failure->index, out);
        fclose(out);
    }
    if (!campaign->json)
        print_failure(&report, verdict);
    if ((campaign->shrink || !*report.replay) &&
        campaign->saved[verdict->broken]++ < CASES_FOR_AN_ORACLE)
        save_case(round, failure->index, &report);
    cli_progress_clear();
    if (!campaign->json && *report.path)
        printf("  %s:%s\n", campaign->shrink ? "shrunk" : "replay", report.replay_case);
    json_array_append_new(
        campaign->failures,
        json_pack("{so ss sf so so so}", "name", cli_json_text(report.name), "oracle",
                  oracle_name(verdict->broken), "seconds", (double)verdict->time / IR_SECOND,
                  "reason", cli_json_text(verdict->reason), "replay",
                  text_or_null(*report.replay ? report.replay : report.replay_case), "case",
                  *report.path ? cli_json_text(report.path) : json_null()));
}

static void add_up(struct verdict *sum, const struct verdict *verdict)
{
    sum->digest += verdict->digest;
    sum->time += verdict->time;
    sum->messages += verdict->messages;
    sum->bytes += verdict->bytes;
    sum->errors += verdict->errors;
    sum->fences += verdict->fences;
    sum->warnings += verdict->warnings;
}

static void show_progress(struct round *round)
{
    time_t now = time(NULL);
    bool terminal = isatty(STDERR_FILENO);
    char line[80];

    if (now < round->shown_at + (terminal ? 1 : LOG_PERIOD_SECONDS))
        return;
    round->shown_at = now;
    snprintf(line, sizeof(line), "%" PRIu64 " of %" PRIu64 " runs, %" PRIu64 " failed",
             round->heard, round->batch->count, round->campaign->failed);
    if (terminal)
        cli_progress("%s", line);
    else
        fprintf(stderr, "%s\n", line);
}

static bool hear(void *listener, uint64_t index, const struct verdict *verdict)
{
    struct round *round = listener;
    struct campaign *campaign = round->campaign;

    round->heard++;
    add_up(&campaign->sum, verdict);
    ++*(verdict->broken ? &campaign->failed : &campaign->passed);
    show_progress(round);
    if (!verdict->broken)
        return true;
    if (campaign->keep_going)
        report_failure(round, &(struct failure){index, *verdict});
    else if (index < round->first.index)
        round->first = (struct failure){index, *verdict};
    return campaign->keep_going;
}

void campaign_run(struct campaign *campaign, const struct batch *batch, const struct naming *naming)
{
    struct round round = {campaign, batch, naming, .shown_at = time(NULL),
                          .first.index = UINT64_MAX};
    struct crew crew = {campaign->workers, REPLAY_EVERY, campaign->witness, hear, &round};

    if (!campaign->failures)
        campaign->failures = json_array();
    if (campaign->keep_going || !campaign->failed)
        crew_run(&crew, batch);
    campaign->skipped += batch->count - round.heard;
    if (round.first.verdict.broken)
        report_failure(&round, &round.first);
}

int campaign_finish(struct campaign *campaign)
{
    const struct verdict *sum = &campaign->sum;
    double seconds = (double)sum->time / IR_SECOND;
    char digest[17];

    snprintf(digest, sizeof(digest), "%016" PRIx64, sum->digest);
    cli_progress_clear();
    if (campaign->json) {
        cli_print_json(
            json_pack("{sI sI sI ss sf sI sI sI sI sI sO}", "passed", (json_int_t)campaign->passed,
                      "failed", (json_int_t)campaign->failed, "skipped",
                      (json_int_t)campaign->skipped, "digest", digest, "virtual_seconds", seconds,
                      "messages", (json_int_t)sum->messages, "bytes", (json_int_t)sum->bytes,
                      "errors", (json_int_t)sum->errors, "fences", (json_int_t)sum->fences,
                      "warnings", (json_int_t)sum->warnings, "failures", campaign->failures));
    } else {
        printf("%" PRIu64 " messages in %.3f s of virtual time, %" PRIu64 " fences, %" PRIu64
               " warnings, %" PRIu64 " permitted errors, digest %s\n",
               sum->messages, seconds, sum->fences, sum->warnings, sum->errors, digest);
        printf("%" PRIu64 " passed, %" PRIu64 " failed, %" PRIu64 " skipped\n", campaign->passed,
               campaign->failed, campaign->skipped);
    }
    json_decref(campaign->failures);
    return campaign->failed ? CLI_FAILED : CLI_OK;
}
