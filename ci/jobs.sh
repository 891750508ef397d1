# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# Runs jobs side by side, and shows their output as if they had run in turn. Source it.
#
# Output goes to numbered pages: one for each job, and one for what the script prints in between.

# Some runs need gigabytes, so a large machine is not filled.
: "${CORES:=$(OMP_THREAD_LIMIT=8 nproc)}"
CAPACITY=$((120 * CORES)) # a little over, or the loads would seldom add up to a full machine
load=0 pages=0 pages_shown=0
job_pids=() job_loads=() job_names=() # of running jobs, by page

turn_page() {
    pages=$((pages + 1))
    exec >"$scratch/$pages"
}

show_finished_pages() {
    while ((pages_shown + 1 < pages)) && [[ ! ${job_pids[pages_shown + 1]-} ]]; do
        cat "$scratch/$((++pages_shown))" >&"$screen"
    done
}

end_jobs() {
    local pid

    for pid in "${job_pids[@]}"; do kill -- "-$pid"; done 2>/dev/null
    wait
    cat "$scratch/$pages" >&"$screen"
    rm -r "$scratch"
}

begin_jobs() {
    scratch=$(mktemp --directory) || exit
    exec {screen}>&1
    trap end_jobs EXIT
    turn_page
}

reap_jobs() {
    local page

    for page in "${!job_pids[@]}"; do
        ! kill -0 "${job_pids[page]}" 2>/dev/null || continue
        wait "${job_pids[page]}" || fail "${job_names[page]}: cut short" >>"$scratch/$page"
        load=$((load - job_loads[page]))
        unset "job_pids[page]"
    done
    show_finished_pages
}

# await_load LOAD: until the running jobs take no more than that.
await_load() {
    while reap_jobs && ((load > 0 && load > $1)); do sleep 0.1; done
}

# beside LOAD COMMAND...: starts a job once there is room. LOAD is the percentage of a core that it
# keeps busy. The command reports its own failures.
beside() {
    await_load $((CAPACITY - $1))
    turn_page
    # With job control it gets a process group to be ended by, and does not ignore SIGINT.
    set -m
    ("${@:2}" || true) </dev/null 2>&1 {screen}>&- &
    set +m
    job_pids[pages]=$! job_loads[pages]=$1 job_names[pages]=${*:2}
    load=$((load + $1))
    turn_page
}

await_jobs() {
    turn_page
    await_load 0
}
