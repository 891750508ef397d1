/* SPDX-License-Identifier: Apache-2.0 */
/* What the plugin said through NCCL's logger. A rank sees its own warnings and any keeper's. */
#ifndef SUITE_HARNESS_WARNINGS_H
#define SUITE_HARNESS_WARNINGS_H

#include "conformance/suite/harness/case.h"

enum {
    WARNING_BYTES = 640,
};

void warnings_logger(int level, unsigned long subsystems, const char *file, int line,
                     const char *format, ...) IR_PRINTF(5);

void warnings_forget(void);
bool warnings_latest(char text[WARNING_BYTES]);
unsigned warnings_containing(const char *word);

/* A call failed with this result, and with a warning that has all these words. Forgets it. */
void expect_refusal_at(const char *file, int line, const char *call, nccl_result result,
                       nccl_result expected, const char *const *words);
#define expect_refusal(call, result, expected, ...)                                                \
    expect_refusal_at(__FILE__, __LINE__, call, result, expected,                                  \
                      (const char *const[]){__VA_ARGS__, NULL})
#define ANY_WORDS ""

#endif
