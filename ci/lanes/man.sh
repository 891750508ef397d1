# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The man lane of ci/test.

subcommands() {
    "$BUILD/ironrail" --help | awk '/^$/ { listed = 0 } listed { print $1 } /^Commands:/ { listed = 1 }'
}

in_one_line() {
    tr -s ' \n' ' '
}

# man_page_has_the_help [SUBCOMMAND]: every word of it, in order, once the page is typeset.
man_page_has_the_help() {
    local page help

    page=$(mandoc -T ascii -O width=1000 "$BUILD/packaging/ironrail.1" | sed 's/.\x08//g' | in_one_line)
    help=$("$BUILD/ironrail" "$@" --help | in_one_line)
    [[ $help == 'Usage: '* && $page == *"${help#Usage:}"* ]] ||
        { say "The page lacks some of: $help" && false; }
}

# offered WORD...: what completion offers for the last word, or what it leaves to bash.
offered() (
    # shellcheck source=packaging/completion.bash
    source packaging/completion.bash
    compopt() { echo "$2"; }
    COMP_WORDS=("$BUILD/ironrail" "$@") COMP_CWORD=$#
    _ironrail "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    ((!${#COMPREPLY[@]})) || printf '%s\n' "${COMPREPLY[@]}"
)

# offers EXPECTED WORD...
offers() {
    diff <(grep -oE '[^ ]+' <<<"$1" | sort -u) <(offered "${@:2}" | sort)
}

# completion_has_the_options SUBCOMMAND: each long option that its help so much as mentions.
completion_has_the_options() {
    offers "--help $("$BUILD/ironrail" "$1" --help | grep -oE -- '--[a-z][a-z0-9-]*')" "$1" --
}

completion_has_the_words() {
    offers "$(subcommands)" '' &&
        offers '--help --version' -- &&
        offers 'allreduce' bench a &&
        offers '-b' bench -b &&
        offers 'efa tcp shm' check --sim '' &&
        offers 'p4d p5 p5en p6' check --machine '' &&
        offers 'p5 p5en' sim --quick --machine = p5 &&
        offers 'rail recovery calls scale all' sim --sweep = &&
        offers 'all' check --net-version '' &&
        offers 'default' bench --plugin '' &&
        offers 'dirnames' sim --out '' &&
        offers '--quiet' check --gpu --q &&
        offers '' bench -n '' &&
        offers '' check --seed '' &&
        offers '' nonesuch ''
}

lane man "that the man page and bash's completion are in step with every --help"
lane_man() {
    local name

    verdict "completion of commands and arguments" completion_has_the_words
    for name in $(subcommands); do
        verdict "completion of $name's options" completion_has_the_options "$name"
    done
    if ! need_packages mandoc || ! have mandoc; then
        skip "the man page" "mandoc is not installed"
        return
    fi
    verdict "the man page is sound" mandoc -T lint -W warning "$BUILD/packaging/ironrail.1"
    for name in '' $(subcommands); do
        verdict "the man page has the help of ironrail $name" man_page_has_the_help ${name:+"$name"}
    done
}
