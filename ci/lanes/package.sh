# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The package lane of ci/test.

# clone_tree DIRECTORY: from a repository of what `git add` would take here, so that changes not yet
# committed are tested too.
clone_tree() {
    local -x GIT_CONFIG_GLOBAL=/dev/null
    local origin=(git --git-dir "$1.git" --work-tree "$ROOT" -c user.name=ci -c user.email=)

    git init --bare "$1.git" && "${origin[@]}" add --all && "${origin[@]}" commit --message tree &&
        git clone "file://$1.git" "$1"
}

# make_packages PLACE: leaves there an installation that has been moved, and each package unpacked.
make_packages() {
    local tree=$1/gone

    mkdir -p "$tree" "$1/tarball" && clone_tree "$tree/source" &&
        CC=clang cmake -S "$tree/source" -B "$tree/build" -DBUILD_TESTING=OFF -DIRONRAIL_WERROR=ON \
            -DCMAKE_INSTALL_PREFIX="$tree/prefix" -DCMAKE_INSTALL_LIBDIR=lib &&
        cmake --build "$tree/build" && cmake --install "$tree/build" &&
        (cd "$tree/build" && cpack -G 'TGZ;DEB' -B "$1") &&
        mv "$tree/prefix" "$1/moved here" &&
        rm -rf "$tree" "$1/_CPack_Packages" &&
        tar -xf "$1"/ironrail-*.tar.gz -C "$1/tarball" --strip-components 1 &&
        dpkg-deb --extract "$1"/ironrail_*.deb "$1/deb"
}

# holds_no_path PREFIX PLACE: not even in the debugging information.
holds_no_path() {
    [[ -e $1/bin/ironrail ]] && ! grep -rlF "$2" "$1"
}

holds_the_manuals() {
    ls "$1"/share/{man/man1/ironrail.1*,bash-completion/completions/ironrail} \
        "$1"/share/ironrail/alerts.yml "$1"/share/doc/ironrail/{LICENSE,README.md,docs/install.md}
}

# depends_on_what_it_loads DEB PREFIX
depends_on_what_it_loads() {
    local depends library owner

    depends=", $(dpkg-deb --field "$1" Depends),"
    echo "Depends$depends"
    [[ $depends == *', libfabric1 (>= 1.17),'* ]] || return
    for library in $(find "$2/bin" "$2/lib" -type f -exec objdump --private-headers {} + |
        awk '$1 == "NEEDED" { print $2 }' | sort -u); do
        [[ ! $(find "$2" -name "$library") ]] || continue
        owner=$(dpkg-query --search "*/$(cc -print-multiarch)/$library" | cut -d : -f 1 | head -n 1)
        [[ $depends == *", $owner"[\ ,]* ]] || { say "It lacks '$owner', for $library" && return 1; }
    done
    apt-get install --simulate "$1"
}

# try_installation PREFIX
try_installation() {
    # shellcheck disable=SC2154 # from ci/test
    local ironrail=(${can_keep_apart:+"$ROOT/ci/apart"} env --chdir "$1" "$1/bin/ironrail")
    # shellcheck disable=SC2034 # for tally.sh
    local variant=" (${1#"$place/"})"

    verdict "the manuals are there" holds_the_manuals "$1"
    verdict "ironrail --version" says '1 rail in 1 device' "${ironrail[@]}" --version
    tally "ironrail check" "${ironrail[@]}" check --quiet --only transfers/zero_byte,groups/
    verdict "the plugin loads by the names that NCCL gives it" env LD_LIBRARY_PATH="$1/lib" \
        "${ironrail[@]}" bench allreduce --plugin libnccl-tuner-ironrail.so -p 2 -e 64
    verdict "ironrail bench" "${ironrail[@]}" bench -p 2 -b 64K -e 64K --turns 1
    tally "ironrail sim" "${ironrail[@]}" sim --jobs 1 --seeds 1..20
}

# try_stand_ins PREFIX...
try_stand_ins() {
    local prefix

    for prefix; do
        tally "ironrail sim --machine (${prefix#"$place/"})" \
            "$prefix/bin/ironrail" sim --jobs 1 --no-shrink --machine p4d --seed 1
        tally "ironrail check --machine --gpu (${prefix#"$place/"})" \
            "$prefix/bin/ironrail" check --quiet --machine p5en --gpu \
            --only gpu_small/control_port_is_replaced_at_each_event_of_a_placing
    done
}

try_packages() {
    # shellcheck disable=SC2154 # from jobs.sh
    local place=$scratch/package prefix
    local prefixes=("$place/moved here" "$place/tarball" "$place/deb/usr")

    verdict "a clone builds with clang, installs and packs" make_packages "$place" || return
    verdict "no path is compiled in" holds_no_path "$place/moved here" "$place"
    verdict "the .deb depends on what it loads" \
        depends_on_what_it_loads "$place"/ironrail_*.deb "$place/deb/usr"
    for prefix in "${prefixes[@]}"; do
        try_installation "$prefix"
    done
    if [[ -e $BUILD/cuda/libcuda.so.1 ]]; then
        on_libfabric2 try_stand_ins "${prefixes[@]}"
    else
        skip "the installed stand-in for a GPU" "CUDA's headers were not found"
    fi
    tally "ironrail check --sim efa, as clang built it" \
        env IRONRAIL_RAILS=3 "$place/tarball/bin/ironrail" check --quiet --sim efa
}

lane package "cmake --install, the tarball and the .deb, built by clang from a clone, and run" \
    "with the clone and its build deleted"
lane_package() {
    if ! have dpkg || ! need_packages git clang "${CPACK_PACKAGES[@]}"; then
        skip package "it needs dpkg, git, clang and ${CPACK_PACKAGES[*]}"
    elif [[ $can_keep_apart ]]; then
        beside 100 try_packages
    else
        beside "$CAPACITY" try_packages
    fi
}
