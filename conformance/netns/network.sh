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

# on NAMESPACE COMMAND...: much quicker than `ip netns exec`, which also mounts /sys.
on() {
    nsenter --net="/run/netns/$1" "${@:2}"
}

# One subnet can hold several NICs of a host only if each answers ARP for its own address alone.
add_host() {
    hosts+=("$1")
    ip netns add "$1"
    on "$1" ip link set lo up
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
    on "$1" ip -batch - <<END
route replace 10.0.0.0/16 dev veth$2 table 10$2
route replace unreachable default table 10$2
END
}

add_address() {
    note "add_address $*"
    if [[ $switched ]]; then
        on "$1" ip address add "$3/16" dev "veth$2"
    else
        on "$1" ip address add "$3/24" dev "veth$2"
    fi
    route "$1" "$2"
}

remove_address() {
    note "remove_address $*"
    on "$1" ip -4 address flush dev "veth$2"
}

# shape HOST RAIL RATE: limits what the NIC sends. The queue is long enough to lose nothing.
shape() {
    on "$1" tc qdisc replace dev "veth$2" root tbf rate "$3" burst "$burst" limit 16m
}

configure_nic() {
    on "$1" ip link set "veth$2" addrgenmode none up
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
    on switch ip link add bridge0 up type bridge
    for host in "${@:2}"; do
        add_host "$host"
        for ((rail = 0; rail < rails; rail++)); do
            ip link add "veth$rail" netns "$host" type veth peer "port-$host$rail" netns switch
            on switch ip link set "port-$host$rail" master bridge0 up
            on "$host" ip rule add from "10.0.$rail.0/24" table "10$rail"
            far_end[$host $rail]="switch port-$host$rail"
            configure_nic "$host" "$rail"
        done
    done
}

# Each fault and each repair takes HOST RAIL.

link_down() {
    note "link_down $*"
    on "$1" ip link set "veth$2" down
}

link_up() {
    note "link_up $*"
    on "$1" ip link set "veth$2" up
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

refuse_crosswise_connections() {
    local rail

    on "$1" nft "add table ip walls
        add chain ip walls input { type filter hook input priority 0; }"
    for ((rail = 0; rail < rails; rail++)); do
        on "$1" nft "add rule ip walls input ip daddr 10.0.$rail.0/24 ip saddr != 10.0.$rail.0/24" \
            "tcp flags == syn reject with tcp reset"
    done
}

connections_begun() {
    # shellcheck disable=SC2016 # for awk
    on "$1" awk '$1 == "Tcp:" { opens = $6 } END { print opens }' /proc/net/snmp
}

# received_bytes HOST RAIL: by the interface's own counter.
received_bytes() {
    # shellcheck disable=SC2016 # for awk
    on "$1" awk -v name="veth$2:" '$1 == name { print $2 }' /proc/net/dev
}

describe_network() {
    local host

    for host in "${hosts[@]}"; do
        echo "host $host:"
        on "$host" sh -c 'ip -brief address; ip neighbour; ss --tcp --options --numeric'
    done
}

# Bytes that were stuck behind a fault have been delivered or refused once this holds.
no_socket_is_backing_off() {
    local host

    for host in "${hosts[@]}"; do
        [[ $(on "$host" ss --tcp --info --numeric) != *backoff:* ]] || return
    done
}
