/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/results.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "conformance/bench/chart.h"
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

static IR_PRINTF(2) void print(const struct results *results, const char *format, ...)
{
    va_list arguments;

    if (results->style != RESULTS_TABLES)
        return;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
}

static void end_line(const struct results *results)
{
    if (results->style != RESULTS_TABLES)
        return;
    cli_progress_clear();
    putchar('\n');
    fflush(stdout);
}

static void set(struct results *results, const char *key, json_t *value)
{
    json_object_set_new(results->document, key, value);
}

void results_open(struct results *results, enum results_style style)
{
    /* Even on a terminal, nothing may show before end_line has cleared the progress line. */
    setvbuf(stdout, NULL, _IOFBF, 0);
    *results = (struct results){.style = style, .document = json_object()};
}

void results_close(struct results *results, const char *failure)
{
    set(results, "wrong", json_integer((json_int_t)results->wrong));
    set(results, "ok", json_boolean(!failure));
    if (failure)
        set(results, "error", cli_json_text(failure));
    if (results->style == RESULTS_JSON)
        cli_print_json(results->document);
    else
        json_decref(results->document);
    fflush(stdout);
}

void results_progress(const struct results *results, const char *activity, size_t bytes)
{
    if (results->style == RESULTS_NOTHING)
        return;
    if (bytes)
        cli_progress("%s, %zu bytes ...", activity, bytes);
    else
        cli_progress("%s ...", activity);
}

void results_plugin(struct results *results, const struct plugin *plugin, int ranks)
{
    const char *name = net_name(&plugin->net);

    set(results, "plugin",
        json_pack("{so si si so}", "name", cli_json_text(name), "net_version", plugin->net.version,
                  "device", plugin->device, "device_name", cli_json_text(plugin->device_name)));
    set(results, "ranks", json_integer(ranks));
    print(results, "# Plugin %s (net v%d), device %d (%s), %d ranks", name, plugin->net.version,
          plugin->device, plugin->device_name, ranks);
    end_line(results);
}

void results_baseline(struct results *results, const char *provider, const char *nic)
{
    set(results, "baseline",
        json_pack("{so so}", "provider", cli_json_text(provider), "nic", cli_json_text(nic)));
    print(results, "# Bare provider: %s, one endpoint on %s", provider, nic);
    end_line(results);
}

void results_no_baseline(struct results *results, const char *reason)
{
    set(results, "baseline", json_pack("{so}", "unavailable", cli_json_text(reason)));
    print(results, "# No bare provider to compare with: %s", reason);
    end_line(results);
}

static bool has_ratio(const struct results *results)
{
    return layouts[results->benchmark].ratio_of && results->sides == SIDES;
}

static void print_heading(const struct results *results, const char *const shared[5],
                          const char *const each_side[4], const char *ratio)
{
    print(results, "#%11s %11s %7s %6s %5s", shared[0], shared[1], shared[2], shared[3], shared[4]);
    for (int i = 0; i < results->sides; i++)
        print(results, "  %9s %7s %7s %6s", each_side[0], each_side[1], each_side[2], each_side[3]);
    if (has_ratio(results))
        print(results, "  %s", ratio);
    end_line(results);
}

void results_table(struct results *results, enum benchmark benchmark, int sides, int ranks)
{
    const struct layout *layout = &layouts[benchmark];

    results->benchmark = benchmark;
    results->sides = sides;
    results->rows = json_array();
    set(results, benchmark_names[benchmark], results->rows);

    print(results, "#\n# %s: %s, %d ranks\n#%43s", benchmark_names[benchmark], layout->subject,
          ranks, "");
    for (int i = 0; i < sides && i < SIDES; i++)
        print(results, "  %32s", layout->side_titles[i]);
    if (has_ratio(results))
        print(results, "  %s, plugin / bare", layout->ratio_of);
    end_line(results);
    print_heading(results, (const char *[]){"size", "count", "type", "redop", "root"},
                  (const char *[]){"time", "algbw", "busbw", "#wrong"}, "median    min    max");
    print_heading(results, (const char *[]){"(B)", "(elements)", "", "", ""},
                  (const char *[]){"(us)", "(GB/s)", "(GB/s)", ""}, "");
}

static void add_side(struct results *results, const struct row *row, int index, json_t *entry)
{
    const struct side *side = &row->sides[index];
    double us = side->seconds * 1e6;
    double algbw = (double)row->bytes / side->seconds / 1e9, busbw = algbw * row->bus_factor;

    results->wrong += side->wrong;
    json_object_set_new(entry, layouts[results->benchmark].side_keys[index],
                        json_pack("{sf sf sf sI}", "time_us", us, "algbw", algbw, "busbw", busbw,
                                  "wrong", (json_int_t)side->wrong));
    print(results, "  %9.2f %7.2f %7.2f %6" PRIu64, us, algbw, busbw, side->wrong);
}

