# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154 # pid, rails and rate come from streams.sh and network.sh
# The scenarios. In each, any error or bad byte is a failure unless it says otherwise. Each mends
# its faults, after which the runner waits out tcp's retransmissions and audits all released memory.

host_options=()

# flowing STREAM...: starts the hosts and the streams, and sees that every rail is in use.
flowing() {
    local rail

    start_hosts "${host_options[@]}"
    open_streams "$@"
    await_flow
    for ((rail = 0; rail < rails; rail++)); do carries_data b "$rail"; done
}

# outage FAULT REPAIR HOST RAIL
outage() {
    "$1" "$3" "$4"
    survives_without "$4"
    "$2" "$3" "$4"
    rejoins "$4"
}

scenario_no_fault() {
    cable 2
    flowing ab ba ab2
}

scenario_link_down_at_sender() {
    switch 2 a b # so that the other end keeps its carrier
    flowing ab
    outage link_down link_up a 0
}

scenario_link_down_at_receiver() {
    switch 2 a b
    flowing ab
    outage link_down link_up b 0
}

scenario_cable_pulled() {
    cable 2
    flowing ab ba
    outage link_down link_up a 1
}

scenario_black_hole() {
    cable 2
    flowing ab ba ab2
    outage black_hole stop_dropping a 0
}

scenario_drop_towards_receiver() {
    cable 2
    flowing ab
    outage drop_incoming stop_dropping b 0
}

scenario_drop_towards_sender() {
    cable 2
    flowing ab
    outage drop_incoming stop_dropping a 0
}

scenario_packet_loss() {
    local percent

    cable 2
    flowing ab ba
    lose_packets a 0 1
    carries_data b 0
    for percent in 5 20 50; do
        lose_packets a 0 "$percent"
        await_flow
    done
    stop_dropping a 0
    carries_data b 0
}

scenario_slow_rail() {
    local slow

    cable 2
    flowing ab ba
    for slow in 4mbit 100kbit; do
        note "slow to $slow"
        shape a 0 "$slow"
        shape b 0 "$slow"
        await_flow
    done
    shape a 0 "$rate"
    shape b 0 "$rate"
    carries_data b 0
}

# The log may have a burst of eight cycles, and then one in ten seconds.
scenario_flapping() {
    local start=$SECONDS flap host

    cable 2
    flowing ab ba
    outage link_down link_up a 0
    for ((flap = 0; flap < 30; flap++)); do
        link_down a 0
        sleep 0.15
        link_up a 0
        sleep 0.15
    done
    await_flow
    carries_data b 0
    for host in a b; do
        at_most $((20 + (SECONDS - start) / 4)) "$host" 'rail (down|up): rail 0'
        at_most $((40 + (SECONDS - start) / 2)) "$host" ''
    done
}

# Both addresses are there at the end, since tcp can only then deliver what it held for each.
returns_with_new_address() {
    local offset

    cable 2
    flowing ab ba
    for offset in 100 0; do
        remove_address "$1" 0
        survives_without 0
        add_address "$1" 0 "$(home_address "$1" 0 "$offset")"
        rejoins 0
        carries_data a 0
    done
    add_address "$1" 0 "$(home_address "$1" 0 100)"
}

scenario_new_address_at_connector() {
    returns_with_new_address a
}

scenario_new_address_at_listener() {
    returns_with_new_address b
}

# The address that is left meanwhile is one that the peer has no route to.
scenario_secondary_address() {
    cable 2
    flowing ab
    on b ip address add 192.168.77.1/32 dev veth0
    on b ip address del "$(home_address b 0)/24" dev veth0
    survives_without 0
    sleep 1.5 # the plugin looks at addresses once a second
    add_address b 0 "$(home_address b 0)"
    rejoins 0
}

scenario_connect_without_address() {
    cable 2
    start_hosts
    remove_address b 0
    open_streams ab
    await_flow
    remove_address a 0
    open_streams ba ab2
    await_flow
    add_address a 0 "$(home_address a 0)"
    add_address b 0 "$(home_address b 0)"
    carries_data a 0
    carries_data b 0
}

scenario_register_without_address() {
    cable 2
    flowing ab
    remove_address b 0
    open_streams ba ab2
    survives_without 0
    open_streams ba2
    await_flow
    add_address b 0 "$(home_address b 0)"
    rejoins 0
    carries_data a 0
}

scenario_rails_fail_in_turn() {
    cable 2
    flowing ab ba
    outage link_down link_up a 0
    outage black_hole stop_dropping a 1
    outage black_hole stop_dropping b 0
    outage link_down link_up b 1
    outage drop_incoming stop_dropping a 0
    outage drop_incoming stop_dropping b 1
}

