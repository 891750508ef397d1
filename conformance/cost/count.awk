# SPDX-License-Identifier: Apache-2.0
# Reads callgrind's dumps, with no compression. For each it prints the workload, its company, the
# instructions for each unit of work, and what the plugin called in libc, or had its keeper call.
#
# What counts is the library's own code. The simulated world answers some of its calls to libc.

function finish(  names, name) {
    if (!units)
        return
    for (name in called)
        names = names " " name
    printf "%s %s %.0f%s\n", workload, company, total / units, names
    total = units = 0
    split("", called)
}

function value() {
    return substr($0, index($0, "=") + 1)
}

FNR == 1 { finish() }
/^desc: Trigger: Client Request: / { workload = $5; company = $6; units = $7 }
/^ob=/ { inside = /libnccl-net-ironrail/ }
/^fn=/ { sleeps = /^fn=keep($|[.'])/; keeps = /^fn=keeper_turn/ }
/^cob=/ { in_libc = /\/libc[.-]/ }
/^cf[il]=/ { stands_in = /simfabric\/shipped\// }
/^cfn=/ { callee = value() }
/^calls=/ { is_call = 1; times = value() + 0 }

/^[0-9]/ {
    if (inside && !is_call)
        total += $2
    if (inside && is_call && times && (keeps || ((in_libc || stands_in) && !sleeps)))
        called[(keeps ? "keeper:" : "") callee]
    is_call = in_libc = stands_in = 0
}

END { finish() }
