/* SPDX-License-Identifier: Apache-2.0 */
/*
 * NCCL and CUDA for two ranks with no GPU, so that the job itself can be tested anywhere. It moves
 * host memory through the real plugin, and shows nothing about the real NCCL.
 */
#ifndef CONFORMANCE_JOB_STAND_IN_H
#define CONFORMANCE_JOB_STAND_IN_H

#include "conformance/job/job.h"

enum stand_in_fault {
    STAND_IN_SOUND,
    STAND_IN_WRONG_SUM,
    STAND_IN_SHORT_GATHER,
    STAND_IN_LONG_RECEIVE,
    STAND_IN_PROXY_ERROR,
    STAND_IN_OTHER_NETWORK,
    STAND_IN_NO_TUNER,
};

struct job stand_in_job(enum stand_in_fault fault);

#endif
