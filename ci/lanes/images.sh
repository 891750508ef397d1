# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The images lane of ci/test. It needs neither a Docker engine nor a registry.

buildah() {
    BUILDAH_ISOLATION=chroot command buildah --root "$BUILD/images/storage" \
        --runroot "$BUILD/images/run" --storage-driver overlay "$@"
}

# derive_image NAME FROM DIRECTORY: FROM with the directory's files added.
derive_image() {
    local container

    container=$(buildah from --pull-never "$2") && buildah add "$container" "$3" / &&
        buildah commit --rm "$container" "localhost/$1"
}

make_base_image() {
    local tree=$BUILD/images/bookworm

    ! buildah inspect --type image localhost/debian || return 0
    [[ -x $tree/usr/bin/apt-get && ! -e $tree/debootstrap ]] ||
        { rm -rf "$tree" && debootstrap --variant=minbase bookworm "$tree"; } || return
    rm -f "$tree"/var/cache/apt/archives/*.deb && derive_image debian scratch "$tree"
}

# build_image NAME FILE BASE [OPTION...]
build_image() {
    buildah build --layers --pull-never --tag "localhost/$1" --file "docker/$2" \
        --build-arg "BASE=localhost/$3" "${@:4}" .
}

# run_image NAME [COMMAND...]: by default the image's own command.
run_image() {
    local container command=("${@:2}") status=0

    ((${#command[@]})) || mapfile -t command < <(buildah inspect --type image "localhost/$1" |
        jq --raw-output '.OCIv1.config.Cmd[]')
    container=$(buildah from --pull-never "localhost/$1") || return
    buildah run --env IRONRAIL_NICS=lo "$container" -- "${command[@]}" || status=$?
    buildah rm "$container" >/dev/null
    return "$status"
}

# Stands in for a base with CUDA and EFA: CUDA's header, and a libfabric that apt knows nothing of.
# conda-forge's has nothing to build against, so this machine's lends that.
make_efa_base_image() {
    local tree=$BUILD/images/efa efa=/opt/amazon/efa

    rm -rf "$tree" && mkdir -p "$tree"{/usr/local/cuda/include,$efa/{include/rdma,link}} &&
        cp "$1/cuda.h" "$tree/usr/local/cuda/include" &&
        cp -a "$BUILD/images/libfabric/lib" "$tree$efa" &&
        cp -r /usr/include/rdma/{fabric.h,fi_*.h,providers} "$tree$efa/include/rdma" &&
        cp "$(pkg-config --variable=libdir libfabric)/libfabric.so" "$tree$efa/link" &&
        printf '%s\n' 'Name: libfabric' 'Description: a stand-in' 'Version: 2' \
            "Cflags: -I$efa/include" "Libs: -L$efa/link -lfabric" >"$tree$efa/lib/pkgconfig/libfabric.pc" &&
        derive_image efa-base localhost/debian "$tree"
}

try_slim_image() {
    verdict "the slim image builds" build_image slim Dockerfile debian || return
    verdict "the slim image runs the demo" says 'rail up: rail 0' run_image slim
    tally "ironrail check in the slim image" run_image slim ironrail check --quiet --only groups/
}

try_dev_image() {
    verdict "the development image builds" build_image dev Dockerfile debian --target dev &&
        tally "ci/test man in the development image" run_image dev ci/test man
}

try_efa_image() {
    local cuda

    cuda=$(sed -n 's/^IRONRAIL_CUDA_INCLUDE_DIR:PATH=//p' "$BUILD/CMakeCache.txt")
    if [[ ! -e $cuda/cuda.h ]] || ! need_conda_packages "$BUILD/images/libfabric" 'libfabric1>=2,<3'; then
        skip "the EFA image" "its stand-in base needs CUDA's headers, and micromamba for libfabric"
        return
    fi
    verdict "a stand-in for the EFA image's base" make_efa_base_image "$cuda" &&
        verdict "the EFA image builds" build_image efa efa.Dockerfile efa-base || return
    verdict "the EFA image has the plugin on the library path, over the base's libfabric" \
        says '\(libfabric 2\.' run_image efa env NCCL_DEBUG=INFO \
        ironrail bench allreduce --plugin ironrail -p 2 -e 64
    tally "ironrail check --machine --gpu in the EFA image" \
        run_image efa ironrail check --quiet --machine p5 --gpu --only gpu_small/
}

lane --on-request images "on request: builds and runs docker/'s images with buildah, on a debootstrap base"
lane_images() {
    if ((EUID != 0)) || ! have apt-get || ! need_packages buildah debootstrap jq; then
        skip images "it needs root, buildah, debootstrap and jq"
        return
    fi
    await_jobs # the images share this machine's loopback
    mkdir -p "$BUILD/images"
    verdict "a base image" make_base_image || return
    try_slim_image
    try_dev_image
    try_efa_image
}
