# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154 # pid comes from streams.sh
# What scenarios expect of the plugin's warnings and of the interfaces' counters. A wrong guess is
# allowed to cost time, so these look at the latest word on a rail, not at how many there were.

# warnings HOST PATTERN
warnings() {
    grep -E "^[0-9.]+ $1: WARN .*$2" "$LOG"
}

# last_said down|up HOST RAIL PEER
last_said() {
    local lane="rail $3 \\(veth$3\\) to peer [^ ]+:${pid[$4]} rail $3: " last
    local -A form=([down]="rail down: .*: .+; stalled for [0-9.]+ ms" [up]="rail up: ")

    ask "$2" none state # which fails at once if the host has
    last=$(warnings "$2" "rail (down|up): $lane" | tail -n 1) && [[ $last =~ ${form[$1]} ]]
}

# both_say down|up RAIL HOST HOST
both_say() {
    await last_said "$1" "$3" "$2" "$4"
    await last_said "$1" "$4" "$2" "$3"
}

has_received() {
    ask "$1" none state
    (($(received_bytes "$1" "$2") >= $3))
}

# carries_data HOST RAIL: far more arrives there than probes could account for.
carries_data() {
    await has_received "$1" "$2" $(($(received_bytes "$1" "$2") + 1000000))
}

# survives_without RAIL...: between a and b.
survives_without() {
    local rail

    await_flow
    for rail; do both_say down "$rail" a b; done
}

# rejoins RAIL...: between a and b.
rejoins() {
    local rail

    for rail; do
        both_say up "$rail" a b
        carries_data b "$rail"
    done
}

# at_most COUNT HOST PATTERN
at_most() {
    local count

    count=$(warnings "$2" "$3" | wc -l) || true
    ((count <= $1)) || fail "host $2 gave $count warnings like '$3', and may give $1"
}

expect_no_bad_bytes() {
    ((bad_bytes == 0)) || fail "$bad_bytes bytes were wrong, missing or late"
}
