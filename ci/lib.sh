# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# What the scripts in ci/ share. Source it.

ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)

# shellcheck disable=SC2034 # for the scripts that source this
BUILD_PACKAGES=(gcc libc6-dev make cmake pkg-config libfabric-dev libhwloc-dev uthash-dev
    libxxhash-dev libjansson-dev check libsubunit-dev valgrind)
# shellcheck disable=SC2034
CPACK_PACKAGES=(dpkg-dev file)
# shellcheck disable=SC2034
NETNS_PACKAGES=(iproute2 nftables procps util-linux mount)

say() {
    printf '%s\n' "$*" >&2
}

have() {
    command -v "$1" >/dev/null
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1) || status=$?
    if ((status)); then
        say "$output"
        say "Failed with status $status: $*"
    fi
    return "$status"
}

is_installed() {
    dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -x installed >/dev/null
}

can_build() {
    have cmake && have make && pkg-config --exists 'libfabric >= 1.17' 'hwloc >= 2.1' check jansson &&
        printf '#include <%s.h>\n' uthash xxhash valgrind/memcheck | "${CC:-cc}" -fsyntax-only -x c -
} 2>/dev/null

install_packages() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=120)

    if ((EUID != 0)); then
        if ! have sudo; then
            say "Not root, and there is no sudo. Please install: $*"
            return 1
        fi
        apt=(sudo "${apt[@]}")
    fi
    say "Installing $*"
    # One unreachable source fails the update, though the others may have all that we need.
    quietly "${apt[@]}" update || true
    quietly "${apt[@]}" install --yes --no-install-recommends "$@"
}

# need_packages PACKAGE...: installs those of these Debian packages that are missing.
need_packages() {
    local package missing=()

    if ! have apt-get || ! have dpkg-query; then
        can_build && return
        say "Please install this distribution's equivalents of these Debian packages"
        say "(libfabric must be 1.17 or later): $*"
        return 1
    fi
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# need_conda_packages PREFIX PACKAGE...: installs programs that Debian lacks, from conda-forge.
need_conda_packages() {
    [[ ! -e $1/complete ]] || return 0
    have micromamba &&
        quietly micromamba create --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" &&
        touch "$1/complete"
}

# says PATTERN COMMAND...: the command succeeds, and a line of its output matches.
says() {
    local output status=0

    output=$("${@:2}" 2>&1) || status=$?
    echo "$output"
    ((!status)) || return "$status"
    grep -qE -- "$1" <<<"$output" || { say "No line matches: $1" && false; }
}

# build DIR [CMAKE_ARGUMENT...]: configures and builds the project in DIR.
build() {
    local directory=$1
    shift
    quietly cmake -S "$ROOT" -B "$directory" "$@" &&
        quietly cmake --build "$directory" --parallel "$(nproc)"
}
