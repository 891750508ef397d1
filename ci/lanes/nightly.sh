# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The nightly lane of ci/test.

SEEDS_A_DAY=1000000

# nightly_on_machines FIRST COUNT
nightly_on_machines() {
    local machine first=$1

    for machine in p4d p5 p5en p6; do
        campaign --machine "$machine" --seeds "$first..$((first + $2 - 1))"
        first=$((first + $2))
    done
}

lane --on-request nightly "on request: a campaign on seeds that no other day has. SEEDS is how many" \
    "(100000), and DAY repeats another day's, as in DAY=2030-01-31"
lane_nightly() {
    local seeds=${SEEDS:-100000} seconds first share core

    if [[ ! $seeds =~ ^[1-9][0-9]{2,5}$ ]] || ((seeds > SEEDS_A_DAY / 2)); then
        fail "SEEDS='$seeds': expected a whole number from 100 to $((SEEDS_A_DAY / 2))"
        return
    fi
    seconds=$(date --utc --date "${DAY:-now}" +%s) || fail "DAY='$DAY': expected a date" || return
    first=$((seconds / 86400))
    first=$((first * SEEDS_A_DAY)) share=$(((seeds + CORES - 1) / CORES))
    for ((core = 0; core < CORES; core++, first += share)); do
        campaign --seeds "$first..$((first + share - 1))"
    done
    if [[ -e $BUILD/cuda/libcuda.so.1 ]]; then
        on_libfabric2 nightly_on_machines "$first" $((seeds / 100))
    else
        skip "a nightly campaign on simulated EFA" "CUDA's headers were not found"
    fi
}
