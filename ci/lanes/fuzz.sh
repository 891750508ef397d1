# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154 # scratch comes from jobs.sh
# The fuzz lane of ci/test.

# fuzz_briefly TARGET RUNS [OPTION...]: from its seeds alone, whatever corpus earlier runs have left.
fuzz_briefly() {
    FUZZ_CORPUS=$scratch/corpus ci/fuzz "$1" -seed=1 -reload=0 -runs="$2" "${@:3}"
}

# Only a lie that has passed the checksum and the ids brings the first of these.
fuzz_packets_into_the_handlers() {
    local output function status=0

    output=$(fuzz_briefly packets "$1" -print_coverage=1 2>&1) || status=$?
    grep -vE '^ *(UN)?COVERED_' <<<"$output"
    ((status == 0)) || return
    for function in ir_comm_fail_protocol ir_on_hello ir_on_connect ir_send_on_record \
        ir_receive_on_record ir_lane_on_port ir_lane_on_fence ir_trial_on_record; do
        grep -q "^COVERED_FUNC: .* $function " <<<"$output" && continue
        echo "no input reached $function"
        status=1
    done
    return "$status"
}

fuzz_each_target() {
    verdict "building the fuzz targets" env CORES=1 ci/fuzz --build || return
    verdict "fuzzing packets" fuzz_packets_into_the_handlers 700
    verdict "fuzzing handles" fuzz_briefly handles 1000
    verdict "fuzzing settings" fuzz_briefly settings 10000
    verdict "fuzzing fault scripts" fuzz_briefly scripts 20000
    verdict "fuzzing stored cases" fuzz_briefly cases 200
}

lane fuzz "each fuzz target under ASan and UBSan, for a fixed number of runs, and a moment's soak." \
    "ci/fuzz runs one for longer"
lane_fuzz() {
    if need_packages clang llvm libclang-rt-dev && have clang; then
        beside 100 fuzz_each_target
    else
        skip fuzz "clang, llvm-symbolizer or libFuzzer is not installed"
    fi
    ! can_soak || beside 40 verdict "ci/soak 1s" ci/soak 1s
}
