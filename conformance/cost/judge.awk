# SPDX-License-Identifier: Apache-2.0
# Reads the limits and then count.awk's lines, and prints a table and the totals of its checks.

BEGIN {
    # Copies and the clock. So no allocation, system call, mutex or wait, and no work for the keeper.
    allowed = "^(__mem(cpy|move|set)_.*|mem(cpy|move|set)|read_clock)$"
}

function check(holds, complaint) {
    passed += holds
    if (!holds)
        complaints[++failed] = complaint
}

/^#/ { next }
NR == FNR { order[++workloads] = $1; limit[$1] = $2; next }

{
    count[$1, $2] = $3
    strays = ""
    for (i = 4; i <= NF; i++) {
        sub(/['@].*/, "", $i)
        # An idle test leaves the other device to the keeper.
        if ($i !~ allowed && !($1 ~ /^idle/ && $i ~ /^keeper:/))
            strays = strays " " $i
    }
    check(strays == "", $1 " calls" strays)
}

END {
    printf "%-22s %8s %8s %8s\n", "instructions", "alone", "crowded", "limit"
    for (i = 1; i <= workloads; i++) {
        name = order[i]
        alone = count[name, "alone"]
        crowded = count[name, "crowded"]
        printf "%-22s %8d %8d %8d\n", name, alone, crowded, limit[name]
        check(alone > 0 && alone <= limit[name], name " is not within its limit")
        check(crowded > 0 && crowded <= 1.1 * alone, name " is not within 10% among idle peers")
    }
    for (i = 1; i <= failed; i++)
        print "FAIL  " complaints[i]
    printf "%d passed, %d failed, 0 skipped\n", passed, failed
    exit failed > 0
}
