/* SPDX-License-Identifier: Apache-2.0 */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "conformance/campaign/case_file.h"
#include "conformance/campaign/sources.h"

static int is_case(const struct dirent *entry)
{
    return !fnmatch("*.json", entry->d_name, FNM_PERIOD);
}

static char *join_path(const char *directory, const char *name)
{
    size_t room = strlen(directory) + strlen(name) + 2;
    char *path = campaign_alloc(room, 1);

    snprintf(path, room, "%s%s%s", directory, *name ? "/" : "", name);
    return path;
}

ir_status cases_load(const char *path, struct cases *cases, struct ir_cause *why)
{
    struct dirent **entries = NULL;
    int found = scandir(path, &entries, is_case, alphasort);
    ir_status status = IR_OK;

    if (found < 0 && errno != ENOTDIR)
        return ir_fail(why, IR_INVALID, "%s: %s", path, strerror(errno));
    cases->count = found < 0 ? 1 : (size_t)found;
    cases->paths = campaign_alloc(cases->count, sizeof(*cases->paths));
    cases->scenarios = campaign_alloc(cases->count, sizeof(*cases->scenarios));
    for (size_t i = 0; i < cases->count; i++) {
        cases->paths[i] = join_path(path, entries ? entries[i]->d_name : "");
        if (entries)
            free(entries[i]);
        if (!status)
            status = case_load(cases->paths[i], &cases->scenarios[i], why);
    }
    free(entries);
    return found ? status : ir_fail(why, IR_INVALID, "%s: it holds no *.json file", path);
}

void cases_free(struct cases *cases)
{
    for (size_t i = 0; i < cases->count; i++) {
        free(cases->paths[i]);
        scenario_free(&cases->scenarios[i]);
    }
    free(cases->paths);
    free(cases->scenarios);
}

static struct scenario make(const struct batch *batch, uint64_t index)
{
    const struct cases *cases = batch->source;

    return scenario_copy(&cases->scenarios[index]);
}

static void put_name(const struct batch *batch, uint64_t index, FILE *out)
{
    const struct cases *cases = batch->source;
    const char *name = basename(cases->paths[index]), *dot = strrchr(name, '.');

    fwrite(name, 1, dot ? (size_t)(dot - name) : strlen(name), out);
}

static void put_options(const struct batch *batch, uint64_t index, FILE *out)
{
    const struct cases *cases = batch->source;

    fputs(" --case", out);
    put_shell_word(out, cases->paths[index]);
}

void run_cases_from_files(struct campaign *campaign, const struct cases *cases)
{
    campaign_run(campaign, &(struct batch){cases->count, make, cases},
                 &(struct naming){put_name, put_options});
}
