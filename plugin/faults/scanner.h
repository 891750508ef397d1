/* SPDX-License-Identifier: Apache-2.0 */
/* Cuts a script into words and numbers, leaving out all that does not matter. */
#ifndef IR_FAULTS_SCANNER_H
#define IR_FAULTS_SCANNER_H

#include <stddef.h>

enum ir_token_kind {
    IR_TOKEN_WORD,
    IR_TOKEN_NUMBER,
    IR_TOKEN_OTHER, /* one character, or a word or number too long for `text` */
    IR_TOKEN_BREAK, /* ends a statement */
    IR_TOKEN_END,
};

struct ir_token {
    enum ir_token_kind kind;
    unsigned line;
    char text[40]; /* in lower case */
};

struct ir_scanner {
    const char *next, *end;
    unsigned line;
};

struct ir_token ir_scan(struct ir_scanner *scanner);

#endif
