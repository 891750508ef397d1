# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The workflow and compose lanes of ci/test.

workflow_calls_every_lane() {
    local name called

    called=" $(sed -n 's/^ *\(- \)\?lanes: //p' .github/workflows/*.yml | xargs) "
    for name in "${LANES[@]}"; do
        [[ $called == *" $name "* ]] || { say "No workflow calls the lane $name" && return 1; }
    done
}

# lint_the_example ACTIONLINT: the workflow that the manual gives to other plugins.
lint_the_example() {
    awk '/^```/ { inside = /yaml/; next } inside' docs/install.md | "$1" -
}

# compose_config [OPTION...]
compose_config() {
    "$BUILD/linters/bin/docker-compose" --file docker/compose.yaml config "$@"
}

need_linters() {
    need_conda_packages "$BUILD/linters" actionlint docker-compose
}

lane workflow "actionlint on GitHub's workflows, that they call every lane, and the compose file's form"
lane_workflow() {
    verdict "the workflows call every lane" workflow_calls_every_lane
    if need_linters; then
        verdict actionlint "$BUILD/linters/bin/actionlint" .github/workflows/*.yml
        verdict "actionlint on the manual's example" lint_the_example "$BUILD/linters/bin/actionlint"
        verdict "docker-compose config" compose_config --quiet
    else
        skip "actionlint and docker-compose" "micromamba is missing, or could not install them"
    fi
}

rehearse_compose() {
    DURATION=20s compose_config --format json | PATH=$BUILD:$PATH ci/rehearse-compose
}

lane --on-request compose "on request: the compose file's failover, rehearsed in network namespaces"
lane_compose() {
    if need_packages "${NETNS_PACKAGES[@]}" jq && need_linters && ci/netns --possible; then
        beside "$CAPACITY" verdict "ci/rehearse-compose" says ' 0 wrong bytes' rehearse_compose
    else
        skip compose "it needs network namespaces, jq, and docker-compose from micromamba"
    fi
}
