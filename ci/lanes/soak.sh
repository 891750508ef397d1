# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The soak lane of ci/test.

# Counts a skip if not.
can_soak() {
    local obstacle="its packages are not installed"

    need_packages "${NETNS_PACKAGES[@]}" && obstacle=$(ci/netns --possible) && return
    skip soak "cannot make network namespaces: $obstacle"
    return 1
}

soak_aloud() {
    ci/soak "$@" >&3
}

# Its figures are worth seeing after a pass too, when a verdict hides the output.
soak_and_report() {
    verdict "ci/soak $*" soak_aloud "$@" 3>&1
}

lane --on-request soak "on request: random faults and comms on real tcp, on both versions of" \
    "libfabric at once, for SOAK_LENGTH (30m) from SOAK_SEED (1)"
lane_soak() {
    local run=(beside 40 soak_and_report "${SOAK_LENGTH:-30m}" "${SOAK_SEED:-1}")

    can_soak || return
    "${run[@]}"
    on_libfabric2 "${run[@]}"
}
