# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The trace lane of ci/test.

# Unpacked and not installed, since installing Debian's package starts a server.
unpack_promtool() (
    local package=prometheus

    ! apt-cache show promtool >/dev/null 2>&1 || package=promtool
    mkdir -p "$1" && cd "$1" && apt-get download "$package" &&
        dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x ./usr/bin/promtool && rm "$package"_*.deb
)

test_metrics() {
    local PATH=$PATH:$BUILD/promtool/usr/bin

    have promtool || quietly unpack_promtool "$BUILD/promtool"
    on_loopback 60 tally "metrics and top" env PATH="$PATH" "$BUILD/ironrail-monitor-tests"
    if have promtool; then
        verdict "alert rules" promtool test rules conformance/guest/alerts_test.yml
    else
        skip "alert rules" "promtool is not installed"
    fi
}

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

lane trace "the metrics files, ironrail top and the alert rules; and a library with every tracer:" \
    "LTTng, NVTX and NCCL's profiler"
lane_trace() {
    local nvtx=ON

    test_metrics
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
