# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# Hosts, their wiring and its faults. A host is a network namespace named by one letter, and its
# rail R is the interface vethR. Source it inside a sandbox.

hosts=()
rails=0
rate=40mbit # slow enough to take little processor time, and always to have writes in flight
burst=16k
switched=
declare -A far_end=() # "HOST RAIL" gives "NAMESPACE INTERFACE" at the other end of that cable

on() {
    ip netns exec "$@"
}

# One subnet can hold several NICs of a host only if each answers ARP for its own address alone.
add_host() {
    hosts+=("$1")
    ip netns add "$1"
    ip -n "$1" link set lo up
    on "$1" sysctl -qw net.ipv4.conf.{all,default}.{arp_ignore=1,arp_announce=2,rp_filter=0}
}

# home_address HOST RAIL [OFFSET]
home_address() {
    local number=$(($(printf %d "'$1") - 96 + ${3-0}))

    echo "10.0.$2.$number"
}

# Behind a switch, packets leave by the NIC that has their source address, or not at all.
route() {
    [[ $switched ]] || return 0
    ip -n "$1" -batch - <<END
route replace 10.0.0.0/16 dev veth$2 table 10$2
route replace unreachable default table 10$2
END
}

add_address() {
    note "add_address $*"
    if [[ $switched ]]; then
        ip -n "$1" address add "$3/16" dev "veth$2"
    else
        ip -n "$1" address add "$3/24" dev "veth$2"
    fi
    route "$1" "$2"
}

remove_address() {
    note "remove_address $*"
    ip -n "$1" -4 address flush dev "veth$2"
}

# shape HOST RAIL RATE: limits what the NIC sends. The queue is long enough to lose nothing.
shape() {
    tc -n "$1" qdisc replace dev "veth$2" root tbf rate "$3" burst "$burst" limit 16m
}

configure_nic() {
    ip -n "$1" link set "veth$2" addrgenmode none up
    add_address "$1" "$2" "$(home_address "$1" "$2")"
    [[ ! $rate ]] || shape "$1" "$2" "$rate"
}

# cable RAILS: hosts a and b, with a cable and a subnet for each rail.
cable() {
    local rail

    rails=$1
    add_host a
    add_host b
    for ((rail = 0; rail < rails; rail++)); do
        ip link add "veth$rail" netns a type veth peer "veth$rail" netns b
        far_end[a $rail]="b veth$rail"
        far_end[b $rail]="a veth$rail"
        configure_nic a "$rail"
        configure_nic b "$rail"
    done
}

# switch RAILS HOST...: every NIC on one bridge and in one subnet, so any can reach any other.
switch() {
    local host rail

    rails=$1 switched=yes
    ip netns add switch
    ip -n switch link add bridge0 up type bridge
    for host in "${@:2}"; do
        add_host "$host"
        for ((rail = 0; rail < rails; rail++)); do
            ip link add "veth$rail" netns "$host" type veth peer "port-$host$rail" netns switch
            ip -n switch link set "port-$host$rail" master bridge0 up
            ip -n "$host" rule add from "10.0.$rail.0/24" table "10$rail"
            far_end[$host $rail]="switch port-$host$rail"
            configure_nic "$host" "$rail"
        done
    done
}

# Each fault and each repair takes HOST RAIL.

link_down() {
    note "link_down $*"
    ip -n "$1" link set "veth$2" down
}

link_up() {
    note "link_up $*"
    ip -n "$1" link set "veth$2" up
    route "$1" "$2"
}

# drop_at NAMESPACE INTERFACE [MATCH]: replaces the rule for arriving packets. Their sender is
# told nothing, as it would be if they were dropped on the way out.
drop_at() {
    on "$1" nft "add table netdev faults
        add chain netdev faults $2 { type filter hook ingress device $2 priority 0; }
        flush chain netdev faults $2
        add rule netdev faults $2 ${3-drop}"
}

# drop_both_ways HOST RAIL [RULE]
drop_both_ways() {
    # shellcheck disable=SC2086 # two words
    drop_at ${far_end[$1 $2]} "${@:3}"
    drop_at "$1" "veth$2" "${@:3}"
}

drop_incoming() {
    note "drop_incoming $*"
    drop_at "$1" "veth$2"
}

black_hole() {
    note "black_hole $*"
    drop_both_ways "$1" "$2"
}

# lose_packets HOST RAIL PERCENT
lose_packets() {
    note "lose_packets $*"
    drop_both_ways "$1" "$2" "numgen random mod 100 < $3 drop"
}

stop_dropping() {
    note "stop_dropping $*"
    drop_both_ways "$1" "$2" accept
}

# received_bytes HOST RAIL: by the interface's own counter.
received_bytes() {
    ip netns exec "$1" cat "/sys/class/net/veth$2/statistics/rx_bytes"
}

# Bytes that were stuck behind a fault have been delivered or refused once this holds.
no_socket_is_backing_off() {
    local host

    for host in "${hosts[@]}"; do
        [[ $(ss -N "$host" --tcp --info --numeric) != *backoff:* ]] || return
    done
}
