/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/cli/cli.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

const char *cli_sibling(const char *name)
{
    static char path[2 * PATH_MAX];
    char self[PATH_MAX];

    if (!realpath("/proc/self/exe", self))
        return name;
    const char *directory = dirname(self);
    /* The stand-ins are installed out of the loader's sight. */
    const char *installed = strcmp(name, CLI_OWN_PLUGIN) ? BIN_TO_LIB "/ironrail" : BIN_TO_LIB;
    snprintf(path, sizeof(path), "%s/%s", directory, name);
    if (access(path, F_OK) != 0)
        snprintf(path, sizeof(path), "%s/%s/%s", directory, installed, name);
    return path;
}

void cli_error(const char *format, ...)
{
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    cli_progress_clear();
    fprintf(stderr, "ironrail: %s\n", message);
}

void cli_progress(const char *format, ...)
{
    char line[80];
    va_list arguments;

    if (!isatty(STDERR_FILENO))
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r\033[K%s", line);
}

void cli_progress_clear(void)
{
    cli_progress("%s", "");
}

bool cli_parse_count(const char *option, const char *text, long least, long most, long *value)
{
    char *end;

    errno = 0;
    long number = strtol(text, &end, 10);
    if (errno || end == text || end[strspn(end, " \t")] || number < least || number > most) {
        cli_error("%s '%s': expected a whole number from %ld to %ld", option, text, least, most);
        return false;
    }
    *value = number;
    return true;
}

bool cli_parse_seeds(const char *text, bool range, uint64_t *first, uint64_t *last)
{
    const char *option = range ? "--seeds" : "--seed";
    const char *dots = range ? strstr(text, "..") : strchr(text, '\0');
    char start[64];
    long from, to;

    if (!dots) {
        cli_error("--seeds '%s': expected a range such as 1..100", text);
        return false;
    }
    snprintf(start, sizeof(start), "%.*s", (int)(dots - text), text);
    if (!cli_parse_count(option, start, 0, LONG_MAX, &from) ||
        !cli_parse_count(option, range ? dots + 2 : text, from, LONG_MAX, &to))
        return false;
    *first = (uint64_t)from;
    *last = (uint64_t)to;
    return true;
}

json_t *cli_json_text(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;

    char *plain = strdup(text);
    for (char *c = plain; c && *c; c++)
        if (*c & 0x80)
            *c = '?';
    string = json_string(plain);
    free(plain);
    return string;
}

void cli_print_json(json_t *document)
{
    cli_progress_clear();
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(document);
}

pid_t cli_fork(void)
{
    pid_t parent = getpid();

    fflush(NULL);
    pid_t child = fork();
    /* The parent may have ended before the request was made. */
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
        _exit(CLI_FAILED);
    return child;
}
