# SPDX-License-Identifier: Apache-2.0
# What ci/performance prints. The input is the array of its runs.

def fixed($places):
    (. * pow(10; $places) | round) as $scaled
    | ($scaled | fabs | tostring) as $digits
    | (("0" * ($places + 1 - ($digits | length)) // "") + $digits) as $padded
    | (if $scaled < 0 then "-" else "" end)
        + if $places == 0 then $padded else "\($padded[:-$places]).\($padded[-$places:])" end;

def size:
    if . >= 1048576 then "\(. / 1048576) MiB" elif . >= 1024 then "\(. / 1024) KiB" else "\(.) B" end;

def spread($places): "\(.median | fixed($places)) (\(.min | fixed($places)) to \(.max | fixed($places)))";
def spread_of: sort | {median: .[length / 2 | floor], min: first, max: last};
def distinct: reduce .[] as $item ([]; if any(. == $item) then . else . + [$item] end);

def part($name): .[] | select(.run.part == $name);
def setup:
    .run | if .plugin != "Ironrail" then .plugin
    else "\(.provider), \(["one rail", "two rails"][.rails - 1]), libfabric \(.libfabric)" end;

# Each cell is {row, column, text}. Rows and columns keep the order in which they first come.
def table($title; cells):
    def line: "| \(join(" | ")) |";
    [cells] as $cells
    | ($cells | map(.column) | distinct) as $columns
    | "\($title)\n",
      ([""] + $columns | line),
      "|---" * ($columns | length + 1) + "|",
      (($cells | map(.row) | distinct[]) as $row
          | [$row, ($columns[] as $column
              | first(($cells[] | select(.row == $row and .column == $column).text), ""))]
          | line),
      "";

# The benchmark's rows, each with the setup and the column that it belongs in.
def speeds($provider):
    part("speed") | select(.run.provider == $provider)
    | setup as $row | ("latency", "bandwidth") as $kind
    | .[$kind][]? | . + {$row, $kind, column: "\($kind), \(.size | size)"};

def against_bare:
    {row, column, text: (if .ratio then .ratio | spread(2) else "no bare provider" end)};

def shm_against_bare:
    if .kind == "latency" and .extra_us
    then {row, column: "\(.column), µs more", text: (.extra_us | spread(2))}
    else against_bare end;

def absolute:
    def figure($kind): if $kind == "latency" then .time_us else .algbw end | fixed(2);
    .kind as $kind
    | {row, column: "\(.column), \(if $kind == "latency" then "µs" else "GB/s" end)",
       text: ([.plugin, .baseline | values | figure($kind)] | join(" / "))};

def cells_of(columns): setup as $row | columns | to_entries[] | {$row, column: .key, text: .value};

def footprints:
    part("footprint") | cells_of(.footprint | {
        "resident with the first pair, MiB": (.resident_bytes / 1048576 | fixed(1)),
        "each further pair, KiB": (.pairs[1].memory_bytes / 1024 | fixed(1)),
        "idle, % of a core": (.idle.core_percent | fixed(3))
    });

def growth($item; $time_unit; $nanoseconds; $places):
    def both(figure; $places): map(figure | fixed($places)) | join(" / ");
    (first(part("footprint")).footprint[$item]
        | map(.amount | if $item == "message_bytes" then size else tostring end)) as $amounts
    | table("Cost of each of \($amounts | join(" / ")) \($item | sub("message_bytes"; "of a message, by the byte")):";
        part("footprint") | cells_of(.footprint[$item] | {
            "time, \($time_unit)": both(.time_ns / $nanoseconds; $places),
            "teardown, \($time_unit)": both(.teardown_ns / $nanoseconds; $places),
            "memory, B": both(.memory_bytes; if $item == "message_bytes" then 3 else 0 end)
        }));

def connect_times:
    [part("connect") | {row: setup, us: (.footprint.pairs[1].time_ns / 1000)}] as $runs
    | ($runs | map(.row) | distinct[]) as $row
    | {$row, column: "µs", text: ($runs | map(select(.row == $row).us) | spread_of | spread(0))};

def thread_rates:
    part("threads") | cells_of(.threads | {
        "one thread, thousand messages/s": (.one_thread.messages_per_s / 1000 | fixed(0)),
        "two on their own devices": (.own_devices.ratio | spread(2)),
        "two on one device": (.shared_device.ratio | spread(2))
    });

def tables:
    table("tcp as a ratio to the bare provider, median and range. Lower latency and higher bandwidth are better:";
        speeds("tcp") | against_bare),
    table("tcp, plugin / bare provider:"; speeds("tcp") | absolute),
    table("shm against the bare provider, median and range. Bandwidth is a ratio:";
        speeds("shm") | shm_against_bare),
    table("shm, plugin / bare provider:"; speeds("shm") | absolute),
    table("Footprint:"; footprints),
    table("Time to connect a further pair, median and range:"; connect_times),
    growth("pairs"; "µs"; 1000; 1),
    growth("registrations"; "µs"; 1000; 2),
    growth("message_bytes"; "ns"; 1; 3),
    table("Proxy threads. The rates of two are ratios to that of one, median and range:"; thread_rates);

# For gnuplot: a block for each benchmark, with a column of ratios for each plugin.
def chart_data:
    [part("chart")] as $runs
    | "plugins = \($runs | length)",
      "libfabric = \($runs[0].run.libfabric | tojson)",
      (("latency", "bandwidth") as $kind
          | "$\($kind) << END",
            (["size", $runs[].run.plugin] | map(tojson) | join(" ")),
            ($runs | map(.[$kind]) | transpose[]
                | [.[0].size, (.[].ratio.median | if . then fixed(3) else "NaN" end)] | join(" ")),
            "END");
