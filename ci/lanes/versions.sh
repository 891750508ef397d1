# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The versions lane of ci/test. NCCL's tables differ only in thin adapters, so the usual lanes try
# them all on one simulator profile and on tcp, and the newest everywhere else.

every_version_on_providers() {
    local provider rails

    for provider in tcp shm; do
        for rails in 1 2; do
            suite 100 IRONRAIL_PROVIDER="$provider" IRONRAIL_RAILS="$rails" --net-version all
        done
    done
}

lane --on-request versions "on request: the suite through each of NCCL's tables, on every fabric"
lane_versions() {
    local profile rails

    for profile in efa tcp shm; do
        for rails in 1 3; do
            suite 100 IRONRAIL_RAILS="$rails" --sim "$profile" --net-version all
        done
    done
    every_version_on_providers
    on_libfabric2 every_version_on_providers
}
