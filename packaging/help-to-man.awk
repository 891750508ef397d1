# SPDX-License-Identifier: Apache-2.0
# Turns --help texts into roff. A term is indented a little, and two spaces or a line with a deeper
# indent part it from its description.

function escape(text) {
    gsub(/\\/, "\\\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/`/, "\\(ga", text)
    gsub(/\^/, "\\(ha", text)
    return (text ~ /^[.']/ ? "\\&" : "") text
}

# Bold, but for the names of arguments, which are in capitals and follow something else.
function mark_up(text,    first, rest, marked) {
    first = text
    sub(/ .*/, "", first)
    rest = substr(text, length(first) + 1)
    for (marked = escape(first); match(rest, /[A-Z]+/); rest = substr(rest, RSTART + RLENGTH))
        marked = marked escape(substr(rest, 1, RSTART - 1)) "\\fI" substr(rest, RSTART, RLENGTH) "\\fB"
    return "\\fB" marked escape(rest) "\\fR"
}

function term(text,    gap) {
    gap = index(text, "  ")
    print ".TP"
    print mark_up(gap ? substr(text, 1, gap - 1) : text)
    sub(/  +/, "  ", text)
    if (gap)
        print escape(substr(text, gap + 2))
}

{
    indent = match($0, /[^ ]/) - 1
    text = substr($0, indent + 1)
}

indent < 0 {
    in_usage = 0
    new_paragraph = 1
    next
}

/^Usage: / {
    if (usages++)
        print ".SH IRONRAIL " toupper($3)
    print mark_up(substr($0, 8))
    in_usage = 1
    next
}

in_usage {
    print ".br\n" mark_up(text)
    next
}

indent == 0 && new_paragraph && /^[A-Z][a-z ]*:$/ {
    print ".SS " text
    new_paragraph = in_list = 0
    next
}

indent == 0 {
    if (new_paragraph || in_list)
        print ".PP"
    print escape(text)
    new_paragraph = in_list = 0
    next
}

indent <= 2 || (indent <= 6 && text ~ /^-/) {
    term(text)
    in_list = 1
    next
}

{
    print escape(text)
}
