# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with network.sh and streams.sh
# The runs of the failover benchmark. Each has a sandbox of its own, and prints "FIGURE VALUE" lines.

MESSAGE_BYTES=524288 # what NCCL's Simple protocol sends at most, with its default buffers
declare -A repair_of=([no_fault]=stop_dropping [link_down]=link_up [black_hole]=stop_dropping)

# Runs the commands that a black hole does, so that the baseline bears their cost too.
no_fault() {
    stop_dropping "$@"
}

microseconds() {
    echo "${EPOCHREALTIME//[!0-9]/}"
}

begin_stream() {
    poll_period=0.02
    start_hosts --nap 50
    ask_both ab size "$MESSAGE_BYTES"
    open_streams ab
    await_flow
    sleep 0.3
}

end_stream() {
    ask_receiver ab progress
    read -r _ checked _ <<<"$REPLY"
    wind_down
    echo "checked $checked"
    echo "bad $bad_bytes"
}

# print_stall FIGURE: the longest at either end since they were last asked.
print_stall() {
    local at_sender

    ask_sender ab stall
    at_sender=$REPLY
    ask_receiver ab stall
    echo "$1 $((at_sender > REPLY ? at_sender : REPLY))"
}

# print_rejoin FIGURE FAULT RAIL: mends the fault, and times the rail's next megabyte.
print_rejoin() {
    local start

    start=$(microseconds)
    "${repair_of[$2]}" a "$3"
    carries_data b "$3"
    echo "$1 $(($(microseconds) - start))"
}

# measure_stall FAULT RAIL
measure_stall() {
    rate=
    cable 2
    begin_stream
    ask_both ab stall
    "$1" a "$2"
    sleep 0.5
    await_flow
    print_stall "stall/$1"
    print_rejoin "rejoin/$1" "$@"
    end_stream
}

# measure_turns OUTAGES: each rail fails once the other has rejoined.
measure_turns() {
    local turn faults=(link_down black_hole black_hole link_down)

    rate=
    cable 2
    begin_stream
    ask_both ab stall
    for ((turn = 0; turn < $1; turn++)); do
        "${faults[turn % 4]}" a $((turn % 2))
        sleep 0.3
        await_flow
        print_rejoin rejoin/turns "${faults[turn % 4]}" $((turn % 2))
        sleep 0.3
    done
    print_stall stall/turns
    end_stream
}

# sample_rate SECONDS: sets REPLY to bytes a second, between two ends of messages.
sample_rate() {
    local bytes time later_bytes later_time

    ask_receiver ab progress
    read -r _ bytes time <<<"$REPLY"
    sleep "$1"
    await_flow
    ask_receiver ab progress
    read -r _ later_bytes later_time <<<"$REPLY"
    REPLY=$(((later_bytes - bytes) * 1000000 / (later_time - time)))
}

# measure_bandwidth FAULT SECONDS: first with a plugin that is given the survivor alone.
measure_bandwidth() {
    local alone

    rate=1gbit burst=256k
    cable 2
    nics='=veth1' rails=1 begin_stream
    sample_rate "$2"
    alone=$REPLY
    end_stream

    begin_stream
    "$1" a 0
    await_flow
    sample_rate "$2"
    echo "alone $alone"
    echo "ratio/$1 $((REPLY * 10000 / alone))"
    "${repair_of[$1]}" a 0
    end_stream
}

# measure_outage FAULT SECONDS
measure_outage() {
    rate=200mbit burst=64k
    cable 2
    begin_stream
    "$1" a 0
    sleep "$2"
    print_rejoin "outage/$1" "$1" 0
    # Sockets that were given up may back off for as long again before they learn of it.
    LIMIT=$((LIMIT + 2 * $2)) end_stream
}