static json_t *spread_to_json(const struct spread *spread, double scale)
{
    return json_pack("{sf sf sf}", "median", spread->median * scale, "min", spread->min * scale,
                     "max", spread->max * scale);
}

void results_row(struct results *results, const struct row *row)
{
    const struct layout *layout = &layouts[results->benchmark];
    const struct spread *ratio = &row->ratio;

    if (results->style == RESULTS_NOTHING)
        return;
    json_t *entry =
        json_pack("{sI sI}", "size", (json_int_t)row->bytes, "count", (json_int_t)row->count);
    print(results, "%12zu %11zu %7s %6s %5d", row->bytes, row->count, layout->type,
          layout->operation, -1);
    for (int i = 0; i < results->sides && i < SIDES; i++)
        add_side(results, row, i, entry);
    if (has_ratio(results)) {
        json_object_set_new(entry, "ratio", spread_to_json(ratio, 1));
        json_object_set_new(entry, "extra_us", spread_to_json(&row->extra_seconds, 1e6));
        print(results, "  %6.2f %6.2f %6.2f", ratio->median, ratio->min, ratio->max);
    }
    json_array_append_new(results->rows, entry);
    end_line(results);
}

static json_t *add_costs(struct results *results, const char *title, const struct cost *costs)
{
    json_t *rows = json_array();

    for (const struct cost *cost = costs; cost < costs + AMOUNTS; cost++) {
        double ns = cost->seconds * 1e9, teardown_ns = cost->teardown_seconds * 1e9;

        json_array_append_new(rows, json_pack("{sI sf sf sf}", "amount", (json_int_t)cost->amount,
                                              "time_ns", ns, "teardown_ns", teardown_ns,
                                              "memory_bytes", cost->bytes));
        print(results, "%20s %11zu %14.3f %14.3f %12.3f", title, cost->amount, ns, teardown_ns,
              cost->bytes);
        end_line(results);
    }
    return rows;
}

void results_footprint(struct results *results, const struct footprint *footprint)
{
    static const char *const keys[ITEMS] = {"pairs", "registrations", "message_bytes"};
    static const char *const titles[ITEMS] = {"further pairs", "registrations",
                                              "bytes of a message"};

    if (results->style == RESULTS_NOTHING)
        return;
    json_t *entry = json_pack(
        "{sI sI s{sI sf sf} sI}", "resident_bytes", (json_int_t)footprint->with_first_pair,
        "before_plugin_bytes", (json_int_t)footprint->before_plugin, "idle", "pairs",
        (json_int_t)footprint->idle_pairs, "time_s", footprint->idle_seconds, "core_percent",
        100 * footprint->idle_share, "wrong", (json_int_t)footprint->wrong);
    results->wrong += footprint->wrong;
    set(results, "footprint", entry);
    print(results,
          "#\n# footprint: what a process spends on the plugin, 2 ranks\n"
          "# Resident with the first pair of comms: %.1f MiB (%.1f MiB before the plugin loaded)\n"
          "# Idle for %.1f s with %ld pairs open: %.3f%% of a core\n",
          footprint->with_first_pair / 0x1p20, footprint->before_plugin / 0x1p20,
          footprint->idle_seconds, footprint->idle_pairs, 100 * footprint->idle_share);
    print(results, "#%19s %11s %14s %14s %12s\n#%31s %14s %14s %12s", "", "amount", "time",
          "teardown", "memory", "", "(ns each)", "(ns each)", "(B each)");
    end_line(results);
    for (int item = 0; item < ITEMS; item++)
        json_object_set_new(entry, keys[item],
                            add_costs(results, titles[item], footprint->costs[item]));
}

static json_t *add_other_device(struct results *results, const struct thread_rates *threads)
{
    const struct plugin *other = threads->other;

    if (!other) {
        print(results, "# No second device: %s\n", threads->why_no_other.text);
        return json_pack("{so}", "unavailable", cli_json_text(threads->why_no_other.text));
    }
    bool is_virtual = other->devices == 1;
    print(results, "# Second device: %d (%s)%s\n", other->device, other->device_name,
          is_virtual ? ", a virtual one made of the first, since the plugin has only one" : "");
    return json_pack("{si so sb}", "device", other->device, "device_name",
                     cli_json_text(other->device_name), "virtual", is_virtual);
}

