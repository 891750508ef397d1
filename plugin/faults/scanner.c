/* SPDX-License-Identifier: Apache-2.0 */
#include "plugin/faults/scanner.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

/* How many bytes the first of `choices` that comes next has, or 0. */
static size_t ahead(const struct ir_scanner *scanner, const char *const *choices)
{
    for (; *choices; choices++) {
        size_t length = strlen(*choices);

        if ((size_t)(scanner->end - scanner->next) >= length &&
            !memcmp(scanner->next, *choices, length))
            return length;
    }
    return 0;
}

/* The last five come with pasted text: fixed-width spaces and a byte order mark. */
static const char *const blanks[] = {" ",      "\t",     "\f",     "\v",     ",",      ":", "=",
                                     "\u00a0", "\u2009", "\u200b", "\u202f", "\ufeff", NULL};
static const char *const comments[] = {"#", "//", NULL};
static const char *const line_ends[] = {"\r\n", "\n", "\r", NULL};

static void skip_blanks_and_comment(struct ir_scanner *scanner)
{
    for (size_t length; (length = ahead(scanner, blanks));)
        scanner->next += length;
    if (ahead(scanner, comments))
        while (scanner->next < scanner->end && !ahead(scanner, line_ends))
            scanner->next++;
}

/* Not tolower and isalpha, which follow the host's locale. */
static char lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static bool in_word(const struct ir_scanner *scanner)
{
    char c = lower(*scanner->next);

    return (c >= 'a' && c <= 'z') || (!isascii(c) && !ahead(scanner, blanks));
}

/* A comma between digits stays, so that "1,5" is refused and not read as two numbers. */
static bool in_number(const struct ir_scanner *scanner)
{
    const char *c = scanner->next;

    return isdigit((unsigned char)*c) || *c == '.' ||
           (*c == ',' && c + 1 < scanner->end && isdigit((unsigned char)c[1]));
}

static void take_run(struct ir_scanner *scanner, bool (*belongs)(const struct ir_scanner *),
                     struct ir_token *token)
{
    for (size_t length = 0; scanner->next < scanner->end && belongs(scanner); scanner->next++) {
        if (length < sizeof(token->text) - 1)
            token->text[length++] = lower(*scanner->next);
        else
            token->kind = IR_TOKEN_OTHER;
    }
}

struct ir_token ir_scan(struct ir_scanner *scanner)
{
    struct ir_token token = {.kind = IR_TOKEN_BREAK, .line = scanner->line};

    skip_blanks_and_comment(scanner);
    if (scanner->next == scanner->end) {
        token.kind = IR_TOKEN_END;
    } else if (ahead(scanner, line_ends)) {
        scanner->next += ahead(scanner, line_ends);
        scanner->line++;
    } else if (*scanner->next == ';') {
        scanner->next++;
    } else if (in_word(scanner)) {
        token.kind = IR_TOKEN_WORD;
        take_run(scanner, in_word, &token);
    } else if (in_number(scanner)) {
        token.kind = IR_TOKEN_NUMBER;
        take_run(scanner, in_number, &token);
    } else {
        token.kind = IR_TOKEN_OTHER;
        token.text[0] = (char)(*scanner->next < ' ' ? '?' : *scanner->next);
        scanner->next++;
    }
    return token;
}
