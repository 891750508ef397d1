/* SPDX-License-Identifier: Apache-2.0 */
/* Mistakes with memory, made on purpose. `judge` says what a checker must make of each. */
#ifndef CONFORMANCE_MEMCHECK_MISTAKES_H
#define CONFORMANCE_MEMCHECK_MISTAKES_H

#include <stdbool.h>

/* Each does the same sound work whatever it is told, and the named mistake if that is its own. */
void use_a_pool(void);
void pass_packets(const char *provider);
void pass_a_message(void);
void share_a_counter(void);

bool is_planted(const char *mistake);
/* Makes a jump depend on each byte. */
void look_at(const void *bytes, unsigned count);
void insist(bool condition, const char *complaint);

#endif
