# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154 # hosts and rails come from network.sh
# Whether the hosts' memory and descriptors stay flat. Pools grow to the greatest need so far, so the
# first third of the samples is a warm-up. The lowest of the last third is compared with the lowest
# of the second.

FEWEST_SAMPLES=6
HEAP_SLACK_KIB=4096 RESIDENT_SLACK_KIB=12288 DESCRIPTOR_SLACK=8
# What libfabric 1 may lose at a closed port. Its few small blocks each keep a page resident.
PORT_HEAP_KIB=2 PORT_RESIDENT_KIB=16

# A spare port takes megabytes, and goes soon after a repair. A host that still has one is left out.
record_holdings() {
    local host tries

    for host in "${hosts[@]}"; do
        for ((tries = 0; tries < 20; tries++)); do
            ask "$host" none holdings
            if ((${REPLY##* } == 3 * rails)); then
                note "holdings of $host: $REPLY"
                echo "$REPLY" >>"/run/$host.holdings"
                break
            fi
            sleep 0.1
        done
    done
}

# lowest COLUMN SAMPLE...: prints that column of the lowest sample, and the ports closed by then.
lowest() {
    printf '%s\n' "${@:2}" | sort -n -k "$1,$1" |
        awk -v column="$1" 'NR == 1 { print $column, $4 }'
}

# is_flat WHAT COLUMN SLACK FOR_EACH_PORT SAMPLE...
is_flat() {
    local samples=("${@:5}") before after closed_before closed_after
    local third=$((${#samples[@]} / 3))

    read -r before closed_before < <(lowest "$2" "${samples[@]: -2*third:third}")
    read -r after closed_after < <(lowest "$2" "${samples[@]: -third}")
    local closed=$((closed_after - closed_before))
    local most=$((before + $3 + $4 * closed))

    echo "  $1: $before, then $after (at most $most, with $closed ports closed in between)"
    ((after <= most))
}

# expect_flat_holdings SECONDS: a soak of five minutes or more must have samples enough.
expect_flat_holdings() {
    local host samples closed growing='' heap=0 resident=0

    ! grep -qF '(libfabric 1.' "$LOG" || heap=$PORT_HEAP_KIB resident=$PORT_RESIDENT_KIB
    for host in "${hosts[@]}"; do
        touch "/run/$host.holdings"
        mapfile -t samples <"/run/$host.holdings"
        if ((${#samples[@]} < FEWEST_SAMPLES)); then
            (($1 < 300)) || fail "host $host hardly ever had just its usual ports"
            echo "host $host: too few samples to judge memory and descriptors"
            continue
        fi
        read -r _ _ _ closed _ <<<"${samples[-1]}"
        echo "host $host closed $closed ports, at which the provider may have leaked" \
            "$((closed * heap)) KiB, and kept $((closed * resident)) KiB resident"
        is_flat "KiB of heap" 1 $HEAP_SLACK_KIB "$heap" "${samples[@]}" || growing+=" $host"
        is_flat "KiB resident" 2 $RESIDENT_SLACK_KIB "$resident" "${samples[@]}" ||
            growing+=" $host"
        is_flat descriptors 3 $DESCRIPTOR_SLACK 0 "${samples[@]}" || growing+=" $host"
    done
    [[ ! $growing ]] || fail "memory or descriptors grow, on:$growing"
}
