# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The performance lane of ci/test.

# Ironrail's own library stands in for another plugin.
performance_script_works() {
    local out=$BUILD/performance-smoke tables

    tables=$(LIBFABRIC2='' ci/performance --smoke --build "$BUILD" --out "$out" \
        --plugin "Another one=$BUILD/libnccl-net-ironrail.so") || return
    echo "$tables"
    grep -q '^| Another one | [0-9]' <<<"$tables" && ! grep -E 'null|\|  \|$' <<<"$tables" &&
        grep -q '>Another one<' "$out/ratio.svg"
}

lane performance "that ci/performance makes its tables and its chart. No figure is judged"
lane_performance() {
    # shellcheck disable=SC2154 # from ci/test
    if [[ ! $can_keep_apart ]]; then
        skip performance "cannot make a network namespace"
    elif ! need_packages jq gnuplot-nox; then
        skip performance "its packages are not installed"
    else
        beside 130 verdict "ci/performance --smoke" performance_script_works
    fi
}
