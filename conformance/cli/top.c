/* SPDX-License-Identifier: Apache-2.0 */
/* `ironrail top`: a running job's rails, and whom each rank is waiting for. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "conformance/cli/processes.h"
#include "plugin/base/containers.h"
#include "plugin/base/text.h"

#define VARIABLE "IRONRAIL_METRICS_DIR"
#define ADVICE                                                                                     \
    "Start the job with " VARIABLE "=DIR on every rank, and give top the same variable or "        \
    "--dir DIR"
#define COLUMNS "%-6s %-18s %-8s %9s %9s %7s %6s %9s  %s\n"

enum {
    STALE_SECONDS = 5,
    LOOK_US = 100000,
    LOOKS_FOR_RATES = 25,
};

struct phrase {
    char text[400];
};

static struct phrase phrase(const char *format, ...) IR_PRINTF(1);
static struct phrase phrase(const char *format, ...)
{
    struct phrase made;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(made.text, sizeof(made.text), format, arguments);
    va_end(arguments);
    return made;
}

static double age_of(const json_t *object, const char *key)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9 - cli_number(object, key);
}

static bool is_stale(const json_t *process)
{
    return age_of(process, "updated_timestamp_seconds") > STALE_SECONDS;
}

static struct phrase name_time(double seconds)
{
    return seconds < 120    ? phrase("%.0f s", seconds > 0 ? seconds : 0)
           : seconds < 7200 ? phrase("%.0f min", seconds / 60)
                            : phrase("%.0f h", seconds / 3600);
}

/* By its rank too, if its file is here. */
static struct phrase name_process(const json_t *process, const char *name)
{
    const char *rank = cli_text(process, "rank");

    return *rank ? phrase("rank %s (%s)", rank, name) : phrase("%s", name);
}

static struct phrase name_rate(const json_t *rail, const char *key)
{
    return json_object_get(rail, key) ? phrase("%.1f", cli_number(rail, key) / 1e6) : phrase("-");
}

static const char *state_of(const json_t *rail)
{
    if (cli_number(rail, "up") == 0)
        return "DOWN";
    if (cli_number(rail, "lanes_down") > 0)
        return "degraded";
    if (cli_number(rail, "lanes_up") > 0)
        return "up";
    return cli_number(rail, "lanes_silent") > 0 ? "silent" : "unused";
}

static void print_rail(FILE *out, const json_t *rail)
{
    double failovers = cli_number(rail, "failovers_total");
    struct phrase ago = name_time(age_of(rail, "last_failover_timestamp_seconds"));

    fprintf(out, COLUMNS, cli_text(rail, "id"), cli_text(rail, "nic"), state_of(rail),
            name_rate(rail, "sent_bytes_per_second").text,
            name_rate(rail, "received_bytes_per_second").text,
            phrase("%.0f", cli_number(rail, "resends_total")).text,
            phrase("%.0f", cli_number(rail, "fences_total")).text, phrase("%.0f", failovers).text,
            failovers > 0 ? phrase("%s ago", ago.text).text : "never");
}

static void print_link(FILE *out, const json_t *link, const json_t *processes)
{
    static const char *const needs[][2] = {
        {"connect", "to answer a connect"},
        {"send", "to send"},
        {"receive", "to post a receive"},
        {"delivery", "to complete a message that is under way"},
        {"flush", "to have its data flushed, by a NIC here"},
    };
    const char *name = cli_text(link, "peer");
    const json_t *peer = cli_find(processes, "process", name);
    struct phrase who = name_process(peer, name);
    bool silent = cli_number(link, "up") == 0;

    for (size_t i = 0; i < IR_COUNT(needs); i++) {
        double seconds = cli_number(json_object_get(link, "wait_seconds"), needs[i][0]);
        if (seconds > 0)
            fprintf(out, "  has waited %s for %s %s\n", name_time(seconds).text, who.text,
                    needs[i][1]);
    }
    if (silent)
        fprintf(out, "  %s answers on no rail\n", who.text);
    else if (cli_number(link, "lanes_down") > 0)
        fprintf(out, "  lanes to %s: %.0f down, %.0f up\n", who.text,
                cli_number(link, "lanes_down"), cli_number(link, "lanes_up"));
}

static void print_process(FILE *out, const json_t *process, const json_t *processes)
{
    const json_t *row;
    size_t i;

    fprintf(out, "\n%s", name_process(process, cli_text(process, "process")).text);
    if (is_stale(process)) {
        fprintf(out, " has written nothing for %s: it is stopped or killed, or its disk hangs\n",
                name_time(age_of(process, "updated_timestamp_seconds")).text);
        return;
    }
    fputs(json_array_size(json_object_get(process, "rails")) ? "\n" : " has used no device\n", out);
    json_array_foreach(json_object_get(process, "rails"), i, row)
        print_rail(out, row);
    json_array_foreach(json_object_get(process, "links"), i, row)
        print_link(out, row, processes);
}

