/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The fault language, which the simulator, drills and shrunk failures share. docs/faults.md has its
 * grammar. A script only says what is wrong when; acting on that is up to its user.
 */
#ifndef IR_FAULTS_SCRIPT_H
#define IR_FAULTS_SCRIPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "plugin/base/limits.h"
#include "plugin/base/status.h"

enum {
    IR_SCRIPT_VERSION = 1,
    IR_SCRIPT_MAX_BYTES = 1 << 20,
    IR_SCRIPT_MAX_FAULTS = 4096,
    IR_EVERY = -1,        /* rank or rail */
    IR_CERTAIN = 1000000, /* chances are in parts per million */
};

enum ir_fault_kind {
    IR_FAULT_DOWN,      /* nothing passes, and the host's own posts fail */
    IR_FAULT_DROP,      /* nothing passes, in silence */
    IR_FAULT_LOSS,      /* chance */
    IR_FAULT_REORDER,   /* chance */
    IR_FAULT_DUPLICATE, /* chance */
    IR_FAULT_DELAY,     /* time */
    IR_FAULT_SLOW,      /* factor */
    IR_FAULT_FLAP,      /* time: its period. It is down for the first half of each */
    IR_FAULT_PAUSE,     /* of the rank, as by SIGSTOP */
    IR_FAULT_DIE,       /* of the rank, as by SIGKILL */
    IR_FAULT_KINDS,
};

enum ir_direction { /* as the rank sees it */
    IR_OUTGOING,
    IR_INCOMING,
    IR_DIRECTIONS, /* in a fault: both */
};

struct ir_fault {
    enum ir_fault_kind kind;
    unsigned line;
    uint64_t at, duration; /* the duration may be IR_NEVER */
    uint64_t time;
    int rank, rail;
    enum ir_direction direction; /* both, for down and flap */
    uint32_t chance, factor;
    bool new_address; /* of a down or a drop that ends: the rail returns with one */
};

static inline bool ir_fault_is_of_rank(const struct ir_fault *fault)
{
    return fault->kind == IR_FAULT_PAUSE || fault->kind == IR_FAULT_DIE;
}

static inline bool ir_fault_has_direction(const struct ir_fault *fault)
{
    return !ir_fault_is_of_rank(fault) && fault->kind != IR_FAULT_DOWN &&
           fault->kind != IR_FAULT_FLAP;
}

struct ir_script {
    struct ir_fault *faults;
    size_t count;
};

/* The cause names the line and what was expected. The text need not end in a NUL. */
ir_status ir_script_parse(const char *text, size_t length, struct ir_script *script,
                          struct ir_cause *why);
ir_status ir_script_load(const char *path, struct ir_script *script, struct ir_cause *why);
void ir_script_free(struct ir_script *script);

/* One line, without its end, that parses back to the very same fault. */
struct ir_fault_text {
    char text[160];
};
struct ir_fault_text ir_fault_format(const struct ir_fault *fault);
const char *ir_fault_name(enum ir_fault_kind kind);

/* All that a script does to one rail at one time. All zero is a sound rail. */
struct ir_condition {
    bool down;
    unsigned addresses; /* how often it has returned with a new one */
    struct ir_way {
        bool blocked; /* by a drop, or by being down */
        uint32_t loss, reorder, duplicate;
        uint32_t slowness; /* divides the speed, unless 0 */
        uint64_t delay;
    } ways[IR_DIRECTIONS];
};
struct ir_condition ir_script_condition(const struct ir_script *script, unsigned rank,
                                        unsigned rail, uint64_t time);

enum ir_fate {
    IR_RUNS,
    IR_PAUSED,
    IR_DEAD,
};
enum ir_fate ir_script_fate(const struct ir_script *script, unsigned rank, uint64_t time);

/* When a fault of that rank next begins, ends or flaps after `time`, or IR_NEVER. */
uint64_t ir_script_next_change(const struct ir_script *script, unsigned rank, uint64_t time);

#endif
