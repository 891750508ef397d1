/* SPDX-License-Identifier: Apache-2.0 */
/* Runs the ranks of a case in turns on one thread. The seed decides the order of the turns. */
#ifndef SUITE_HARNESS_FIBERS_H
#define SUITE_HARNESS_FIBERS_H

#include <stdbool.h>
#include <stdint.h>

/* Lets time pass until `when`, and gets ready for that rank's turn. */
typedef void fibers_prepare(unsigned rank, uint64_t when);

/* Returns when every rank has finished or been killed. */
void fibers_run(fibers_prepare *prepare);
bool in_fiber(void);
/* Gives the others their turns for about this long. A killed rank never returns from it. */
void fiber_pause(uint64_t nanoseconds);

#endif
