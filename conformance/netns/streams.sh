# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154 # hosts and rails come from network.sh
# Runs ironrail-stream on each host, and steers its streams. A stream is named by its sender, its
# receiver and any suffix: ab, ba2.

LIMIT=${NETNS_LIMIT:-60} # seconds, for what takes a few when all is well
poll_period=0.1
nics=veth
declare -A pid=() commands=() answers=()
streams=()        # all that were ever made
declare -A live=() # those that must keep flowing

# start_host HOST [OPTION...]
start_host() {
    local host=$1 to from
    shift
    mkfifo "/run/$host".{commands,answers}
    (
        # A host's input would never end while another host held it open.
        for to in "${commands[@]}"; do exec {to}>&-; done
        export IRONRAIL_PROVIDER=tcp IRONRAIL_NICS=$nics NCCL_SOCKET_IFNAME=$nics
        [[ $* == *--fuse* ]] || export IRONRAIL_RAILS=$rails
        exec ip netns exec "$host" "${NETNS_BUILD:-$ROOT/build}/ironrail-stream" "$@" "$host"
    ) <"/run/$host.commands" >"/run/$host.answers" 2>>"$LOG" &
    pid[$host]=$!
    exec {to}>"/run/$host.commands" {from}<"/run/$host.answers"
    commands[$host]=$to answers[$host]=$from
    note "host $host is process $!"
}

# start_hosts [OPTION...]: returns once each has seen its NICs.
start_hosts() {
    local host

    for host in "${hosts[@]}"; do start_host "$host" "$@"; done
    for host in "${hosts[@]}"; do ask "$host" none state; done
}

# Its input ends, so it closes its comms, finalizes and exits.
stop_host() {
    local to=${commands[$1]} status=0

    note "stop_host $1"
    exec {to}>&-
    read -r -t "$LIMIT" -u "${answers[$1]}" || (($? == 1)) || fail "host $1 does not exit"
    wait "${pid[$1]}" || status=$?
    ((status == 0)) || fail "host $1 ended with status $status"
    unset "commands[$1]"
    rm "/run/$1".{commands,answers}
}

# ask HOST STREAM COMMAND [ARGUMENT]: the answer is in REPLY.
ask() {
    echo "${*:2}" >&"${commands[$1]}"
    read -r -t "$LIMIT" -u "${answers[$1]}" || fail "host $1 died or hung, asked: $2 $3"
}

ask_sender() {
    ask "${1:0:1}" "$@"
}

ask_receiver() {
    ask "${1:1:1}" "$@"
}

ask_both() {
    ask_sender "$@"
    ask_receiver "$@"
}

# await COMMAND...: until it succeeds.
await() {
    local deadline=$((SECONDS + LIMIT))

    until "$@"; do
        if ((SECONDS >= deadline)); then
            describe_network >>"$LOG"
            fail "still not so after $LIMIT s: $*"
        fi
        sleep "$poll_period"
    done
}

# is_in_state ask_sender|ask_receiver STREAM STATE
is_in_state() {
    "$1" "$2" state
    [[ $REPLY == "$3" ]]
}

await_state() {
    await is_in_state ask_sender "$@"
    await is_in_state ask_receiver "$@"
}

declare -A handle=()

listen() {
    ask_receiver "$1" listen
    handle[$1]=$REPLY
    streams+=("$1")
}

connect() {
    note "connect $1"
    ask_sender "$1" connect "${handle[$1]}"
    live[$1]=yes
}

open_streams() {
    local stream

    for stream; do
        listen "$stream"
        connect "$stream"
    done
}

has_finished() {
    ask_receiver "$1" progress
    ((${REPLY%% *} >= $2))
}

# Every live stream finishes more steps than can have been under way when this was called.
await_flow() {
    local stream
    local -A goal=()

    for stream in "${!live[@]}"; do
        ask_receiver "$stream" progress
        goal[$stream]=$((${REPLY%% *} + 24))
    done
    for stream in "${!live[@]}"; do
        await has_finished "$stream" "${goal[$stream]}"
    done
}

# set_end STREAM [STEPS]: both ends close it, so many steps after the last that either has begun.
set_end() {
    local sent

    ask_sender "$1" hold
    sent=$REPLY
    ask_receiver "$1" hold
    ask_both "$1" end $(((sent > REPLY ? sent : REPLY) + ${2-0}))
    unset "live[$1]"
}

end_streams() {
    local stream ending=("${!live[@]}")

    note "end_streams"
    for stream in "${ending[@]}"; do set_end "$stream"; done
    for stream in "${ending[@]}"; do await_state "$stream" closed; done
}

# doom STREAM...: they are meant to fail.
doom() {
    local stream

    for stream; do
        ask_both "$stream" may-fail
        unset "live[$stream]"
    done
}

# Sets bad_bytes to how many were wrong, missing or late, on the hosts that still run.
audit() {
    local stream host

    bad_bytes=0
    for stream in "${streams[@]}"; do
        for host in "${stream:0:1}" "${stream:1:1}"; do
            [[ ${commands[$host]-} ]] || continue
            ask "$host" "$stream" audit
            bad_bytes=$((bad_bytes + REPLY))
        done
    done
}

# Call it with every fault mended. Streams flow until tcp has sent again all that it still held,
# and for long enough after that for it to have been read. Sets bad_bytes.
wind_down() {
    local host

    await no_socket_is_backing_off
    await_flow
    end_streams
    audit
    for host in "${!commands[@]}"; do stop_host "$host"; done
    streams=()
}
