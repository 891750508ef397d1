# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# Completion for ironrail. All that it offers is read from the command's --help.

# _ironrail_entry HELP OPTION: its spellings and argument, two spaces, and all its description.
_ironrail_entry() {
    awk '/^ +-/ || !/^ / { printf "\n" } { sub(/^ +/, ""); printf "%s  ", $0 }' <<<"$1" |
        grep -E -m 1 -- "^(-[a-zA-Z], )?$2( |, )"
}

# _ironrail_words HELP: the subcommands, or the words that a usage line has in brackets.
_ironrail_words() {
    sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p' <<<"$1"
    grep '^Usage:' <<<"$1" | grep -oE '\[[a-z]+\]' | tr -d '[]'
}

_ironrail_options() {
    {
        grep -oE '^ +(-[a-zA-Z], )?-[a-zA-Z0-9-]+' <<<"$1" | tr -s ', ' '\n'
        grep '^Usage:' <<<"$1" | grep -oE -- '--[a-z0-9-]+'
        echo --help
    } | sort -u
}

_ironrail_offer() {
    local word

    for word in $1; do
        [[ $word != "$2"* ]] || COMPREPLY+=("$word")
    done
}

# _ironrail_argument ENTRY WORD: fails if the option takes no argument.
_ironrail_argument() {
    local argument choices='(([a-z0-9]+, +)+[a-z0-9]+) +or +([a-z0-9]+) *$'

    [[ ${1%%  *} =~ \ ([A-Z][^ ]*)$ ]] || return
    argument=${BASH_REMATCH[1]}
    case $argument in
    FILE | PATH | LIB) compopt -o default ;;
    DIR*) compopt -o dirnames ;;
    *'|'*) _ironrail_offer "$(tr '|' '\n' <<<"$argument" | grep '^[a-z]')" "$2" ;;
    NAME | PROFILE)
        [[ ! $1 =~ $choices ]] || _ironrail_offer "${BASH_REMATCH[1]//,/} ${BASH_REMATCH[3]}" "$2"
        ;;
    esac
    return 0
}

_ironrail() {
    local IFS=$' \t\n' command=("${1/#\~\//$HOME/}") word=$2 option=$3 help

    COMPREPLY=()
    ((COMP_CWORD == 1)) || command+=("${COMP_WORDS[1]}")
    [[ ${command[1]-} != -* ]] && help=$("${command[@]}" --help 2>/dev/null) || return 0

    # bash makes three words of --option=value.
    [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word != = ]] || word=
    if [[ $option =~ ^-[a-zA-Z0-9-]+$ ]] &&
        _ironrail_argument "$(_ironrail_entry "$help" "$option")" "$word"; then
        return
    fi
    _ironrail_offer "$(_ironrail_words "$help")" "$word"
    [[ ${COMPREPLY[*]} ]] || _ironrail_offer "$(_ironrail_options "$help")" "$word"
}

complete -F _ironrail ironrail
