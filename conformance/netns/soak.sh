# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154 # hosts, rails, rate and pid come from network.sh and streams.sh
# The soak: three hosts, whose rails break at random while comms come and go. One rail is always
# left, but for outages far shorter than the peer timeout, so any error or bad byte is a failure.
# Only this shell draws from RANDOM, since a subshell would not follow the seed.

LASTING=(ab bc ca) # they keep every link alive, and with it whatever a link might leak
passing=(ba0 cb0 ac0 ab0)
SPELL=8 # events between two looks at what the hosts hold
repair=() faults=0 comms=0

# draw VARIABLE CHOICE...
draw() {
    printf -v "$1" %s "${@:2+RANDOM%($#-1):1}"
}

dally() {
    local seconds

    draw seconds 0 0.01 0.03 0.1 0.3 0.6
    sleep "$seconds"
}

lose_some() {
    local percent

    draw percent 1 5 20 50
    lose_packets "$@" "$percent"
}

slow_down() {
    local slow

    draw slow 4mbit 400kbit
    note "slow_down $* to $slow"
    shape "$@" "$slow"
}

speed_up() {
    note "speed_up $*"
    shape "$@" "$rate"
}

move_away() {
    remove_address "$@"
    dally
    add_address "$@" "$(home_address "$@" 100)"
    sleep 1.5 # the plugin looks at addresses once a second
}

# The other address stays, so that tcp can deliver what it held for either.
move_home() {
    add_address "$@" "$(home_address "$@")"
    sleep 1.5
}

mend() {
    ((${#repair[@]} == 0)) || "${repair[@]}"
    repair=()
}

break_a_rail() {
    local host rail pair

    mend
    draw host "${hosts[@]}"
    draw rail 0 1
    draw pair link_down:link_up{,} black_hole:stop_dropping{,} drop_incoming:stop_dropping{,} \
        lose_some:stop_dropping slow_down:speed_up move_away:move_home
    "${pair%:*}" "$host" "$rail"
    repair=("${pair#*:}" "$host" "$rail")
    faults=$((faults + 1))
}

cut_off_a_host() {
    local host rail

    mend
    draw host "${hosts[@]}"
    for rail in 0 1; do black_hole "$host" "$rail"; done
    dally
    for rail in 0 1; do stop_dropping "$host" "$rail"; done
    faults=$((faults + 1))
}

pause_a_host() {
    local host

    draw host "${hosts[@]}"
    note "pause $host"
    kill -STOP "${pid[$host]}"
    dally
    kill -CONT "${pid[$host]}"
    faults=$((faults + 1))
}

end_in_order() {
    set_end "$1"
    await_state "$1" closed
}

# abort STREAM ask_sender|ask_receiver ask_receiver|ask_sender
abort() {
    note "abort $1, by $2"
    doom "$1"
    "$2" "$1" abort
    await is_in_state "$3" "$1" failed
}

replace_a_comm() {
    local place=$((RANDOM % ${#passing[@]}))
    local old=${passing[place]}
    local new=${old:0:2}$((++comms))

    await_state "$old" open
    case $((RANDOM % 4)) in
    0) abort "$old" ask_sender ask_receiver ;;
    1) abort "$old" ask_receiver ask_sender ;;
    *) end_in_order "$old" ;;
    esac
    ask_both "$old" renew "$new"
    unset "handle[$old]"
    open_streams "$new"
    passing[place]=$new
    # shellcheck disable=SC2034 # for streams.sh
    streams=("${LASTING[@]}" "${passing[@]}")
}

run_a_spell() {
    local event count

    for ((count = 0; count < SPELL; count++)); do
        draw event break_a_rail{,,} replace_a_comm{,,,,,} mend cut_off_a_host pause_a_host
        "$event"
        dally
    done
    await_flow # before the repair, so that the fault has to be survived
    mend
    await_flow
    audit
    expect_no_bad_bytes
}

# soak SECONDS SEED
soak() {
    local end

    RANDOM=$2
    # shellcheck disable=SC2034 # for streams.sh
    poll_period=0.05
    switch 2 a b c
    start_hosts --nap 2000
    open_streams "${LASTING[@]}" "${passing[@]}"
    await_flow
    end=$((SECONDS + $1))
    while true; do
        run_a_spell
        record_holdings
        ((SECONDS < end)) || break
    done
    echo "seed $2: $faults faults, $comms comms replaced," \
        "$(grep -c ' WARN .*rail down' "$LOG" || true) warnings of a rail down"
    wind_down
    expect_no_bad_bytes
    expect_flat_holdings "$1"
}