void results_threads(struct results *results, const struct thread_rates *threads)
{
    static const char *const keys[ARRANGEMENTS] = {"one_thread", "shared_device", "own_devices"};
    static const char *const titles[ARRANGEMENTS] = {"one thread", "two, on one device",
                                                     "two, on their own devices"};
    json_t *entry = json_pack("{sI}", "size", (json_int_t)threads->bytes);

    set(results, "threads", entry);
    print(results, "#\n# threads: each streams messages of %zu bytes to itself, 1 rank\n",
          threads->bytes);
    json_object_set_new(entry, "second_device", add_other_device(results, threads));
    print(results, "#%26s %12s %6s  %20s\n#%46s  %20s", "", "messages/s", "#wrong",
          "rate / one thread's", "", "median    min    max");
    end_line(results);
    for (int i = 0; i < threads->arrangements && i < ARRANGEMENTS; i++) {
        const struct thread_rate *rate = &threads->rates[i];

        results->wrong += rate->wrong;
        json_object_set_new(entry, keys[i],
                            json_pack("{sf so sI}", "messages_per_s", rate->messages_per_second,
                                      "ratio", spread_to_json(&rate->ratio, 1), "wrong",
                                      (json_int_t)rate->wrong));
        print(results, "%27s %12.0f %6" PRIu64 "  %6.2f %6.2f %6.2f", titles[i],
              rate->messages_per_second, rate->wrong, rate->ratio.median, rate->ratio.min,
              rate->ratio.max);
        end_line(results);
    }
}

static json_t *timeline_to_json(const struct timeline *timeline)
{
    json_t *rails = json_array(), *events = json_array();

    for (int rail = 0; rail < timeline->rails; rail++) {
        json_t *rates = json_array();

        for (int step = 0; step < TIMELINE_STEPS; step++)
            json_array_append_new(rates, json_real(timeline_rate(timeline, rail, step)));
        json_array_append_new(rails, rates);
    }
    for (int i = 0; i < timeline->event_count; i++) {
        const struct rail_event *event = &timeline->events[i];

        json_array_append_new(events, json_pack("{sf si si sb so}", "time_s", event->time, "rank",
                                                event->rank, "rail", event->rail, "up", event->up,
                                                "warning", cli_json_text(event->text)));
    }
    return json_pack("{sI sI sI sf so so si}", "size", (json_int_t)timeline->size, "allreduces",
                     (json_int_t)timeline->allreduces, "wrong_bytes",
                     (json_int_t)timeline->wrong_bytes, "step_s", timeline_step(timeline), "rails",
                     rails, "events", events, "events_left_out", timeline->events_left_out);
}

void results_timeline(struct results *results, const struct timeline *timeline)
{
    if (results->style == RESULTS_NOTHING)
        return;
    results->wrong += timeline->wrong;
    set(results, "timeline", timeline_to_json(timeline));
    print(results, "#\n# timeline: GB/s received on each rail, over all ranks");
    end_line(results);
    if (results->style == RESULTS_TABLES)
        chart_print(timeline);
    print(results,
          "#\n# %" PRIu64 " all-reduces of %zu bytes, each checked in full: %" PRIu64
          " wrong bytes",
          timeline->allreduces, timeline->size, timeline->wrong_bytes);
    end_line(results);
}

void results_rails(struct results *results, const struct rail_tally *tally)
{
    json_t *rails = json_array();
    uint64_t all_sent = 0;

    set(results, "rails", rails);
    if (!tally->count)
        return;
    for (int i = 0; i < tally->count; i++)
        all_sent += tally->rails[i].sent;
    print(results,
          "#\n# Bytes that each rail carried, over all ranks\n# %6s %5s  %-12s %15s %15s %7s",
          "device", "rail", "NIC", "sent", "received", "share");
    end_line(results);
    for (int i = 0; i < tally->count; i++) {
        const struct rail_bytes *rail = &tally->rails[i];

        json_array_append_new(rails, json_pack("{si si so sI sI}", "device", rail->device, "rail",
                                               rail->rail, "nic", cli_json_text(rail->nic), "sent",
                                               (json_int_t)rail->sent, "received",
                                               (json_int_t)rail->received));
        print(results, "# %6d %5d  %-12s %15" PRIu64 " %15" PRIu64 " %6.1f%%", rail->device,
              rail->rail, rail->nic, rail->sent, rail->received,
              all_sent ? 100.0 * (double)rail->sent / (double)all_sent : 0);
        end_line(results);
    }
}

void results_verdict(struct results *results)
{
    print(results, "#\n# Out of bounds values : %" PRIu64 " %s", results->wrong,
          results->wrong ? "FAILED" : "OK");
    end_line(results);
}
