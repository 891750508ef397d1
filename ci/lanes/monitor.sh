# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The monitor lane of ci/test.

# Unpacked and not installed, since installing Debian's package starts a server.
unpack_promtool() (
    local package=prometheus

    ! apt-cache show promtool >/dev/null 2>&1 || package=promtool
    mkdir -p "$1" && cd "$1" && apt-get download "$package" &&
        dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x ./usr/bin/promtool && rm "$package"_*.deb
)

lane monitor "the metrics files, ironrail top, and with promtool the format and the alert rules"
lane_monitor() {
    local PATH=$PATH:$BUILD/promtool/usr/bin

    have promtool || quietly unpack_promtool "$BUILD/promtool"
    on_loopback 60 tally "metrics and top" env PATH="$PATH" "$BUILD/ironrail-monitor-tests"
    if have promtool; then
        verdict "alert rules" promtool test rules conformance/guest/alerts_test.yml
    else
        skip "alert rules" "promtool is not installed"
    fi
}
