# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# Counts results for ci/test. Source it.

passed=0 failed=0 skipped=0

fail() {
    echo "FAIL  $1"
    ((++failed))
    return 1
}

# skip NAME REASON
skip() {
    echo "skip  $1: $2"
    ((++skipped))
}

# verdict NAME COMMAND...: one test, which passes if the command succeeds.
verdict() {
    local name=$1 start=$SECONDS
    shift
    quietly "$@" || fail "$name" || return
    echo "ok    $name ($((SECONDS - start)) s)"
    ((++passed))
}

# tally NAME COMMAND...: adds the totals on the command's last line. A command that gives none, runs
# nothing, or fails without counting a failure is a failure itself.
tally() {
    local name=$1 start=$SECONDS output status=0 word=ok
    shift
    output=$("$@" 2>&1) || status=$?
    if [[ ! ${output##*$'\n'} =~ ^([0-9]+)\ passed,\ ([0-9]+)\ failed,\ ([0-9]+)\ skipped$ ]]; then
        echo "$output"
        fail "$name: ended with status $status and no totals"
        return
    fi
    local its_passed=${BASH_REMATCH[1]} its_failed=${BASH_REMATCH[2]} its_skipped=${BASH_REMATCH[3]}

    if ((!its_failed && (status || !its_passed))); then
        its_failed=1
    fi
    ((!its_failed)) || word=FAIL
    ((!its_failed && !its_skipped)) || echo "${output%$'\n'*}"
    printf '%-5s %s (passes: %d, failures: %d, skips: %d; %d s)\n' "$word" "$name" \
        "$its_passed" "$its_failed" "$its_skipped" $((SECONDS - start))
    ((passed += its_passed, failed += its_failed, skipped += its_skipped, !its_failed))
}

finish() {
    echo "$passed passed, $failed failed, $skipped skipped"
    exit $((failed > 0))
}
