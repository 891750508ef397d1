/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/campaign/verdict.h"

static const struct {
    const char *name, *subject;
} oracles[ORACLES] = {
    [ORACLE_NONE] = {"none", "nothing"},
    [ORACLE_INTACT] = {"intact", "promise 1"},
    [ORACLE_HANDS_OFF] = {"hands-off", "promise 2"},
    [ORACLE_NO_ERROR] = {"no-error", "promise 3"},
    [ORACLE_DEADLINE] = {"deadline", "promise 3"},
    [ORACLE_REJOIN] = {"rejoin", "promise 3"},
    [ORACLE_FALSE_ALARM] = {"false-alarm", "promise 3"},
    [ORACLE_WARNINGS] = {"warnings", "promise 3"},
    [ORACLE_FENCES] = {"fences", "promise 3"},
    [ORACLE_TIMEOUT] = {"timeout", "promise 4"},
    [ORACLE_CAUSE] = {"cause", "promise 4"},
    [ORACLE_TEARDOWN] = {"teardown", "promise 5"},
    [ORACLE_LEAK] = {"leak", "promise 5"},
    [ORACLE_REPLAY] = {"replay", "promise 6"},
    [ORACLE_SEAM] = {"seam", "the seam's rules"},
    [ORACLE_CONTRACT] = {"contract", "NCCL's rules"},
    [ORACLE_CRASH] = {"crash", "the process"},
    [ORACLE_ENDLESS] = {"endless", "the process"},
};

const char *oracle_name(enum oracle oracle)
{
    return oracles[oracle].name;
}

const char *oracle_subject(enum oracle oracle)
{
    return oracles[oracle].subject;
}
