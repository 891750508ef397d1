/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/warnings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "conformance/suite/harness/stage.h"

enum {
    WARNINGS_KEPT = 64,
};

static struct warning {
    unsigned readers; /* a bit for each rank that is yet to forget it */
    char text[WARNING_BYTES];
} kept[WARNINGS_KEPT];
static size_t total;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static unsigned own_bits(void)
{
    return this_rank ? 1U << this_rank->id : ~0U;
}

void warnings_logger(int level, unsigned long subsystems, const char *file, int line,
                     const char *format, ...)
{
    struct warning warning = {.readers = own_bits()};
    va_list arguments;

    (void)subsystems, (void)file, (void)line;
    va_start(arguments, format);
    vsnprintf(warning.text, sizeof(warning.text), format, arguments);
    va_end(arguments);
    if (stage.target.verbose)
        fprintf(stderr, "rank %c %s %s\n", this_rank ? '0' + this_rank->id : '?',
                level == NCCL_LOG_WARN ? "WARN" : "INFO", warning.text);
    if (level != NCCL_LOG_WARN)
        return;
    pthread_mutex_lock(&lock);
    kept[total++ % WARNINGS_KEPT] = warning;
    pthread_mutex_unlock(&lock);
}

void warnings_forget(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < WARNINGS_KEPT; i++)
        kept[i].readers &= ~own_bits();
    pthread_mutex_unlock(&lock);
}

static bool has_all(const char *text, const char *const *words)
{
    for (; *words; words++)
        if (!strstr(text, *words))
            return false;
    return true;
}

/* Counts the warnings that have all the words, and copies out the latest of them. */
static unsigned search(const char *const *words, char *latest)
{
    unsigned found = 0;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < WARNINGS_KEPT; i++) {
        const struct warning *warning = &kept[(total + i) % WARNINGS_KEPT];
        if (!(warning->readers & own_bits()) || !has_all(warning->text, words))
            continue;
        found++;
        if (latest)
            memcpy(latest, warning->text, WARNING_BYTES);
    }
    pthread_mutex_unlock(&lock);
    return found;
}

bool warnings_latest(char text[WARNING_BYTES])
{
    return search((const char *const[]){NULL}, text) > 0;
}

unsigned warnings_containing(const char *word)
{
    return search((const char *const[]){word, NULL}, NULL);
}

void expect_refusal_at(const char *file, int line, const char *call, nccl_result result,
                       nccl_result expected, const char *const *words)
{
    char list[256] = "";

    expect_result_at(file, line, call, result, expected);
    if (search(words, NULL)) {
        warnings_forget();
        return;
    }
    for (size_t used = 0; *words; words++, used = strlen(list))
        snprintf(list + used, sizeof(list) - used, " '%s'", *words);
    case_fail_at(file, line, "%s failed without a warning that has%s", call, list);
}