# The survivor fails just as the first rail is mended, before that can have rejoined.
scenario_second_fault_in_recovery() {
    cable 2
    flowing ab ba
    black_hole a 0
    survives_without 0
    black_hole a 1
    stop_dropping a 0
    survives_without 1
    stop_dropping a 1
    rejoins 0 1
}

scenario_three_of_four() {
    cable 4
    flowing ab ba
    black_hole a 0
    link_down b 1
    drop_incoming b 2
    survives_without 0 1 2
    stop_dropping a 0
    link_up b 1
    stop_dropping b 2
    rejoins 0 1 2
}

scenario_crosswise() {
    switch 2 a b
    flowing ab ba
    link_down a 0
    black_hole b 1
    survives_without 0 1
    carries_data a 1
    carries_data b 0
    link_up a 0
    stop_dropping b 1
    rejoins 0 1
}

scenario_handshake_without_rail_0() {
    cable 2
    start_hosts
    listen ab
    black_hole a 0
    connect ab
    await_flow
    stop_dropping a 0
    carries_data b 0
}

# The first hellos go into the void, and then only one rail returns.
scenario_handshake_in_outage() {
    cable 2
    start_hosts
    drop_incoming a 0
    link_down b 1
    open_streams ab ba
    sleep 0.5
    link_up b 1
    await_flow
    stop_dropping a 0
    carries_data b 0
}

# abort_in_outage ask_sender|ask_receiver: with both rails cut, writes are stuck when the abort comes.
abort_in_outage() {
    cable 2
    flowing ab ab2 ba
    doom ab
    black_hole a 0
    black_hole a 1
    note "abort, by $1"
    "$1" ab abort
    stop_dropping a 1
    await is_in_state "$2" ab failed
    survives_without 0
    stop_dropping a 0
    rejoins 0
}

scenario_abort_at_receiver() {
    abort_in_outage ask_receiver ask_sender
}

scenario_abort_at_sender() {
    abort_in_outage ask_sender ask_receiver
}

# The sender's kernel goes on retransmitting after the sender has gone.
scenario_fault_at_close() {
    switch 2 a b c
    flowing ab cb
    black_hole a 0
    set_end ab 2
    await_state ab closed
    audit
    expect_no_bad_bytes
    stop_host a
    stop_dropping a 0
}

# One host's dead NIC makes the others fence ports that they also use with each other.
scenario_shared_ports() {
    local peer

    switch 2 a b c d
    flowing ab cb db ba bc cd da
    black_hole a 0
    await_flow
    for peer in b d; do both_say down 0 a "$peer"; done
    carries_data b 0
    link_down c 1
    await_flow
    for peer in b d; do both_say down 1 c "$peer"; done
    stop_dropping a 0
    link_up c 1
    for peer in b d; do
        both_say up 0 a "$peer"
        both_say up 1 c "$peer"
    done
    carries_data a 0
    carries_data c 1
}

scenario_fused_device() {
    cable 3
    host_options=(--fuse)
    flowing ab ba
    outage black_hole stop_dropping a 0
    outage link_down link_up b 2
}

scenario_only_rail_cut_and_mended() {
    cable 1
    flowing ab ba
    black_hole a 0
    sleep 1.5
    stop_dropping a 0
    await_flow
    link_down b 0
    sleep 1.5
    link_up b 0
    await_flow
}

# failure_names HOST PEER
failure_names() {
    local failure part

    failure=$(warnings "$1" ' failed: ') || fail "host $1 gave no warning of its failure"
    for part in ":${pid[$2]}" veth0 veth1 IRONRAIL_PEER_TIMEOUT; do
        [[ $failure == *"$part"* ]] || fail "host $1's warning does not name $part"
    done
}

scenario_no_rail_left() {
    cable 2
    IRONRAIL_PEER_TIMEOUT=5s flowing ab
    doom ab
    black_hole a 0
    link_down b 1
    await_state ab failed
    failure_names a b
    failure_names b a
    stop_dropping a 0
    link_up b 1
    open_streams ab2
}

scenario_peer_stopped() {
    local host pause

    cable 2
    flowing ab ba
    for pause in 0.05 0.3 2; do
        for host in a b; do
            note "stop $host for $pause s"
            kill -STOP "${pid[$host]}"
            sleep "$pause"
            kill -CONT "${pid[$host]}"
            await_flow
        done
    done
    at_most 0 a 'rail down'
    at_most 0 b 'rail down'
}

# A hiccup has every pair of rails tried, and here the crosswise ones are refused.
scenario_isolated_rails() {
    local host before

    cable 4
    for host in a b; do refuse_crosswise_connections "$host"; done
    flowing ab
    kill -STOP "${pid[b]}"
    sleep 0.2
    kill -CONT "${pid[b]}"
    await_flow
    before=$(connections_begun a)
    sleep 2
    (($(connections_begun a) - before < 200)) || fail "host a keeps trying to connect"
}
