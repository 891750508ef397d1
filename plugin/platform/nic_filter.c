/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/platform/nic_filter.h"

#include <stdio.h>
#include <string.h>

#include "plugin/base/text.h"

static bool skip_mark(char **text, char mark)
{
    *text = ir_trim(*text);
    if (**text != mark)
        return false;
    *text = ir_trim(*text + 1);
    return true;
}

bool ir_nic_filter_parse(const char *text, struct ir_nic_filter *filter)
{
    char *rest = filter->text;

    filter->count = 0;
    snprintf(filter->text, sizeof(filter->text), "%s", text);
    filter->excludes = skip_mark(&rest, '^');
    bool all_exact = skip_mark(&rest, '=');

    for (char *item; (item = strsep(&rest, ","));) {
        /* People repeat the marks on each item. That is clear, unless it mixes in and out. */
        if (skip_mark(&item, '^') && !filter->excludes)
            return false;
        bool exact = skip_mark(&item, '=') || all_exact;
        item[strcspn(item, ":")] = '\0'; /* NCCL takes a port here, and ignores it too */
        item = ir_trim(item);
        if (item[strcspn(item, " \t^=")])
            return false;
        if (*item)
            filter->patterns[filter->count++] = (struct ir_nic_pattern){
                .start = (unsigned short)(item - filter->text), .exact = exact};
    }
    return filter->count || !*text;
}

bool ir_nic_filter_allows(const struct ir_nic_filter *filter, const char *name)
{
    for (unsigned i = 0; i < filter->count; i++) {
        const char *pattern = filter->text + filter->patterns[i].start;
        if (!strncmp(name, pattern, strlen(pattern) + filter->patterns[i].exact))
            return !filter->excludes;
    }
    return filter->excludes || !filter->count;
}
