/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "conformance/cli/cli.h"

static const struct layout {
    const char *subject;
    const char *type;
    const char *operation;
    const char *side_titles[SIDES];
    const char *side_keys[SIDES];
    const char *ratio_of; /* NULL if the sides are not compared */
} layouts[BENCHMARKS] = {
    [BENCH_LATENCY] = {"half of a round trip",
                       "uint8",
                       "none",
                       {"plugin", "bare provider"},
                       {"plugin", "baseline"},
                       "time"},
    [BENCH_BANDWIDTH] = {"a stream of messages one way",
                         "uint8",
                         "none",
                         {"plugin", "bare provider"},
                         {"plugin", "baseline"},
                         "algbw"},
    [BENCH_ALLREDUCE] = {"a pipelined ring",
                         "uint32",
                         "sum",
                         {"out-of-place", "in-place"},
                         {"out_of_place", "in_place"},
                         NULL},
};

static IR_PRINTF(2) void print(const struct report *report, const char *format, ...)
{
    va_list arguments;

    if (report->style != REPORT_TABLES)
        return;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
}

static void end_line(const struct report *report)
{
    if (report->style != REPORT_TABLES)
        return;
    cli_progress_clear();
    putchar('\n');
    fflush(stdout);
}

static void set(struct report *report, const char *key, json_t *value)
{
    json_object_set_new(report->document, key, value);
}

void report_open(struct report *report, enum report_style style)
{
    /* Even on a terminal, nothing may show before end_line has cleared the progress line. */
    setvbuf(stdout, NULL, _IOFBF, 0);
    *report = (struct report){.style = style, .document = json_object()};
}

void report_close(struct report *report, const char *failure)
{
    set(report, "wrong", json_integer((json_int_t)report->wrong));
    set(report, "ok", json_boolean(!failure));
    if (failure)
        set(report, "error", cli_json_text(failure));
    if (report->style == REPORT_JSON)
        cli_print_json(report->document);
    else
        json_decref(report->document);
    fflush(stdout);
}

void report_progress(const struct report *report, const char *activity, size_t bytes)
{
    if (report->style == REPORT_NOTHING)
        return;
    if (bytes)
        cli_progress("%s, %zu bytes ...", activity, bytes);
    else
        cli_progress("%s ...", activity);
}

void report_plugin(struct report *report, const struct plugin *plugin, int ranks)
{
    const char *name = net_name(&plugin->net);

    set(report, "plugin",
        json_pack("{so si si so}", "name", cli_json_text(name), "net_version", plugin->net.version,
                  "device", plugin->device, "device_name", cli_json_text(plugin->device_name)));
    set(report, "ranks", json_integer(ranks));
    print(report, "# Plugin %s (net v%d), device %d (%s), %d ranks", name, plugin->net.version,
          plugin->device, plugin->device_name, ranks);
    end_line(report);
}

void report_baseline(struct report *report, const char *provider, const char *nic)
{
    set(report, "baseline",
        json_pack("{so so}", "provider", cli_json_text(provider), "nic", cli_json_text(nic)));
    print(report, "# Bare provider: %s, one endpoint on %s", provider, nic);
    end_line(report);
}

void report_no_baseline(struct report *report, const char *reason)
{
    set(report, "baseline", json_pack("{so}", "unavailable", cli_json_text(reason)));
    print(report, "# No bare provider to compare with: %s", reason);
    end_line(report);
}

static bool has_ratio(const struct report *report)
{
    return layouts[report->benchmark].ratio_of && report->sides == SIDES;
}

static void print_heading(const struct report *report, const char *const shared[5],
                          const char *const each_side[4], const char *ratio)
{
    print(report, "#%11s %11s %7s %6s %5s", shared[0], shared[1], shared[2], shared[3], shared[4]);
    for (int i = 0; i < report->sides; i++)
        print(report, "  %9s %7s %7s %6s", each_side[0], each_side[1], each_side[2], each_side[3]);
    if (has_ratio(report))
        print(report, "  %s", ratio);
    end_line(report);
}

