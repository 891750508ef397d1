# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# Counts results for ci/test, from any of its jobs. Source it after jobs.sh.

variant= # ends the name of each result

# count PASSED FAILED SKIPPED
count() {
    # shellcheck disable=SC2154 # from jobs.sh
    echo "$*" >>"$scratch/counts"
}

fail() {
    echo "FAIL  $1"
    count 0 1 0
    return 1
}

# skip NAME REASON
skip() {
    echo "skip  $1: $2"
    count 0 0 1
}

# verdict NAME COMMAND...: one test, which passes if the command succeeds.
verdict() {
    local name=$1$variant start=$SECONDS
    shift
    quietly "$@" || fail "$name" || return
    echo "ok    $name ($((SECONDS - start)) s)"
    count 1 0 0
}

# tally NAME COMMAND...: adds the totals on the command's last line. A command that gives none, runs
# nothing, or fails without counting a failure is a failure itself.
tally() {
    local name=$1$variant start=$SECONDS output status=0 word=ok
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
    count "$its_passed" "$its_failed" "$its_skipped"
    ((!its_failed))
}

finish() {
    await_jobs
    awk '{ passed += $1; failed += $2; skipped += $3 }
        END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit failed > 0 }' \
        "$scratch/counts"
    exit
}
