# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The lint lane of ci/test.

# only_includes WHERE ALLOWED: every project header that WHERE includes matches ALLOWED.
only_includes() {
    ! grep -rnE --include='*.[ch]' '^\s*#\s*include\s*"' "$1" | grep -vE "include\\s*\"($2)"
}

# only_mentioned_in PATTERN ALLOWED: only files that match ALLOWED have such a line.
only_mentioned_in() {
    ! grep -rnE --include='*.[ch]' "$1" plugin simfabric conformance | grep -vE "^($2)"
}

includes_point_one_way() {
    local base='plugin/base/' seam='plugin/base/|plugin/fabric/fabric\.h'

    only_includes plugin/base "$base" &&
        only_includes plugin/faults "$base|plugin/faults/" &&
        only_includes plugin/fabric/fabric.h "$base" &&
        only_includes plugin/fabric/ofi "$seam|plugin/fabric/ofi/" &&
        only_includes plugin/fabric/drill "$seam|plugin/fabric/drill/|plugin/faults/script\.h" &&
        only_includes plugin/engine "$seam|plugin/engine/" &&
        only_includes plugin/platform "$seam|plugin/platform/" &&
        only_includes plugin/tuner "$base|plugin/platform/instance\.h|plugin/tuner/" &&
        only_includes plugin/abi 'plugin/' &&
        only_includes simfabric 'plugin/|simfabric/' &&
        only_mentioned_in 'include\s*<rdma/' \
            'plugin/fabric/ofi/|simfabric/efa/|conformance/bench/bare\.c' &&
        only_mentioned_in 'include\s*"plugin/fabric/ofi/' \
            'plugin/fabric/ofi/|plugin/abi/host\.c|conformance/'
}

# The engine has no writable globals, and needs nothing of libc but memory, text and mutexes.
engine_stays_behind_the_seam() {
    local symbols
    local harmless='ir_.*|(c|m|aligned_)alloc|free|(__)?(mem|str|v?snprintf).*|bcmp|pthread_mutex_.*|_GLOBAL_.*|__stack_chk_.*|__popcount.*|__aarch64_.*'

    symbols=$(find "$1" -path '*/engine/*.o' -exec objdump --syms {} +) && [[ $symbols ]] &&
        ! grep -E ' O (\.bss|\.data|\*COM\*)' <<<"$symbols" | grep -vF .data.rel.ro &&
        ! grep -F '*UND*' <<<"$symbols" | grep -vE " ($harmless)\$"
}

check_format() {
    find plugin simfabric conformance -name '*.[ch]' -exec clang-format --dry-run --Werror {} +
}

# check_tidiness BUILD JOBS. At its usual depth the analyzer takes five times as long as all else.
check_tidiness() {
    local depth=(--extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=10000})

    [[ ! ${FULL-} ]] || depth=()
    find plugin simfabric conformance -name '*.c' -print0 |
        xargs -0 -n 4 -P "$2" clang-tidy --quiet -p "$1" "${depth[@]}" 2>&1 |
        { grep -vE '^[0-9]+ warnings? generated\.$' || true; }
}

check_scripts() {
    grep -rlZE '^(#!.*sh$|# shellcheck shell=)' --exclude='*.md' --exclude-dir='build*' --exclude-dir=.git . |
        xargs -0 shellcheck --external-sources
}

compiler_had_no_complaint() {
    # shellcheck disable=SC2154 # from ci/test's build
    echo "$compiler_complaints" && [[ ! $compiler_complaints ]]
}

# with_tool LOAD TOOL COMMAND...: a verdict named after a tool, or a skip if that cannot be had.
with_tool() {
    if need_packages "$2" && have "$2"; then
        beside "$1" verdict "${@:2}"
    else
        skip "$2" "it is not installed"
    fi
}

lane lint "clang-format, clang-tidy, shellcheck, warnings as errors, direction of includes"
lane_lint() {
    local jobs=$(((CORES + 1) / 2))

    verdict "warnings as errors" compiler_had_no_complaint
    verdict "includes point one way" includes_point_one_way
    verdict "the engine stays behind the seam" engine_stays_behind_the_seam \
        "$BUILD/plugin/CMakeFiles/ironrail-core.dir" # the library's own objects hold no code yet
    with_tool 100 clang-format check_format
    with_tool $((100 * jobs)) clang-tidy check_tidiness "$BUILD" "$jobs"
    with_tool 100 shellcheck check_scripts
}
