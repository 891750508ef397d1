# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The manual lane of ci/test.

# prose_of PAGE: all but its blocks of code.
prose_of() {
    awk '/^ *```/ { inside = !inside; next } !inside' "$1"
}

# anchors_of PAGE: as GitHub makes them, which numbers a heading that comes again.
anchors_of() {
    prose_of "$1" | LC_ALL=C sed -nE 's/^#+ +(.*)/\L\1/; T; s/[^a-z0-9 _-]//g; y/ /-/; p' |
        awk '{ print $0 (seen[$0] ? "-" seen[$0] : ""); seen[$0]++ }'
}

relative_links_of() {
    prose_of "$1" | grep -oE '\]\([^) ]+' | cut -c 3- | grep -vE '^[a-z]+:'
}

# leads_somewhere PAGE LINK
leads_somewhere() {
    local file=$1

    [[ $2 == '#'* ]] || file=$(dirname -- "$1")/${2%%#*}
    [[ -e $file ]] && { [[ $2 != *'#'* ]] || grep -qxF -- "${2#*#}" <(anchors_of "$file"); }
}

# links_hold PAGE...
links_hold() {
    local page link status=0

    for page; do
        while read -r link; do
            leads_somewhere "$page" "$link" || { say "$page: broken link: $link" && status=1; }
        done < <(relative_links_of "$page")
    done
    return "$status"
}

# The plugin's string literals, one to a line. Those that go on in the next line are joined.
plugin_strings() {
    find plugin -name '*.[ch]' -exec cat {} + | sed -zE 's/"[ \\]*\n *"//g' |
        grep -oE '"([^"\\]|\\.)*"'
}

# fragments_of PAGE: what its tables have as code in their first column.
fragments_of() {
    # shellcheck disable=SC2016 # Markdown's backticks
    grep -oE '^\| [^|]*' "$1" | grep -oE '`[^`]+`' | tr -d '`'
}

# fragments_are_in_the_source PAGE
fragments_are_in_the_source() {
    local strings fragments fragment status=0

    strings=$(plugin_strings)
    fragments=$(fragments_of "$1") || { say "$1 quotes no message" && return 1; }
    while read -r fragment; do
        [[ $strings == *"$fragment"* ]] || { say "$1: no message has: $fragment" && status=1; }
    done <<<"$fragments"
    return "$status"
}

# objects_to CHECK TEXT: the check fails on a page with that text.
objects_to() {
    # shellcheck disable=SC2154 # from jobs.sh
    local page=$scratch/planted.md

    printf '# Title\n\n%b\n' "$2" >"$page"
    ! "$1" "$page" || { say "$1 let this pass: $2" && false; }
}

# shellcheck disable=SC2016 # Markdown's backticks
planted_mistakes_are_caught() {
    objects_to links_hold '[a](#title) [b](nonesuch.md)' &&
        objects_to links_hold '[a](planted.md#nonesuch)' &&
        objects_to links_hold '[a](#comment)\n```sh\n# comment\n```' &&
        objects_to fragments_are_in_the_source '| `rail down`, `rail sideways` | |' &&
        objects_to fragments_are_in_the_source '| `SPDX-License-Identifier` | |' &&
        objects_to fragments_are_in_the_source 'No table.'
}

lane manual "that the manual's links hold, and that the messages that it quotes are in the source"
lane_manual() {
    verdict "the manual's links and anchors" links_hold README.md docs/*.md
    verdict "the messages in docs/troubleshooting.md" \
        fragments_are_in_the_source docs/troubleshooting.md
    verdict "mistakes planted in a page are caught" planted_mistakes_are_caught
}
