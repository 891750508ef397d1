# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The aarch64 lane of ci/test.

# make_sysroot DIRECTORY: only unpacks the packages, and leaves this machine's own alone.
make_sysroot() {
    local libraries link

    [[ ! -d $1 ]] || return 0
    libraries=$(printf '%s\n' "${BUILD_PACKAGES[@]}" | grep -E -- '-dev$|^check$|^valgrind$' | paste -sd ,)
    rm -rf "$1.new" && mkdir -p "$1.new" &&
        mmdebstrap --variant=extract --architectures=arm64 --include="$libraries" bookworm "$1.new" ||
        return
    # An absolute link would lead out of the tree.
    while read -r link; do
        ln -sfnr "$1.new$(readlink "$link")" "$link" || return
    done < <(find "$1.new" -type l -lname '/*')
    mv "$1.new" "$1"
}

# cross_build DIRECTORY SYSROOT: leaves the tarball unpacked in DIRECTORY/unpacked.
cross_build() {
    build "$1" -DCMAKE_TOOLCHAIN_FILE="$ROOT/packaging/aarch64.cmake" -DCMAKE_SYSROOT="$2" \
        -DBUILD_TESTING=OFF -DIRONRAIL_WERROR=ON &&
        rm -rf "$1"/{unpacked,ironrail-*.tar.gz} && mkdir "$1/unpacked" && (cd "$1" && cpack) &&
        tar -xf "$1"/ironrail-*-aarch64.tar.gz -C "$1/unpacked" --strip-components 1
}

# same_digest EMULATED_COMMAND...: a seed's run is the same event for event on both architectures.
same_digest() {
    diff <("$BUILD/ironrail" sim --seed 7 | grep digest) <("$@" sim --seed 7 | grep digest || echo none)
}

lane --on-request aarch64 "on request: cross-builds the tarball, and runs the suite and a campaign" \
    "on the simulator under qemu-user"
lane_aarch64() {
    local cross=$BUILD/aarch64 sysroot=$BUILD/aarch64-sysroot profile
    local ironrail=(qemu-aarch64 -L "$sysroot" "$cross/unpacked/bin/ironrail")

    if ! have apt-get || ! need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user mmdebstrap; then
        skip aarch64 "it needs Debian's cross compiler, qemu-user and mmdebstrap"
        return
    fi
    verdict "a sysroot for aarch64" make_sysroot "$sysroot" &&
        verdict "the cross build" cross_build "$cross" "$sysroot" || return
    verdict "aarch64: a seed's digest is as here" same_digest "${ironrail[@]}"
    verdict "aarch64: the plugin loads" \
        says '1 rail in 1 device' env IRONRAIL_PROVIDER=shm "${ironrail[@]}" --version
    for profile in efa tcp shm; do
        beside 100 tally "aarch64: ironrail check --sim $profile" \
            env IRONRAIL_RAILS=3 "${ironrail[@]}" check --quiet --sim "$profile" --timeout 600
    done
    beside 100 tally "aarch64: ironrail sim" "${ironrail[@]}" sim --jobs 1 --out "$BUILD" --seeds 1..200
}
