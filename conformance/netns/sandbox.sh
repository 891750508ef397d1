# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# Network, mount and process namespaces for one run. Its names are its own, it cannot reach the
# machine's links, and the kernel removes all that it made when it ends, however that happens.

PATH+=:/usr/sbin:/sbin
LOG=/run/log

SANDBOX=(setpriv --pdeathsig KILL unshare --net --pid --mount-proc --kill-child)
((EUID == 0)) || SANDBOX+=(--map-root-user)

# Says why not, if not.
can_sandbox() {
    "${SANDBOX[@]}" sh -ec 'mount -t tmpfs sandbox /run; ip netns add a; ip netns exec a true
        ip link add one type veth peer two; ip link add switch type bridge
        tc qdisc add dev one root tbf rate 1mbit burst 4k limit 4k; nft add table netdev faults' 2>&1
}

# sandboxed FUNCTION [ARGUMENT...]: runs a function of the calling script in a new sandbox. The log
# is shown as it grows if NETNS_VERBOSE is set, and otherwise after a failure.
sandboxed() {
    "${SANDBOX[@]}" "$0" --in-sandbox "$@"
}

# Call it with the script's arguments. It returns unless they are those that `sandboxed` gave.
serve_sandbox() {
    [[ ${1-} == --in-sandbox && $$ == 1 ]] || return 0
    shift
    mount -t tmpfs sandbox /run && : >"$LOG" || exit
    # The first process of a namespace gets only the signals that it handles.
    trap 'exit 130' INT TERM HUP
    trap 'fail "a host has died"' PIPE
    trap 'fail "status $? from: $BASH_COMMAND"' ERR
    set -E
    [[ ! ${NETNS_VERBOSE-} ]] || tail -f "$LOG" >&2 &
    "$@"
    [[ ! ${NETNS_VERBOSE-} ]] || sleep 0.1
    exit 0
}

note() {
    echo "$EPOCHREALTIME $*" >>"$LOG"
}

fail() {
    note "FAILED: $*"
    if [[ ${NETNS_VERBOSE-} ]]; then sleep 0.1; else tail -n 300 "$LOG" >&2; fi
    exit 1
}
