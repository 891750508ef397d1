# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The cost lane of ci/test. It counts, and times nothing.

count_instructions() {
    beside 100 tally "ci/cost" ci/cost "$BUILD"
}

lane cost "the data path's instructions, by callgrind, and line rate in the simulator"
lane_cost() {
    beside 100 tally "line rate" "$BUILD/ironrail-line-rate"
    if [[ $(uname --machine) == x86_64 && $("${CC:-cc}" -dumpversion) == 12 ]]; then
        on_libfabric2 count_instructions
    else
        skip "ci/cost" "its limits are for gcc 12 on x86-64"
    fi
}