static void print_table(FILE *out, const json_t *processes)
{
    const json_t *process;
    size_t i;

    fprintf(out, COLUMNS, "RAIL", "NIC", "STATE", "OUT MB/s", "IN MB/s", "RESENDS", "FENCES",
            "FAILOVERS", "LAST");
    json_array_foreach(processes, i, process)
        print_process(out, process, processes);
}

/* Only whole lines that fit, or the top of the table would scroll away. */
static void draw(const json_t *processes)
{
    struct winsize window = {0};
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return;
    print_table(out, processes);
    fclose(out);
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    fputs("\033[H\033[?7l", stdout);
    char *rest = text;
    for (int row = 2; rest && *rest && row != window.ws_row; row++)
        printf("\033[K%s\n", strsep(&rest, "\n"));
    printf("\033[?7h\033[J%s", rest && *rest ? "There is more: `ironrail top --once | less`" : "");
    free(text);
}

static void print_json(json_t *processes, size_t layout)
{
    json_t *document = json_pack("{sO}", "processes", processes), *process;
    size_t i;

    json_array_foreach(processes, i, process)
        json_object_set_new(process, "stale", json_boolean(is_stale(process)));
    json_dumpf(document, stdout, layout | JSON_REAL_PRECISION(13));
    putchar('\n');
    json_decref(document);
}

static bool lacks_rates(const json_t *processes)
{
    const json_t *process;
    size_t i;

    json_array_foreach(processes, i, process) {
        const json_t *rail = json_array_get(json_object_get(process, "rails"), 0);
        if (rail && !is_stale(process) && !json_object_get(rail, "sent_bytes_per_second"))
            return true;
    }
    return false;
}

/* Once the job has ended, this returns false and leaves what was last seen. */
static bool refresh(const char *directory, json_t **processes)
{
    json_t *fresh = cli_read_processes(directory, *processes);
    bool any = json_array_size(fresh);

    json_decref(any ? *processes : fresh);
    if (any)
        *processes = fresh;
    return any;
}

static void show(json_t *processes, bool once, bool json)
{
    if (json) {
        print_json(processes, once ? JSON_INDENT(2) : JSON_COMPACT);
    } else if (!once && isatty(STDOUT_FILENO)) {
        draw(processes);
    } else {
        print_table(stdout, processes);
        fputs(once ? "" : "\n", stdout);
    }
}

static int watch(const char *directory, bool once, bool json)
{
    json_t *processes = cli_read_processes(directory, NULL);

    if (!json_array_size(processes)) {
        cli_error("found no metrics in %s: %s. " ADVICE, directory,
                  processes ? "no process is writing there" : strerror(errno));
        json_decref(processes);
        return CLI_FAILED;
    }
    for (int i = 0; i < LOOKS_FOR_RATES && lacks_rates(processes); i++) {
        usleep(LOOK_US);
        refresh(directory, &processes);
    }
    do
        show(processes, once, json);
    while (!fflush(stdout) && !once && !sleep(1) && refresh(directory, &processes));
    json_decref(processes);
    return ferror(stdout) ? CLI_FAILED : CLI_OK;
}

static void usage(void)
{
    puts("Usage: ironrail top [OPTION...]\n\n"
         "Shows each rail of a running job: its state, its rates and its last failover. It also\n"
         "says which peer a rank is waiting for, and for what. The job must have been started\n"
         "with " VARIABLE " set. It ends when the job does.\n\n"
         "Options:\n"
         "  --dir DIR   where the job writes its metrics (default: " VARIABLE ")\n"
         "  --once      print one table and end; the rates take a second to measure\n"
         "  --json      print every figure as JSON: a line each second, or one document");
}

int cli_top(int argc, char **argv)
{
    static const struct option options[] = {{"dir", required_argument, NULL, 'd'},
                                            {"once", no_argument, NULL, 'o'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    char *directory = getenv(VARIABLE);
    bool once = false, json = false;

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'h') {
            usage();
            return CLI_OK;
        }
        if (option == '?') {
            cli_error("see `ironrail top --help`");
            return CLI_USAGE;
        }
        directory = option == 'd' ? optarg : directory;
        once |= option == 'o';
        json |= option == 'j';
    }
    if (optind < argc) {
        cli_error("top takes no arguments, but was given '%s'; a directory follows --dir",
                  argv[optind]);
        return CLI_USAGE;
    }
    if (!directory || !*(directory = ir_trim(directory))) {
        cli_error(VARIABLE " is not set. " ADVICE);
        return CLI_FAILED;
    }
    return watch(directory, once, json);
}
