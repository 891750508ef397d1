# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The memcheck, asan and tsan lanes of ci/test. docs/memcheck.md describes them.

# Each list holds the one before. A fabric leaves out the cases that do not belong to it.
MEMCHECK_CASES=short_send,abort_with_requests,stream_outlives_a_rail_down,failed_write
TSAN_CASES=$MEMCHECK_CASES,another_thread,busy_comm,two_progress_threads,thread_is_in_test
TSAN_CASES+=,rail_that_is_mended,while_threads_register,receiver_needs_no_call,loaded_again
ASAN_CASES=$TSAN_CASES,groups/,abort_of_a,half_made,marked_optional,mixed_workload
ASAN_CASES+=,fused_device_fails_over,mangled_packets

# checked_suite CHECKER BUILD CASES
checked_suite() {
    local part=(--only "$3") provider

    [[ ! ${FULL-} ]] || part=()
    local run=(ci/checked "$1" "$2/ironrail" check --quiet --timeout 600 "${part[@]}")
    beside 100 tally "$1: the simulator" env IRONRAIL_RAILS=2 "${run[@]}" --sim efa
    for provider in tcp shm; do
        on_loopback 100 tally "$1: $provider" \
            env IRONRAIL_RAILS=2 IRONRAIL_PROVIDER="$provider" "${run[@]}"
    done
}

# build_sanitized DIRECTORY SANITIZERS TARGET...
build_sanitized() {
    cmake -S "$ROOT" -B "$1" -DIRONRAIL_SANITIZE="$2" -DIRONRAIL_LTO=OFF -DIRONRAIL_CUDA=OFF \
        -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_C_FLAGS='-O1 -g1' &&
        cmake --build "$1" --parallel "$CORES" --target "${@:3}"
}

lane memcheck "planted mistakes, and part of the suite on the simulator, tcp and shm, under" \
    "valgrind"
lane_memcheck() {
    on_loopback 100 tally "memcheck: planted mistakes" conformance/memcheck/judge memcheck "$BUILD"
    checked_suite memcheck "$BUILD" "$MEMCHECK_CASES"
}

lane asan "the same with a larger part, under AddressSanitizer, UBSan and LeakSanitizer"
lane_asan() {
    verdict "building for asan" \
        build_sanitized "$BUILD-asan" address,undefined ironrail ironrail-mistakes || return
    on_loopback 100 tally "asan: planted mistakes" conformance/memcheck/judge asan "$BUILD-asan"
    checked_suite asan "$BUILD-asan" "$ASAN_CASES"
}

lane tsan "part of the suite, with proxy threads, the keeper and failover, under ThreadSanitizer"
lane_tsan() {
    verdict "building for tsan" build_sanitized "$BUILD-tsan" thread ironrail ironrail-mistakes ||
        return
    beside 100 tally "tsan: planted mistakes" conformance/memcheck/judge tsan "$BUILD-tsan"
    checked_suite tsan "$BUILD-tsan" "$TSAN_CASES"
}
