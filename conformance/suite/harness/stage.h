/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where a case's ranks run: as fibers on the simulator, or on a real provider as processes or as
 * fibers. One process performs one case, so the stage is process-wide.
 */
#ifndef SUITE_HARNESS_STAGE_H
#define SUITE_HARNESS_STAGE_H

#include <sys/types.h>

#include "conformance/nccl/proxy.h"
#include "conformance/suite/harness/case.h"

enum {
    MAX_RANKS = 4,
    LETTER_BYTES = NCCL_HANDLE_BYTES + 8,
    MAILBOX_LETTERS = 128,
    REASON_BYTES = 1600,
};

/* What is being tested. */
struct target {
    const char *library; /* or NULL, on the simulator */
    const char *profile; /* of the simulator, or NULL */
    const char *machine; /* on which the simulator runs the shipped library, or NULL */
    unsigned unmet;      /* traits of cases that this machine cannot stage */
    bool foreign;
    bool one_process;
    bool verbose;
    bool gpu; /* buffers are a GPU's, unless a case asks for the host's */
    int version;
    uint64_t seed;
    uint64_t patience; /* of each wait in real time, in nanoseconds */
};

enum rank_state {
    RANK_RUNNING,
    RANK_SUSPENDED,
    RANK_KILLED, /* on purpose */
    RANK_FINISHED,
};

struct rank {
    unsigned id;
    pid_t pid;
    _Atomic enum rank_state state;
    atomic_uint barriers; /* how many it has reached */
    struct proxy proxy;
    bool initialised;
    uint64_t channels; /* how many it has listened for */
};

struct mailbox {
    atomic_uint written, read;
    uint8_t letters[MAILBOX_LETTERS][LETTER_BYTES];
};

enum verdict {
    VERDICT_OPEN,
    VERDICT_PASSED,
    VERDICT_FAILED,
    VERDICT_SKIPPED,
};

/* Memory that the runner shares with every process of a case. */
struct board {
    _Atomic enum verdict verdict; /* the first to be given stands */
    char reason[REASON_BYTES];
    char observed[REASON_BYTES];
    unsigned versions; /* a bit for each net version that the library exports */
    struct rank ranks[MAX_RANKS];
    struct mailbox mail[MAX_RANKS][MAX_RANKS]; /* from, to */
};

/* All but `perform` act for the calling rank. */
struct stage_ops {
    void (*perform)(void); /* runs rank_main for every rank, to the end */
    void (*load)(struct net *net);
    void (*unload)(struct net *net);
    void (*set_variable)(const char *name, const char *value);
    uint64_t (*now)(void);
    void (*pause)(uint64_t nanoseconds);
    void (*die)(void);
    void (*suspend)(void);
    void (*resume)(struct rank *other);
};

struct stage {
    struct target target;
    struct board *board;
    const struct stage_ops *ops;
    const struct test_case *test;
};

extern struct stage stage;
extern _Thread_local struct rank *this_rank; /* NULL between fibers and on a plugin's threads */
extern const struct stage_ops simulated_stage, process_stage, one_process_stage;

/* Runs a case on stage.target. Returns only if it passed. */
void stage_perform(const struct test_case *test);
void rank_main(void);
uint64_t real_now(void);

/* False if another verdict came first. */
bool board_conclude(struct board *board, enum verdict verdict, const char *reason);

#endif
