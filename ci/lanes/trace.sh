# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The trace lane of ci/test.

# build_traced NVTX: only the library, and unoptimised, which is quickest.
build_traced() {
    cmake -S "$ROOT" -B "$BUILD/traced" -DCMAKE_BUILD_TYPE=Debug -DIRONRAIL_LTO=OFF \
        -DIRONRAIL_WERROR=ON -DIRONRAIL_{LTTNG,PROFILER}=ON -DIRONRAIL_NVTX="$1" &&
        cmake --build "$BUILD/traced" --parallel "$CORES" --target nccl-net-ironrail
}

# A traced program calls on the host's session daemon if it can, so it gets a /run of its own.
without_host_daemon() {
    local namespaces=(--net --mount)

    ((EUID == 0)) || namespaces+=(--map-root-user)
    # shellcheck disable=SC2016 # for the inner shell
    unshare "${namespaces[@]}" sh -ec 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up
        mount -t tmpfs shm /dev/shm; mount -t tmpfs run /run; LTTNG_HOME=/run exec "$@"' sh "$@"
}

record_flushes() {
    beside 100 verdict "an LTTng trace of flushes" without_host_daemon ci/lttng "$BUILD" flush
}

lane trace "the library with every tracer: LTTng, NVTX and NCCL's profiler"
lane_trace() {
    local nvtx=ON

    if ! need_packages liblttng-ust-dev lttng-tools babeltrace2 iproute2 || ! have lttng; then
        skip trace "LTTng is not installed"
        return
    elif ! quietly without_host_daemon true; then
        skip trace "cannot make namespaces"
        return
    fi
    [[ -e $BUILD/libironrail-nvtx-tool.so ]] || nvtx=OFF
    verdict "building with the tracers" build_traced "$nvtx" || return
    beside 100 tally "NVTX and the profiler" without_host_daemon \
        env CK_RUN_CASE=tcp "$BUILD/ironrail-trace-tests"
    beside 100 verdict "an LTTng trace of a drill" without_host_daemon ci/lttng "$BUILD" drill
    if [[ -e $BUILD/cuda/libcuda.so.1 && $nvtx == ON ]]; then
        on_libfabric2 record_flushes
    else
        skip "an LTTng trace of flushes" "CUDA's or NVTX's headers were not found"
    fi
}