void report_table(struct report *report, enum benchmark benchmark, int sides, int ranks)
{
    const struct layout *layout = &layouts[benchmark];

    report->benchmark = benchmark;
    report->sides = sides;
    report->rows = json_array();
    set(report, benchmark_names[benchmark], report->rows);

    print(report, "#\n# %s: %s, %d ranks\n#%43s", benchmark_names[benchmark], layout->subject,
          ranks, "");
    for (int i = 0; i < sides && i < SIDES; i++)
        print(report, "  %32s", layout->side_titles[i]);
    if (has_ratio(report))
        print(report, "  %s, plugin / bare", layout->ratio_of);
    end_line(report);
    print_heading(report, (const char *[]){"size", "count", "type", "redop", "root"},
                  (const char *[]){"time", "algbw", "busbw", "#wrong"}, "median    min    max");
    print_heading(report, (const char *[]){"(B)", "(elements)", "", "", ""},
                  (const char *[]){"(us)", "(GB/s)", "(GB/s)", ""}, "");
}

static void report_side(struct report *report, const struct row *row, int index, json_t *entry)
{
    const struct side *side = &row->sides[index];
    double us = side->seconds * 1e6;
    double algbw = (double)row->bytes / side->seconds / 1e9, busbw = algbw * row->bus_factor;

    report->wrong += side->wrong;
    json_object_set_new(entry, layouts[report->benchmark].side_keys[index],
                        json_pack("{sf sf sf sI}", "time_us", us, "algbw", algbw, "busbw", busbw,
                                  "wrong", (json_int_t)side->wrong));
    print(report, "  %9.2f %7.2f %7.2f %6" PRIu64, us, algbw, busbw, side->wrong);
}

void report_row(struct report *report, const struct row *row)
{
    const struct layout *layout = &layouts[report->benchmark];
    const struct spread *ratio = &row->ratio;

    if (report->style == REPORT_NOTHING)
        return;
    json_t *entry =
        json_pack("{sI sI}", "size", (json_int_t)row->bytes, "count", (json_int_t)row->count);
    print(report, "%12zu %11zu %7s %6s %5d", row->bytes, row->count, layout->type,
          layout->operation, -1);
    for (int i = 0; i < report->sides && i < SIDES; i++)
        report_side(report, row, i, entry);
    if (has_ratio(report)) {
        json_object_set_new(
            entry, "ratio",
            json_pack("{sf sf sf}", "median", ratio->median, "min", ratio->min, "max", ratio->max));
        print(report, "  %6.2f %6.2f %6.2f", ratio->median, ratio->min, ratio->max);
    }
    json_array_append_new(report->rows, entry);
    end_line(report);
}

void report_rails(struct report *report, const struct rail_tally *tally)
{
    json_t *rails = json_array();
    uint64_t all_sent = 0;

    set(report, "rails", rails);
    if (!tally->count)
        return;
    for (int i = 0; i < tally->count; i++)
        all_sent += tally->rails[i].sent;
    print(report,
          "#\n# Bytes that each rail carried, over all ranks\n# %6s %5s  %-12s %15s %15s %7s",
          "device", "rail", "NIC", "sent", "received", "share");
    end_line(report);
    for (int i = 0; i < tally->count; i++) {
        const struct rail_bytes *rail = &tally->rails[i];

        json_array_append_new(rails, json_pack("{si si so sI sI}", "device", rail->device, "rail",
                                               rail->rail, "nic", cli_json_text(rail->nic), "sent",
                                               (json_int_t)rail->sent, "received",
                                               (json_int_t)rail->received));
        print(report, "# %6d %5d  %-12s %15" PRIu64 " %15" PRIu64 " %6.1f%%", rail->device,
              rail->rail, rail->nic, rail->sent, rail->received,
              all_sent ? 100.0 * (double)rail->sent / (double)all_sent : 0);
        end_line(report);
    }
}

void report_verdict(struct report *report)
{
    print(report, "#\n# Out of bounds values : %" PRIu64 " %s", report->wrong,
          report->wrong ? "FAILED" : "OK");
    end_line(report);
}
